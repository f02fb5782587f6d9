"""From sensor messages to frames, the same way for nodes and for bags."""
