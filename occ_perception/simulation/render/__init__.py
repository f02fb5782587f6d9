"""Ray casting for simulated cameras and LiDARs."""
