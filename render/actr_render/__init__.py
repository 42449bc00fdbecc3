"""Everything that touches a Blender scene. The add-on and the headless commands call the same functions."""
