"""Masks of one object throughout posed photos of a cluttered scene, by prompts from its estimated volume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from actr.capture.masking import apply_alpha, has_object
from actr.capture.scene_layout import SceneLayout
from actr.core.arrays import Bools, Floats, compute_norm, normalize_vectors
from actr.core.errors import ActrError
from actr.core.geometry.views import View
from actr.core.jobs import Prompt
from actr.core.progress import Progress, track_progress
from actr.imaging.masks import get_border_pixels
from actr.imaging.view_selection import downscale_view
from actr.reconstruct.visual_hull import VisualHull
from actr.segment.prompted import LABEL, PromptedSegmenter

MASK_NOTE = f"The views were cut out by {LABEL}, following one object."
INPUT_SIZE = 512
"""Half of SAM's native size: a quarter of the time, and enough for a crop that the object fills."""
KEY_VIEW_COUNT = 6
PROJECTION_SIZE = 48
CROP_MARGIN = 0.15
"""On each side of the object's box, as a fraction of its longer side."""
MAX_BORDER_FRACTION = 0.3
"""A mask that covers more of the image border is the table or the wall."""
MIN_MASK_SIZE_RATIO = 0.7
"""To the third largest mask of the key views, in linear size."""
_NO_OBJECT = "No one object was found in all the photos. Keep it in the middle of each, or give them an alpha channel."


def _select_key_views(views: Sequence[View], seed: Floats) -> list[View]:
    """Return views from far-apart directions that have the world point `seed` in frame."""
    candidates = [view for view in views if view.camera.contains_points(seed)]
    if len(candidates) < 3:
        raise ActrError(_NO_OBJECT)
    directions = normalize_vectors(np.array([view.camera.position for view in candidates]) - seed)
    indices = [0]
    while len(indices) < min(KEY_VIEW_COUNT, len(candidates)):
        indices.append(int((directions @ directions[indices].T).max(axis=1).argmin()))
    return [candidates[index] for index in indices]


def _project_points(view: View, points: Floats) -> Floats:
    """Return the (n, 2) coordinates, as fractions of the image, of the `points` in front of the camera."""
    pixels, depths = view.camera.project_points(points)
    return pixels[depths > 0] / (view.camera.width, view.camera.height)


def _measure_stability(logits: Floats) -> Floats:
    """Return SAM's stability score of each of (n, size, size) `logits`: near 1 if the mask has a definite edge."""
    return (logits > 1).sum(axis=(1, 2)) / np.maximum((logits > -1).sum(axis=(1, 2)), 1)


def _segment_from_seeds(view: View, seeds: Floats) -> View:
    """Mask the largest credible object at the world points `seeds`."""
    coordinates = _project_points(view, seeds)
    coordinates = coordinates[((coordinates > 0) & (coordinates < 1)).all(axis=1)]
    clicks = coordinates[np.unique(np.linspace(0, 0.75 * (len(coordinates) - 1), 4).astype(int))]
    segmenter = PromptedSegmenter(view.image[..., :3], INPUT_SIZE)
    logits, scores = segmenter.predict_candidates(Prompt(points=tuple(map(tuple, clicks.tolist()))))
    scores = scores * _measure_stability(logits)
    is_bounded = np.array([get_border_pixels(mask).mean() < MAX_BORDER_FRACTION for mask in logits > 0])
    is_credible = is_bounded & (scores >= 0.75 * (scores * is_bounded).max())
    alpha = segmenter.to_alpha(logits[np.argmax((logits > 0).mean(axis=(1, 2)) * is_credible)])
    return replace(view, image=apply_alpha(view.image, alpha))


def _drop_partial_masks(views: Sequence[View], seed: Floats) -> list[View]:
    """Leave out the `views` whose mask is much smaller than the others at the world point `seed`: it is of a part."""
    sizes = np.array(
        [
            np.sqrt(np.count_nonzero(view.image[..., 3] > 127))
            * compute_norm(view.camera.position - seed)
            / view.camera.focal[0]
            for view in views
        ]
    )
    min_size = MIN_MASK_SIZE_RATIO * np.sort(sizes)[-3]
    return [view for view, size in zip(views, sizes, strict=True) if size >= min_size]


def _sample_consensus_volume(views: Sequence[View], layout: SceneLayout) -> Floats:
    """Return (n, 3) world points above the floor that lie inside nearly all the masks of `views`."""
    small_views = [downscale_view(view, 96) for view in views if has_object(view.image)]
    if len(small_views) < 3:
        raise ActrError(_NO_OBJECT)
    volume = VisualHull(small_views).carve_volume(cells=48, outlier_count=min(len(small_views) // 5, 4))
    points = volume.compute_points(np.flatnonzero((volume.sdf < 0.3) & (volume.sdf > -2)))
    points = points if layout.floor_offset is None else points[points @ layout.up > layout.floor_offset]
    if not len(points):
        raise ActrError(_NO_OBJECT)
    return points


def _create_prompt(coordinates: Floats, projection: Bools) -> Prompt:
    """Prompt for an object at (n, 2) `coordinates`, as fractions of the image, that cover the mask `projection`."""
    if not get_border_pixels(projection).any():
        return Prompt(box=(*coordinates.min(axis=0).tolist(), *coordinates.max(axis=0).tolist()))
    # A box that reaches the image border is as true of the background, so a cropped object gets clicks instead.
    depths, clicks = ndimage.distance_transform_edt(np.pad(projection, 1))[1:-1, 1:-1], list[tuple[float, float]]()
    rows, columns = np.indices(depths.shape)
    min_depth = 0.6 * depths.max()
    while len(clicks) < 4 and depths.max() >= min_depth:
        row, column = divmod(int(depths.argmax()), PROJECTION_SIZE)
        clicks.append(((column + 0.5) / PROJECTION_SIZE, (row + 0.5) / PROJECTION_SIZE))
        depths[np.hypot(rows - row, columns - column) < min_depth] = 0
    return Prompt(points=tuple(clicks))


class _CropSegmenter:
    """Encodes the crop of `view` around the world `points` once, for several estimates of the object's volume."""

    def __init__(self, view: View, points: Floats) -> None:
        self._view, size = view, np.array([view.camera.width, view.camera.height])
        pixels = _project_points(view, points) * size
        if not len(pixels):
            pixels = np.array([[0, 0], size])
        margin = CROP_MARGIN * np.ptp(pixels, axis=0).max() + 8
        left, top = np.clip(pixels.min(axis=0) - margin, 0, size - 16).astype(int).tolist()
        right, bottom = np.clip(pixels.max(axis=0) + margin, (left + 16, top + 16), size).astype(int).tolist()
        self._window = slice(top, bottom), slice(left, right)
        camera = view.camera.crop_window((left, top, right, bottom), right - left, bottom - top)
        self._crop = View(camera, view.image[self._window])
        self._segmenter = PromptedSegmenter(np.ascontiguousarray(self._crop.image[..., :3]), INPUT_SIZE)

    def segment_volume(self, points: Floats) -> View:
        """Return the whole view, masked by the object that best matches the projection of the world `points`."""
        coordinates, alpha = _project_points(self._crop, points), np.zeros(self._view.image.shape[:2], np.uint8)
        coordinates = coordinates[((coordinates > 0) & (coordinates < 1)).all(axis=1)]
        if len(coordinates) and np.ptp(coordinates, axis=0).min() > 0.01:
            counts = np.histogram2d(coordinates[:, 1], coordinates[:, 0], PROJECTION_SIZE, ((0, 1), (0, 1)))[0]
            projection = ndimage.binary_closing(np.pad(counts > 0, 4), iterations=3)[4:-4, 4:-4]
            logits, scores = self._segmenter.predict_candidates(_create_prompt(coordinates, projection))
            expected, masks = np.asarray(Image.fromarray(projection).resize(list(logits.shape[1:]))), logits > 0
            ious = (masks & expected).sum(axis=(1, 2)) / (masks | expected).sum(axis=(1, 2))
            best = np.argmax(scores * _measure_stability(logits) + ious)
            alpha[self._window] = self._segmenter.to_alpha(logits[best])
        return replace(self._view, image=apply_alpha(self._view.image, alpha))


def segment_object(views: Sequence[View], layout: SceneLayout, progress: Progress) -> list[View]:
    """Return `views` masked by the object at the seeds of `layout`. A mask is empty where it is out of frame."""
    key_views = track_progress(_select_key_views(views, layout.seeds[0]), "Finding the object", progress)
    masked = [_segment_from_seeds(view, layout.seeds) for view in key_views]
    points = _sample_consensus_volume(_drop_partial_masks(masked, layout.seeds[0]), layout)
    segmenters = [_CropSegmenter(view, points) for view in track_progress(views, "Masking the views", progress)]
    # The volume from all views is tighter than that from the key views, and so are its prompts.
    points = _sample_consensus_volume([segmenter.segment_volume(points) for segmenter in segmenters], layout)
    return [
        segmenter.segment_volume(points) for segmenter in track_progress(segmenters, "Refining the masks", progress)
    ]
