"""Training the built-in model on a directory of props."""
