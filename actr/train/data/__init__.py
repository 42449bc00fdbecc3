"""Training data: prop libraries, procedural props and rendered samples."""
