"""The world around the robot in one frame: the whole sweep, the ground, and each camera's view."""
