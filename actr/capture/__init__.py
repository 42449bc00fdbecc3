"""Captured images and video to masked views, with cameras that agree with them."""
