"""Sampling, morphology and nearest-neighbor filling of images. Blender has no scipy."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints, Pixels


def sample_bilinear(image: Array, pixels: Floats) -> Floats:
    """Return (n, channels) float32 samples of a (height, width, channels) `image`, clamped at its border.

    pixels: (n, 2) coordinates (x, y) from the top left corner; the first pixel's center is (0.5, 0.5).
    """
    height, width, channel_count = image.shape
    x, y = (np.clip(pixels[:, axis].astype(np.float32) - 0.5, 0, size - 1) for axis, size in enumerate((width, height)))
    left, top = np.floor(x), np.floor(y)
    x_weight, y_weight = (x - left)[:, None], (y - top)[:, None]
    flat, first = image.reshape(-1, channel_count), top.astype(np.intp) * width + left.astype(np.intp)

    def interpolate_row(indices: Ints) -> Floats:
        # An index past a row or past the image always has weight 0.
        start, end = (flat.take(indices + step, axis=0, mode="clip").astype(np.float32, copy=False) for step in (0, 1))
        return start + x_weight * (end - start)

    upper = interpolate_row(first)
    return upper + y_weight * (interpolate_row(first + width) - upper)


def sample_texture(texture: Array, uv: Floats) -> Floats:
    """Return (n, channels) bilinear samples of a repeating (height, width, channels) `texture` at (n, 2) `uv`."""
    height, width = texture.shape[:2]
    wrapped = np.where((uv < 0) | (uv > 1), uv % 1, uv)
    return sample_bilinear(texture, np.column_stack([wrapped[:, 0] * width, (1 - wrapped[:, 1]) * height]))


def sharpen_image(image: Pixels, amount: float) -> Pixels:
    """Return the (height, width, channels) `image` plus `amount` times its difference from a 3×3 binomial blur."""
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge").astype(np.int16)
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    details = 16 * padded[1:-1, 1:-1] - (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:])
    return np.clip(image + details * np.float32(amount / 16) + 0.5, 0, 255).astype(np.uint8)


def dilate_mask(mask: Bools, radius: int) -> Bools:
    """Grow a (height, width) `mask` by `radius` pixels of Manhattan distance."""
    for _ in range(radius):
        grown = mask.copy()
        grown[1:] |= mask[:-1]
        grown[:-1] |= mask[1:]
        grown[:, 1:] |= mask[:, :-1]
        grown[:, :-1] |= mask[:, 1:]
        mask = grown
    return mask


def erode_mask(mask: Bools, radius: int) -> Bools:
    """Shrink a (height, width) `mask` by `radius` pixels. The image border does not erode it."""
    return ~dilate_mask(~mask, radius)


def find_nearest_indices(mask: Bools, max_distance: int | None = None) -> Ints:
    """Return, for each pixel, the flat index of the nearest pixel of the (height, width) `mask`.

    The distance is Manhattan. Pixels beyond `max_distance` get -1.
    """
    height, width = mask.shape
    unreached, border = -1, -2
    own_indices = np.where(mask, np.arange(mask.size, dtype=np.int32).reshape(mask.shape), unreached)
    sources = np.pad(own_indices, 1, constant_values=border).ravel()
    frontier = np.flatnonzero(np.pad(mask & dilate_mask(~mask, 1), 1))
    for _ in range(height + width if max_distance is None else max_distance):
        if not len(frontier):
            break
        reached = []
        for step in (1, -1, width + 2, -width - 2):
            starts = frontier[sources[frontier + step] == unreached]
            sources[starts + step] = sources[starts]
            reached.append(starts + step)
        frontier = np.concatenate(reached)
    return sources.reshape(height + 2, width + 2)[1:-1, 1:-1]


def extend_image(image: Array, mask: Bools, max_distance: int | None = None) -> Array:
    """Return `image` with the values inside `mask` copied outward by up to `max_distance` pixels."""
    sources = find_nearest_indices(mask, max_distance).ravel()
    targets = np.flatnonzero((sources >= 0) & ~mask.ravel())
    flat = image.reshape(mask.size, -1).copy()
    flat[targets] = flat.take(sources[targets], axis=0)
    return flat.reshape(image.shape)
