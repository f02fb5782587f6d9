"""Tracked amodal 3D boxes with occlusion scores, from camera and LiDAR."""
