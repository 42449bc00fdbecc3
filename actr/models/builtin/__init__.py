"""The built-in model: its networks and shipped weights."""
