"""Choosing how a directory of images or a video is masked and posed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from actr.capture.frames import FrameSequence, create_thumbnail, has_moving_background
from actr.capture.handheld import MIN_PHOTO_COUNT, pose_handheld_frames
from actr.capture.masking import drop_empty_views, mask_images
from actr.capture.posed_images import read_posed_views
from actr.capture.scene_layout import estimate_layout
from actr.capture.turn_search import pose_turntable_frames
from actr.capture.validation import check_image_order, measure_robust_fit, validate_views
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.io.sources import Source
from actr.core.jobs import Settings
from actr.core.progress import Progress
from actr.models.builtin.model import BuiltinModel
from actr.reconstruct.visual_hull import estimate_bounding_sphere
from actr.segment.alpha import get_foreground_alpha

MIN_VIEW_COUNT = 2
POSED_CAUSE = (
    "The views contradict the cameras. Check that each camera belongs to its image, "
    "and that each mask shows the same object."
)
GENERATED_CAUSE = "The generated views do not show one rigid object. Try another seed."


def _add_warnings(views: Views, earlier_warnings: Sequence[str]) -> Views:
    return replace(views, warnings=(*earlier_warnings, *views.warnings))


def _mask_views(views: Sequence[View], model: BuiltinModel, progress: Progress) -> Views:
    """Mask each of `views` on its own."""
    images, warnings = mask_images([view.image for view in views], model, progress)
    masked = [replace(view, image=image) for view, image in zip(views, images, strict=True)]
    return _add_warnings(drop_empty_views(masked), warnings)


def prepare_views(generated: Sequence[View], model: BuiltinModel, progress: Progress) -> Views:
    """Mask `generated` views, refine their cameras and check their fit."""
    masked = _mask_views(generated, model, progress)
    return _add_warnings(validate_views(masked.items, GENERATED_CAUSE, progress), masked.warnings)


def _is_cluttered(views: Sequence[View]) -> bool:
    if len(views) < MIN_PHOTO_COUNT or any(get_foreground_alpha(view.image) is not None for view in views):
        return False
    return has_moving_background(np.array([create_thumbnail(view.image) for view in views]))


def _load_posed_views(source: Source, model: BuiltinModel, progress: Progress) -> Views:
    if len(source.files) < MIN_VIEW_COUNT:
        raise ActrError(
            f"A mesh needs at least {MIN_VIEW_COUNT} cameras with an image each; there is {len(source.files)}. "
            + " ".join(source.warnings)
        )
    views = read_posed_views(source, progress)
    if _is_cluttered(views):
        from actr.capture.object_masks import MASK_NOTE, segment_object

        with suppress(ActrError):  # Masking each view on its own may still work, and its error names the cause.
            layout = estimate_layout([view.camera for view in views], np.zeros((0, 3)))
            masked = _add_warnings(drop_empty_views(segment_object(views, layout, progress)), [MASK_NOTE])
            return _add_warnings(validate_views(masked.items, POSED_CAUSE, progress, refine=False), masked.warnings)
    masked = _mask_views(views, model, progress)
    estimate_bounding_sphere(masked.items)  # Names a wrong camera convention.
    fit = measure_robust_fit(masked.items)
    check_image_order(masked.items, fit)
    return _add_warnings(validate_views(masked.items, POSED_CAUSE, progress, fit), masked.warnings)


def read_views(source: Source, settings: Settings, model: BuiltinModel, progress: Progress) -> Views:
    """Return the masked, posed views of `source`. Raises `FitError` if no object fits them."""
    if source.cameras is not None:
        return _add_warnings(_load_posed_views(source, model, progress), source.warnings)
    sequence = FrameSequence(source, progress)
    if settings.front is not None and not 0 <= settings.front < len(sequence):
        raise ActrError(f"The front must be a frame from 0 to {len(sequence) - 1}, not {settings.front}.")
    pose_turntable = partial(pose_turntable_frames, sequence, settings, model, progress)
    if len(sequence) < MIN_PHOTO_COUNT:
        return pose_turntable()
    pose_handheld = partial(pose_handheld_frames, sequence, settings.front or 0, model, progress)
    is_handheld = has_moving_background(sequence.thumbnails)
    pose_first, pose_second = (pose_handheld, pose_turntable) if is_handheld else (pose_turntable, pose_handheld)
    try:
        return pose_first()
    except ActrError:
        with suppress(ActrError):  # The error of the likelier method is the one to report.
            return pose_second()
        raise
