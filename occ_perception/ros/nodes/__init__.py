"""The nodes. Each is a `BaseNode` made of parts."""
