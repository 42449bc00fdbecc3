"""Ray casting, UV rasterization, ray-cast views and color transfer functions."""
