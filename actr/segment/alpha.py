"""Alpha channels and mask files as users save them: faint, inverted or with a drop shadow."""

from __future__ import annotations

import numpy as np
from PIL import Image
from scipy import ndimage

from actr.core.arrays import Pixels, to_pixels
from actr.core.errors import ActrError
from actr.imaging.masks import get_border_pixels

OPAQUE_ALPHA = 243
MAX_SHADOW_LEVEL, SHADOW_COLOR_TOLERANCE = 110, 24
"""Out of 255. A shadow layer is one dark color under a varying alpha."""
MIN_SHADOW_FRACTION = 0.01
"""Of the opaque area."""
INVERTED_BORDER_FRACTION = 0.9
"""A mask that covers this much of the image's border marks the background."""


def _normalize_alpha(alpha: Pixels) -> Pixels:
    return to_pixels(np.arange(256) / max(int(alpha.max()), 1))[alpha]


def get_foreground_alpha(image: Pixels) -> Pixels | None:
    """Return the (height, width) alpha of an RGBA `image` at full strength, or None if it marks no background."""
    alpha = image[..., 3]
    # Rounded corners or a transparent line along the border leave the backdrop in.
    if alpha.max() and (alpha <= alpha.max() // 2).mean() < 0.01:
        return None
    return _normalize_alpha(alpha)


def _is_inverted(alpha: Pixels) -> bool:
    return (get_border_pixels(alpha) > 127).mean() > INVERTED_BORDER_FRACTION and (alpha <= 127).mean() > 0.002


def _remove_shadow(image: Pixels, alpha: Pixels) -> Pixels | None:
    """Return `alpha` without its drop shadow, or None if it has none that would count as foreground."""
    opaque = alpha >= OPAQUE_ALPHA
    translucent, min_area = (alpha > 0) & ~opaque, MIN_SHADOW_FRACTION * np.count_nonzero(opaque)
    if np.count_nonzero(translucent & (alpha > 127)) < min_area:
        return None
    # An antialiased edge or a wire is too narrow to survive this erosion.
    width = 5 + 2 * (max(alpha.shape) // 1500)
    core = ndimage.minimum_filter(translucent, width) & (image[..., :3].max(axis=-1) <= MAX_SHADOW_LEVEL)
    if not core.any():
        return None
    color_errors = np.abs(image[translucent, :3] - np.median(image[core, :3], axis=0)).max(axis=-1)
    shadow = translucent.copy()
    shadow[translucent] = color_errors <= SHADOW_COLOR_TOLERANCE
    shadow &= ndimage.maximum_filter(core, 2 * width + 1)
    # Dark glass in an opaque frame does not reach the background.
    labels = ndimage.label(np.pad(~opaque, 1, constant_values=True))[0]
    shadow &= labels[1:-1, 1:-1] == labels[0, 0]
    return alpha * ~shadow if np.count_nonzero(shadow & (alpha > 127)) >= min_area else None


def read_alpha(image: Pixels) -> tuple[Pixels | None, tuple[str, ...]]:
    """Return the prop's (height, width) alpha in an RGBA `image`, or None if it marks no background, and warnings."""
    alpha = get_foreground_alpha(image)
    if alpha is None:
        return None, ()
    if _is_inverted(alpha):
        if not np.ptp(image[alpha <= 127, :3], axis=0).any():
            raise ActrError(
                "The image is opaque along its border and empty inside. Its alpha may be inverted: "
                "erase the background instead, or leave a transparent margin around the prop."
            )
        return np.invert(alpha), ("The image's alpha marks the background, so it was inverted.",)
    if (without_shadow := _remove_shadow(image, alpha)) is not None:
        return without_shadow, ("A shadow in the alpha channel was left out. If it is part of the prop, give a mask.",)
    return alpha, ()


def read_mask(mask: Pixels, image: Pixels) -> tuple[Pixels, tuple[str, ...]]:
    """Return the alpha for `image` from an RGBA `mask` that is opaque, or else white, on the prop, and warnings.

    `mask` may have any size with the proportions of `image`.
    """
    (height, width), (mask_height, mask_width) = image.shape[:2], mask.shape[:2]
    if abs(mask_height * width - mask_width * height) > max(width, height):
        raise ActrError(f"The mask is {mask_width}×{mask_height} pixels, but the image is {width}×{height}.")
    alpha, warnings = get_foreground_alpha(mask), tuple[str, ...]()
    if alpha is None:
        alpha = _normalize_alpha(mask[..., :3].max(axis=-1))
    if _is_inverted(alpha):
        alpha, warnings = np.invert(alpha), ("The mask marks the background, so it was inverted.",)
    return np.asarray(Image.fromarray(alpha).resize((width, height), Image.Resampling.BILINEAR)), warnings
