"""Amodal 3D boxes: fit a whole shape to each 2D detection."""
