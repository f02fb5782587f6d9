"""One shape, fitted to all observations of a track."""
