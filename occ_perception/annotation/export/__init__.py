"""Labels as datasets to train on, and as a video to review."""
