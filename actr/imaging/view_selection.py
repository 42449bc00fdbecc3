"""Selecting, cropping and re-aiming views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from actr.core.arrays import Floats, Ints, compute_norm, normalize_vectors
from actr.core.cameras import Camera, look_at
from actr.core.geometry.views import View
from actr.core.mesh import Mesh

CROP_MARGIN = 4
"""In pixels of the cropped image."""
PAPER_VIEW_INDICES = (0, 3, 7, 10, 13, 17)
"""The 6 of 21 views that the paper gives to InstantMesh."""
MIN_NEIGHBOR_ANGLE, MAX_NEIGHBOR_ANGLE = 7, 75
"""In degrees: closer views have too little parallax, and farther ones too little overlap."""


def is_cropped(view: View) -> bool:
    """Return whether the silhouette of `view` touches the image border."""
    alpha = view.image[..., 3]
    return max(edge.max() for edge in (alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1])) > 127


def get_object_box(view: View) -> tuple[int, int, int, int]:
    """Return the (left, top, right, bottom) pixel bounds of the nonzero alpha of `view`."""
    return Image.fromarray(view.image).getbbox() or (0, 0, view.camera.width, view.camera.height)


def crop_view(view: View, box: tuple[int, int, int, int], scale: float) -> View:
    """Crop `view` to the (left, top, right, bottom) `box` and resize it by `scale`. Padding is transparent."""
    size = max(round((box[2] - box[0]) * scale), 8), max(round((box[3] - box[1]) * scale), 8)
    image = Image.fromarray(view.image).crop(box).resize(size, Image.Resampling.BICUBIC)
    return replace(view, camera=view.camera.crop_window(box, *size), image=np.asarray(image))


def crop_to_object(view: View, scale: float) -> View:
    """Crop `view` to its object plus a margin, and resize it by `scale`. A cropped silhouette stays on the border."""
    left, top, right, bottom = get_object_box(view)
    margin = round(CROP_MARGIN / scale)
    box = left - margin, top - margin, right + margin, bottom + margin
    if is_cropped(view):
        box = max(box[0], 0), max(box[1], 0), min(box[2], view.camera.width), min(box[3], view.camera.height)
    return crop_view(view, box, scale)


def downscale_view(view: View, object_size: int) -> View:
    """Crop `view` to its object, and shrink it until that spans at most `object_size` pixels."""
    left, top, right, bottom = get_object_box(view)
    return crop_to_object(view, min(object_size / max(right - left, bottom - top), 1))


def resample_views(views: Sequence[View], surface: Mesh, pixel_size: float) -> list[View]:
    """Crop `views` so that a pixel is about `pixel_size` world units wide at `surface`. No view is enlarged."""
    scales = [
        float(compute_norm(view.camera.position - surface.center)) / view.camera.focal[0] / pixel_size for view in views
    ]
    return [crop_to_object(view, min(scale, 1)) for view, scale in zip(views, scales, strict=True)]


def select_six_views(views: Sequence[View]) -> list[View]:
    """Return the paper's 6 of 21 views; for another count, those at the same relative positions."""
    return [views[index] for index in sorted({index * len(views) // 21 for index in PAPER_VIEW_INDICES})]


def aim_view(view: View, center: Floats, fov: float) -> View:
    """Warp `view` to a square, level camera at the same position that looks at `center`, with `fov` in degrees."""
    (x, y, z), camera = view.camera.position - center, view.camera
    elevation, azimuth = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(x, -y)])
    aimed = Camera.from_fov(look_at(center, float(compute_norm(camera.position - center)), elevation, azimuth), fov)
    # A pure rotation of the camera maps its pixels by a homography.
    (fx, fy), (cx, cy) = camera.focal, camera.principal
    corner, across, down = aimed.compute_rays(np.array([[0.0, 0], [1, 0], [0, 1]]))
    intrinsics = np.array([[fx, 0, -cx], [0, -fy, -cy], [0, 0, -1]])
    homography = intrinsics @ camera.pose[:3, :3].T @ np.column_stack([across - corner, down - corner, corner])
    warped = Image.fromarray(view.image).transform(
        (aimed.width, aimed.height),
        Image.Transform.PERSPECTIVE,
        (homography.ravel()[:8] / homography[2, 2]).tolist(),
        Image.Resampling.BICUBIC,
    )
    return View(aimed, np.asarray(warped))


def find_neighbor_views(views: Sequence[View], center: Floats, count: int) -> list[Ints]:
    """Return, for each view, the indices of up to `count` views nearest to it in angle about the world `center`.

    Neighbors are at least MIN_NEIGHBOR_ANGLE from the view and from each other, and within MAX_NEIGHBOR_ANGLE.
    """
    directions = normalize_vectors(np.array([view.camera.position for view in views]) - center)
    angles = np.degrees(np.arccos(np.clip(directions @ directions.T, -1, 1)))
    neighbors = []
    for index, row in enumerate(angles):
        selected = [index]
        for other in np.argsort(row, kind="stable"):
            is_distinct = angles[other, selected].min() >= MIN_NEIGHBOR_ANGLE
            if len(selected) <= count and is_distinct and row[other] < MAX_NEIGHBOR_ANGLE:
                selected.append(int(other))
        neighbors.append(np.array(selected[1:], int))
    return neighbors
