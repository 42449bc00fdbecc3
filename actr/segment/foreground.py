"""The prop in an image, segmented and centered on a square."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from actr.core.arrays import Pixels
from actr.core.defaults import VIEW_SIZE
from actr.core.errors import ActrError
from actr.core.jobs import Prompt
from actr.imaging.masks import compute_bounding_box, compute_square_box, remove_small_regions
from actr.imaging.resampling import composite_over, crop_square, limit_size
from actr.models.builtin.model import BuiltinModel
from actr.segment import quality
from actr.segment.alpha import read_alpha, read_mask

FOREGROUND_FILL = 0.78
"""The fraction of the square that the prop spans. The margin lets it rotate within the frame."""
MAX_IMAGE_SIZE = 2048
MIN_PROP_SIZE = 24
SPECK_FRACTION = 0.004
"""A separate region under this fraction of the largest is noise."""

Window = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Foreground:
    image: Pixels
    """Square RGBA, as sharp as the source up to MAX_IMAGE_SIZE."""
    full_image: Pixels
    """The whole image, up to MAX_IMAGE_SIZE, with its colors kept under the alpha: to correct and use as a mask."""
    provenance: str
    warnings: tuple[str, ...] = ()
    rejection: str = ""
    """Why no mesh may be made from this mask. The user can still view and correct it."""


@dataclass(frozen=True, eq=False)
class _Matte:
    alpha: Pixels
    provenance: str
    warnings: tuple[str, ...] = ()
    rejection: str = ""


def _find_photo_window(alpha: Pixels) -> Window | None:
    """Return the rectangle of a photo that still has its backdrop, inside a transparent margin."""
    if not (alpha > 127).any():
        return None
    left, top, right, bottom = compute_bounding_box(alpha > 127)
    window = slice(top, bottom), slice(left, right)
    is_photo = min(right - left, bottom - top) > 4 * MIN_PROP_SIZE and (alpha[window] > 127).mean() > 0.995
    return window if is_photo else None


def _predict_matte(image: Pixels, model: BuiltinModel, window: Window) -> _Matte:
    """Segment the `window` of an RGBA `image` that has no usable alpha."""
    from actr.segment.matting import find_backdrop_color, is_cluttered, predict_alpha

    photo, provenance = np.ascontiguousarray(image[(*window, slice(3))]), model.label
    predicted = predict_alpha(photo, model)
    if (predicted > 127).mean() > 0.9:
        raise ActrError("No background was found: the object fills the image. Leave room around it, or give a mask.")
    if is_cluttered(photo, predicted):
        from actr.segment import prompted

        predicted, provenance = (
            prompted.refine_alpha(photo, predicted),
            f"{prompted.LABEL}, prompted by the {provenance}",
        )
    alpha = np.zeros(image.shape[:2], np.uint8)
    alpha[window] = predicted
    unsupported = quality.measure_unsupported_silhouette(photo, predicted)
    if unsupported > quality.MAX_UNSUPPORTED_FRACTION and find_backdrop_color(photo) is not None:
        rejection = (
            f"The prop has the backdrop's color along {unsupported:.0%} of its silhouette, so its shape is unknown. "
            "Give a mask, correct the cut-out, or use another backdrop."
        )
        return _Matte(alpha, provenance, rejection=rejection)
    warnings = ("The cut-out is uncertain. Check it, and give a mask if part of the prop is missing or added.",)
    return _Matte(alpha, provenance, warnings if quality.is_unsure(photo, predicted) else ())


def _predict_prompted_matte(image: Pixels, alpha: Pixels | None, prompt: Prompt) -> _Matte:
    from actr.segment import prompted

    predicted = prompted.predict_prompted_alpha(composite_over(image, 255), prompt)
    if alpha is not None:
        # The image's own alpha is exact, so a region that is mostly selected is taken whole.
        labels = ndimage.label(alpha > 0)[0]
        is_selected = np.bincount(labels.ravel(), predicted.ravel() > 127) > 0.7 * np.bincount(labels.ravel())
        predicted = np.where(is_selected[labels], alpha, np.minimum(alpha, predicted))
    return _Matte(predicted, prompted.LABEL)


def _select_matte(image: Pixels, model: BuiltinModel, mask: Pixels | None, prompt: Prompt | None) -> _Matte:
    if mask is not None:
        mask_alpha, warnings = read_mask(mask, image)
        return _Matte(mask_alpha, "mask", warnings)
    alpha, warnings = read_alpha(image)
    if prompt is not None:
        return _predict_prompted_matte(image, alpha, prompt)
    if alpha is None:
        return _predict_matte(image, model, (slice(None), slice(None)))
    if window := _find_photo_window(alpha):
        return _predict_matte(image, model, window)
    return _Matte(alpha, "the image's alpha", warnings)


def extract_foreground(
    image: Pixels, model: BuiltinModel, mask: Pixels | None = None, prompt: Prompt | None = None
) -> Foreground:
    """Segment an RGBA `image` by the user's RGBA `mask`, else by their `prompt`, its alpha or `model`."""
    matte = _select_matte(image, model, mask, prompt)
    prop_mask = remove_small_regions(matte.alpha > 127, SPECK_FRACTION)
    if not prop_mask.any():
        raise ActrError("No object was found in the image. Use a plainer background, an alpha channel or a mask.")
    box = compute_square_box(prop_mask, FOREGROUND_FILL)
    box_size = box[2] - box[0]
    if (prop_size := box_size * FOREGROUND_FILL) < MIN_PROP_SIZE:
        raise ActrError(f"The object is only {prop_size:.0f} pixels across; it needs at least {MIN_PROP_SIZE}.")
    alpha = matte.alpha * ndimage.maximum_filter(prop_mask, 5)
    square = crop_square(np.dstack([image[..., :3], alpha]), box, int(np.clip(box_size, VIEW_SIZE, MAX_IMAGE_SIZE)))
    # Resized apart, as Pillow would otherwise zero the colors under transparent pixels.
    layers = [limit_size(np.ascontiguousarray(layer), MAX_IMAGE_SIZE) for layer in (image[..., :3], alpha)]
    warnings = (*matte.warnings, *quality.iter_framing_warnings(prop_mask, prop_size))
    return Foreground(square * (square[..., 3:] > 0), np.dstack(layers), matte.provenance, warnings, matte.rejection)
