"""Exemplar-based texture synthesis for the surface that no view shows.

Each hidden patch of the surface is mapped rigidly onto a visible one and takes its pixels, so the result is as sharp
as the image. Graph cuts place the seams between patches (Kwatra et al. 2003, "Graphcut Textures").
"""
