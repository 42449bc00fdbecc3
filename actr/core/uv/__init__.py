"""UV unwrapping with numpy alone, so that the worker and Blender share it."""
