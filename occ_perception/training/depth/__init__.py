"""`train depth`: a depth network learns from LiDAR."""
