"""ROS messages to arrays and back, with no ROS installed. Nodes and bags share this one codec."""
