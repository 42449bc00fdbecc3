"""Difference maps: the feature distance between the image and each depth slice."""

from __future__ import annotations

from pkgutil import resolve_name

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from actr.core.arrays import Floats, Pixels
from actr.core.registry.backends import ENCODERS
from actr.imaging.resampling import composite_over, resize_square


@torch.no_grad()
def compute_difference_maps(image: Pixels, slices: Pixels, encoder: str) -> Floats:
    """Return (slabs, rows, columns) cosine distances between `encoder`'s features, which are 0 outside each slice.

    image: (side, side, 4). slices: (slabs, side, side, 4). Both are composited over black.
    """
    features = resolve_name(ENCODERS[encoder].entry_point)(
        encoder, [composite_over(rgba, 0) for rgba in (image, *slices)]
    )
    grid = round(features.shape[1] ** 0.5)
    maps = 1 - functional.cosine_similarity(features[:1], features[1:], dim=-1).unflatten(1, (grid, grid))
    slice_alpha = np.stack([resize_square(rgba[..., 3], grid, Image.Resampling.BICUBIC) for rgba in slices])
    return maps.clamp(min=0).cpu().numpy() * (slice_alpha > 0)
