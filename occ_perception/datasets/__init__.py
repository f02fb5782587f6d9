"""Recordings to frames, and results to files."""
