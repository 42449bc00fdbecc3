"""Conversion between arrays and Blender data-blocks, and mesh file import."""
