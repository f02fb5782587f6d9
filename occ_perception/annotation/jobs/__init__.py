"""Many recordings: workers, resuming, and the output folder."""
