"""ACT-R for Blender: one image of a prop becomes blocks, an orbit and a mesh."""

__version__ = "0.1.0"
