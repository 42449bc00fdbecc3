"""Turning a prop into a game asset: simplified, unwrapped, baked and written by Blender's exporters."""
