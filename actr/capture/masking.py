"""The mask of each view on its own: from its alpha channel, or from the built-in model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from actr.core.arrays import Pixels
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.io.sources import format_names
from actr.core.progress import Progress, track_progress
from actr.imaging.masks import remove_small_regions
from actr.models.builtin.model import BuiltinModel
from actr.segment.alpha import read_alpha

MIN_REGION_FRACTION = 0.0004
"""A separate region under this fraction of the largest is noise."""
MIN_OBJECT_PIXELS = 64
MAX_EMPTY_FRACTION = 0.25
"""Of the views that may be left out for showing no object."""


def has_object(image: Pixels) -> bool:
    return np.count_nonzero(image[..., 3] > 127) >= MIN_OBJECT_PIXELS


def get_view_name(views: Sequence[View], index: int) -> str:
    return views[index].source_file or f"view {index}"


def drop_empty_views(views: Sequence[View]) -> Views:
    """Leave out the masked `views` that show no object, unless they are more than MAX_EMPTY_FRACTION."""
    names = [get_view_name(views, index) for index, view in enumerate(views) if not has_object(view.image)]
    if len(names) > MAX_EMPTY_FRACTION * len(views):
        raise ActrError(f"No object was found in {format_names(names)}. Remove those, or give them an alpha channel.")
    warnings = (f"Left out {format_names(names)}, in which no object was found.",) if names else ()
    return Views(tuple(view for view in views if has_object(view.image)), warnings)


def apply_alpha(image: Pixels, alpha: Pixels) -> Pixels:
    """Return RGBA with the colors of `image` and the (height, width) `alpha`, without specks or background colors."""
    alpha = alpha * ndimage.maximum_filter(remove_small_regions(alpha > 127, MIN_REGION_FRACTION), 5)
    return np.dstack([image[..., :3], alpha]) * (alpha[..., None] > 0)


def mask_images(images: Sequence[Pixels], model: BuiltinModel, progress: Progress) -> tuple[list[Pixels], list[str]]:
    """Return RGBA `images` with the object's alpha, which may be empty, and warnings."""
    masked, warnings = [], list[str]()
    for image in track_progress(images, "Masking the views", progress):
        alpha, alpha_warnings = read_alpha(image)
        if alpha is None:
            from actr.segment.matting import predict_alpha

            alpha = predict_alpha(image[..., :3], model, quick=True)
            alpha_warnings = (f"The views were cut out by the {model.label}.",)
        masked.append(apply_alpha(image, alpha))
        warnings += alpha_warnings
    return masked, list(dict.fromkeys(warnings))
