"""Baking views into the base color textures of objects in a Blender scene."""
