"""Texture baking with numpy alone, shared by the worker, the command line and Blender."""
