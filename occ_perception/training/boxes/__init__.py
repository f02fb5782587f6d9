"""`train boxes`: a box model learns from labels."""
