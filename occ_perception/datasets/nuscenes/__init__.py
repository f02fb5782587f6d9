"""nuScenes' tables."""
