"""KITTI's object, tracking and raw folders."""
