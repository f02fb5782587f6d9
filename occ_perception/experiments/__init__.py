"""The commands that measure the project itself: `study`, `ablate` and `bench`."""
