"""What goes into the pipeline and what comes out: frames, detections, classes and objects."""
