"""Plumbing that every layer may use: files, signals, child processes and optional packages."""
