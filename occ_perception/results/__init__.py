"""Results on disk: writing a run's folder, and reading ours and other detectors'."""
