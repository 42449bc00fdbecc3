"""Edits to meshes in the scene: remeshing and face selection."""
