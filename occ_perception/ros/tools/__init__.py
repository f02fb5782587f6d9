"""Commands that join a ROS graph: `demo`, `doctor`, `replay` and `rviz`."""
