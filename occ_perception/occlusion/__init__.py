"""How much of each object is hidden, and by what."""
