"""Symmetry and shape priors for a mesh predicted from one image. `regularization` is the entry point.

Lengths are in half-widths of the square image, at the depth of the point that the reference camera looks at.
"""
