"""Teach networks from a user's own recordings."""
