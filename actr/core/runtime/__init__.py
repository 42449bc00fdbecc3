"""Child processes, threads, optional dependencies and the worker's environment."""
