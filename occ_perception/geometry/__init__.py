"""Cameras, transforms and boxes."""
