"""Shipping the product: the worker's socket server and the Blender extension's build."""
