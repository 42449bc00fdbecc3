"""Masked, upright views from photos or video taken at arbitrary positions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from actr.capture.frames import FrameSequence, has_moving_background
from actr.capture.masking import drop_empty_views, mask_images
from actr.capture.posed_images import undistort_view
from actr.capture.scene_layout import SceneLayout, estimate_layout
from actr.capture.sfm import estimate_sparse_model, read_focal_length
from actr.capture.validation import validate_views
from actr.core.arrays import Floats, normalize_vectors
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.io.sources import format_names
from actr.core.progress import Progress
from actr.models.builtin.model import BuiltinModel
from actr.reconstruct.fit import measure_hull_fit

MIN_PHOTO_COUNT = 5
MIN_REGISTERED_FRACTION = 0.5
MAX_AZIMUTH_GAP = 100
"""In degrees. A wider gap between photos leaves a side that no photo shows."""
LIKELY_CAUSE = "The masks probably show different objects. Clear the scene, or give the photos an alpha channel."


def _normalize_world(views: Sequence[View], layout: SceneLayout, vertices: Floats) -> Views:
    """Put Z up, the first view at azimuth 0, and the box of (n, 3) `vertices` at the origin at unit size."""
    right = normalize_vectors(np.cross(layout.up, views[0].camera.pose[:3, 2]))
    rotation = np.array([right, np.cross(layout.up, right), layout.up])
    bounds = np.percentile(vertices @ rotation.T, [0, 100], axis=0)
    if layout.floor_offset is not None:
        bounds[0, 2] = max(bounds[0, 2], layout.floor_offset)
    center, size = bounds.mean(axis=0), float(np.ptp(bounds, axis=0).max())
    items = []
    for view in views:
        pose = np.eye(4)
        pose[:3] = rotation @ view.camera.pose[:3]
        pose[:3, 3] = (pose[:3, 3] - center) / size
        items.append(replace(view, camera=replace(view.camera, pose=pose)))
    floor_height = None if layout.floor_offset is None else float(layout.floor_offset - center[2]) / size
    return Views(tuple(items), floor_height=floor_height)


def _describe_gap(views: Sequence[View]) -> list[str]:
    azimuths = np.sort([view.camera.azimuth for view in views])
    gaps = np.diff(azimuths, append=azimuths[0] + 360)
    if gaps.max() <= MAX_AZIMUTH_GAP:
        return []
    start = azimuths[gaps.argmax()]
    return [
        f"No photo shows the prop from azimuths {start:.0f}° to {(start + gaps.max()) % 360:.0f}°, "
        "so that side is only bounded by the silhouettes. Add photos from there."
    ]


def pose_handheld_frames(sequence: FrameSequence, front: int, model: BuiltinModel, progress: Progress) -> Views:
    """Return masked, posed views of `sequence`, with the frame `front`, or the next usable one, at azimuth 0."""
    indices = sorted({front, *sequence.select_sharp_frames()}, key=lambda index: (index - front) % len(sequence))
    images, names, warnings = sequence.read_images(indices), list(map(sequence.get_name, indices)), list[str]()
    # A background that stands still while the object turns would give cameras that never move.
    is_cluttered = has_moving_background(sequence.thumbnails)
    if not is_cluttered:
        images, warnings = mask_images(images, model, progress)
    files = sequence.source.files
    focal_lengths = [None if sequence.is_video else read_focal_length(files[index].data) for index in indices]
    sparse = estimate_sparse_model(images, focal_lengths, progress)
    if len(sparse.cameras) < max(MIN_PHOTO_COUNT, MIN_REGISTERED_FRACTION * len(images)):
        raise ActrError(
            f"Cameras were found for only {len(sparse.cameras)} of {len(images)} photos. Take 20 to 36 sharp photos "
            "around the prop, at most 20° apart, on a patterned surface, and move nothing between them."
        )
    warnings.append(f"Found the cameras of {len(sparse.cameras)} of {len(images)} photos by structure from motion.")
    if unregistered := [name for index, name in enumerate(names) if index not in sparse.cameras]:
        warnings.append(f"Left out {format_names(unregistered)}, for too few matches with the other photos.")

    views = [undistort_view(View(camera, images[index], names[index])) for index, camera in sparse.cameras.items()]
    layout = estimate_layout([view.camera for view in views], sparse.points)
    if is_cluttered:
        from actr.capture.object_masks import MASK_NOTE, segment_object

        views = segment_object(views, layout, progress)
        warnings.append(MASK_NOTE)
    else:
        layout = replace(layout, floor_offset=None)
    nonempty = drop_empty_views(views)
    valid = validate_views(nonempty.items, LIKELY_CAUSE, progress, refine=False)
    hull = measure_hull_fit(valid.items, min(len(valid.items) // 8, 2)).mesh
    assert hull is not None
    upright = _normalize_world(valid.items, layout, hull.vertices)
    return replace(upright, warnings=(*warnings, *nonempty.warnings, *valid.warnings, *_describe_gap(upright.items)))
