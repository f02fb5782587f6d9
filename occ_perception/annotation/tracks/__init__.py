"""Whole tracks: linked, smoothed and judged."""
