"""Orbit planning. `plans` is the entry point; `paper` and `adaptive` are the two searches."""
