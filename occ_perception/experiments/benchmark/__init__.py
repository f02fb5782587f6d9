"""`bench`: each stage and interface, timed beside its baseline."""
