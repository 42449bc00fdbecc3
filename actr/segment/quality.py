"""Checks on a foreground mask: what the user must know before trusting a mesh made from it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from actr.core.arrays import Bools, Pixels
from actr.imaging.masks import MINOR_REGION_FRACTION, remove_small_regions
from actr.imaging.resampling import limit_size

LOW_RESOLUTION_PIXELS = 100
CUT_CONTACT_FRACTION, TIGHT_CROP_CONTACT_FRACTION = 0.03, 0.25
"""How much of the prop's size may lie along one border. A tight crop touches all four, and need not cut anything."""
ANALYSIS_SIZE = 512
MIN_EDGE_CONTRAST = 12
"""Out of 255, across 7 pixels."""
MAX_UNSUPPORTED_FRACTION, UNSURE_UNSUPPORTED_FRACTION = 0.1, 0.03
"""Fractions of a silhouette's length without contrast, at which it is refused and at which the user is warned."""
UNSURE_AREA_FRACTION = 0.03


def iter_framing_warnings(mask: Bools, prop_size: float) -> Iterator[str]:
    """Yield warnings for a (height, width) `mask` whose prop is `prop_size` pixels along its longer side."""
    borders = {"top": mask[0], "bottom": mask[-1], "left": mask[:, 0], "right": mask[:, -1]}
    is_tight = all(border.any() for border in borders.values())
    max_contact = prop_size * (TIGHT_CROP_CONTACT_FRACTION if is_tight else CUT_CONTACT_FRACTION)
    if cut := [name for name, border in borders.items() if border.sum() > max_contact]:
        yield f"The prop runs off the edge of the image ({', '.join(cut)}), so the mesh is cut off there."
    if prop_size < LOW_RESOLUTION_PIXELS:
        yield f"The prop is only {prop_size:.0f} pixels across, so the mesh and its texture are coarse."
    stride = max(mask.shape) // 1000 + 1
    object_count = ndimage.label(
        remove_small_regions(mask[::stride, ::stride], MINOR_REGION_FRACTION), np.ones((3, 3))
    )[1]
    if object_count > 1:
        yield f"The image shows {object_count} separate objects, and all were used. For one, crop it or give a mask."


def measure_unsupported_silhouette(image: Pixels, alpha: Pixels) -> float:
    """Return the fraction of the silhouette of `alpha` along which the RGB `image` shows no edge."""
    mask = limit_size(alpha, ANALYSIS_SIZE) > 127
    silhouette = mask & ~ndimage.binary_erosion(mask, border_value=1)
    contrast = ndimage.morphological_gradient(limit_size(image, ANALYSIS_SIZE), (7, 7, 1)).max(axis=-1)
    return float((contrast[silhouette] < MIN_EDGE_CONTRAST).sum() / max(silhouette.sum(), 1))


def measure_undecided_area(alpha: Pixels) -> float:
    """Return the area where a predicted `alpha` is near one half, beyond a soft edge, as a fraction of the prop's."""
    small = limit_size(alpha, ANALYSIS_SIZE)
    undecided = ndimage.binary_opening((small > 32) & (small < 223), iterations=3)
    return float(undecided.sum() / max((small > 127).sum(), 1))


def is_unsure(image: Pixels, alpha: Pixels) -> bool:
    """Return whether the `alpha` predicted for the RGB `image` should be checked by the user."""
    return (
        measure_undecided_area(alpha) > UNSURE_AREA_FRACTION
        or measure_unsupported_silhouette(image, alpha) > UNSURE_UNSUPPORTED_FRACTION
    )
