"""Tracks: one id, one size and a velocity for each object, also while it is hidden."""
