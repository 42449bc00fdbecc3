"""The built-in model's alpha for an image that has none."""

from __future__ import annotations

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from actr.core.arrays import Array, Bools, Floats, Pixels, to_pixels
from actr.imaging.masks import MINOR_REGION_FRACTION, compute_square_box, get_border_pixels, remove_small_regions
from actr.imaging.resampling import limit_size, resize_square
from actr.models.builtin import backbone
from actr.models.builtin.heads import GRID, CutoutHead
from actr.models.builtin.model import BuiltinModel
from actr.models.device import get_device

CROP_FILL = 0.85
FINE_GRID_SIZE = 28
BACKDROP_TOLERANCE = 4
"""A plain backdrop varies by no more than this, out of 255."""
COLOR_LOGIT_WEIGHT = 4
"""Enough to locate edges and keep thin parts, but not to include a shadow."""
CLUTTER_CONTRAST, CLUTTER_FRACTION = 12, 0.1
"""A background is cluttered if this fraction of it has this contrast, out of 255, within three pixels."""


@torch.no_grad()
def _predict_logits(model: BuiltinModel, image: Pixels, grid_size: int, shape: tuple[int, ...]) -> Floats:
    """Return foreground logits of (height, width) `shape`, from the RGB `image` at `grid_size` patches a side."""
    features = backbone.extract_features(resize_square(image, grid_size * backbone.PATCH)[None])
    colors = torch.from_numpy(resize_square(image, grid_size * CutoutHead.PIXELS_PER_PATCH)[None].copy())
    logits = model.cutout(features, colors.to(get_device()))
    return np.asarray(functional.interpolate(logits[None], shape, mode="bilinear", antialias=True)[0, 0].cpu())


def _compute_crop_window(coarse_mask: Bools, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the rows and columns around `coarse_mask` in an image of `shape`."""
    scale = np.array([shape[1] / coarse_mask.shape[1], shape[0] / coarse_mask.shape[0]] * 2)
    left, top, right, bottom = np.maximum(np.array(compute_square_box(coarse_mask, CROP_FILL)) * scale, 0)
    return slice(int(top), int(bottom) + 1), slice(int(left), int(right) + 1)


def find_backdrop_color(image: Pixels) -> Array | None:
    """Return the (3) color of the border of an RGB `image`, or None if it is not one plain color."""
    border = get_border_pixels(image)
    color = np.median(border, axis=0).astype(np.int16)
    return None if np.percentile(np.abs(border - color), 90) > BACKDROP_TOLERANCE else color


def is_cluttered(image: Pixels, alpha: Pixels) -> bool:
    """Return whether the RGB `image` has detail outside `alpha`, unlike a plain or shaded backdrop."""
    background = ~ndimage.binary_dilation(limit_size(alpha, 256) > 127, iterations=4)
    contrast = ndimage.morphological_gradient(limit_size(image, 256), (3, 3, 1)).max(axis=-1)
    return bool((contrast[background] > CLUTTER_CONTRAST).sum() > CLUTTER_FRACTION * background.sum())


def _compute_color_logits(image: Pixels) -> Floats:
    """Return (height, width) logits from the difference to a plain backdrop; zeros where there is no such backdrop."""
    backdrop_color = find_backdrop_color(image)
    if backdrop_color is None:
        return np.zeros(image.shape[:2], np.float32)
    difference = np.abs(image - backdrop_color).max(axis=-1).astype(np.float32)
    # A blurred edge lies where the contrast is half of that just inside it.
    edge_level = np.maximum(ndimage.maximum_filter(difference, 3) / 2, 2 * BACKDROP_TOLERANCE)
    return np.clip(2 * (difference / edge_level - 1), -1, 1) * COLOR_LOGIT_WEIGHT


def predict_alpha(image: Pixels, model: BuiltinModel, quick: bool = False) -> Pixels:
    """Return the (height, width) alpha of an RGB `image`; zeros if nothing is found. `quick` skips the fine pass."""
    alpha, small = np.zeros(image.shape[:2], np.uint8), limit_size(image, 512)
    # Plain margins are cropped first, so that a small prop in a corner is seen large enough.
    content = np.abs(small - np.median(small, axis=(0, 1))).max(axis=-1) > 6
    if not content.any():
        return alpha
    window, coarse_mask = _compute_crop_window(content, small.shape), np.zeros(content.shape, bool)
    crop = image[_compute_crop_window(content, image.shape)]
    coarse_mask[window] = _predict_logits(model, crop, GRID, coarse_mask[window].shape) > 0
    if not coarse_mask.any():
        return alpha
    window = _compute_crop_window(remove_small_regions(coarse_mask, MINOR_REGION_FRACTION), image.shape)
    crop = image[window]
    # The coarse pass decides what belongs to the object, and the fine pass where its edge is.
    logits = _predict_logits(model, crop, GRID, crop.shape[:2])
    if quick:
        logits = 2 * logits
    else:
        logits = np.clip(logits, -4, 4) + 2 * _predict_logits(model, crop, FINE_GRID_SIZE, crop.shape[:2])
    logits += _compute_color_logits(crop)
    support = ndimage.binary_dilation(remove_small_regions(logits > 0, MINOR_REGION_FRACTION), iterations=2)
    alpha[window] = to_pixels(0.5 + logits / 8) * support
    return alpha
