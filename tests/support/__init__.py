"""Test meshes, fakes, reference implementations and scripts that run inside Blender."""
