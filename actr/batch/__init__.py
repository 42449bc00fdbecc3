"""Work on mesh files in subprocesses, on this machine or on Dask workers, so that a crash or a hang costs one mesh."""
