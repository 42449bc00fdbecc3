"""Operations on (height, width) masks and silhouettes."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from actr.core.arrays import Array, Bools, Floats, Ints, Pixels

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""
MINOR_REGION_FRACTION = 0.15
"""A region under this fraction of the largest is not an object of its own."""


def get_border_pixels(image: Array) -> Array:
    """Return the first and last rows and columns of `image`, concatenated."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def compute_bounding_box(mask: Bools) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of a non-empty `mask`. The last two are exclusive."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def compute_square_box(mask: Bools, fill: float) -> Box:
    """Return the square centered on a non-empty `mask`, whose longer side spans the fraction `fill` of it."""
    left, top, right, bottom = compute_bounding_box(mask)
    x, y, half_size = (left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top) / fill / 2
    return x - half_size, y - half_size, x + half_size, y + half_size


def remove_small_regions(mask: Bools, min_fraction: float) -> Bools:
    """Return `mask` without the regions whose area is under `min_fraction` of the largest."""
    labels, region_count = ndimage.label(mask, np.ones((3, 3)))
    if not region_count:
        return mask
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    return (areas >= min_fraction * areas.max())[labels]


def compute_silhouette_sdf(alpha: Pixels) -> Floats:
    """Return distances in pixels to the silhouette of `alpha`, negative inside. Soft edges give subpixel values."""
    mask = alpha > 127
    distances = np.where(mask, 0.5 - ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask) - 0.5)
    return np.where(np.abs(distances) < 1, 0.5 - alpha / 255, distances).astype(np.float32)


def find_nearest_pixels(mask: Bools) -> tuple[Ints, ...]:
    """Return an index that gives each pixel the value of the nearest pixel in `mask`."""
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))


def dilate_colors(image: Pixels) -> Floats:
    """Return (3, height, width) colors from 0 to 1 of an RGBA `image`, extended outward from its interior.

    The rim, where the background mixes in, is replaced too.
    """
    interior = ndimage.binary_erosion(image[..., 3] > 230, iterations=1 + len(image) // 1000)
    # Thin parts are all rim, and keep their own colors.
    interior |= (image[..., 3] > 127) & ~ndimage.binary_dilation(interior, iterations=4 + len(image) // 500)
    return np.ascontiguousarray(image[..., :3][find_nearest_pixels(interior)].transpose(2, 0, 1)) / np.float32(255)
