"""The optional network that gives 3D boxes from one camera."""
