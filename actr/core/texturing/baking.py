"""Baking posed views, and painted changes to a view, onto an existing mesh."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from actr.core.arrays import Floats, Pixels
from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.core.mesh import Mesh
from actr.core.progress import Progress, discard_progress
from actr.core.texturing.image_filters import extend_image, sample_bilinear
from actr.core.texturing.projection import FULL_COSINE, ProjectedColors, ViewProjector, compute_opacities
from actr.core.texturing.textured_mesh import ColorSource

CHECK_SIZE, CHECK_SAMPLE_COUNT = 128, 2000
MIN_IOU = 0.7
"""Of a view's mask and the mesh's silhouette."""
MAX_COLOR_RATIO, COLOR_NOISE = 0.75, 0.07
"""Views disagree if a point's color varies between them by more than the noise, and nearly as much as across points."""
CHANGE_THRESHOLD = 2
"""A pixel counts as painted if a channel differs by more than this, of 255."""


def measure_view_fit(mesh: Mesh, view: View) -> float | None:
    """Return the IoU of the mask of `view` and the silhouette of `mesh`. For an opaque view: 0 for a miss, or None."""
    scale = CHECK_SIZE / max(view.camera.width, view.camera.height)
    camera = view.camera.with_size(*(max(round(side * scale), 1) for side in (view.camera.width, view.camera.height)))
    silhouette = RayCaster(mesh).cast_camera_rays(camera).hit
    if view.image[..., 3].min() == 255:
        return None if silhouette.any() else 0.0
    pixels = camera.get_pixel_centers().reshape(-1, 2) / scale
    mask = sample_bilinear(view.image, pixels)[:, 3].reshape(silhouette.shape) > 127
    return float((mask & silhouette).sum() / max((mask | silhouette).sum(), 1))


def _check_colors(projector: ViewProjector) -> None:
    mesh = projector.ray_caster.mesh
    faces, barycentrics = mesh.sample_surface(CHECK_SAMPLE_COUNT)
    colors, cosines = projector.sample_views(mesh.compute_points(faces, barycentrics), mesh.normals[faces], FULL_COSINE)
    shared = np.flatnonzero(np.count_nonzero(cosines, axis=0) >= 2)
    if len(shared) < CHECK_SAMPLE_COUNT // 20:
        return
    second, best = colors[np.argsort(cosines[:, shared], axis=0)[-2:], shared]
    error, chance_error = (
        float(np.abs(best - other).mean()) for other in (second, np.random.default_rng(0).permutation(second))
    )
    if error > max(COLOR_NOISE, MAX_COLOR_RATIO * chance_error):
        raise ActrError(
            f"The views disagree on the mesh's colors (mean difference {error:.2f}; unrelated points differ by "
            f"{chance_error:.2f}). Check that each image belongs to its camera."
        )


def create_view_source(
    mesh: Mesh, views: Sequence[View], progress: Progress = discard_progress
) -> tuple[ColorSource, tuple[str, ...]]:
    """Return the colors that `views` give to `mesh`, and warnings about the views that were left out.

    Raises `ActrError` if most views do not fit the mesh, or if they contradict one another.
    """
    ious = [measure_view_fit(mesh, view) for view in views]
    misfits = {index: iou for index, iou in enumerate(ious) if iou is not None and iou < MIN_IOU}
    if 2 * len(misfits) > len(views) or not views:
        raise ActrError(
            f"{len(misfits)} of {len(views)} views miss the mesh or do not fit its silhouette (best IoU "
            f"{max(misfits.values(), default=0):.2f}, expected at least {MIN_IOU}). Check the cameras and the up axis."
        )
    projector = ViewProjector(mesh, [view for index, view in enumerate(views) if index not in misfits])
    _check_colors(projector)
    return partial(projector.project_colors, progress=progress), tuple(
        f"{views[index].source_file or f'View {index}'} does not fit the mesh (IoU {iou:.2f}), and was left out."
        for index, iou in misfits.items()
    )


def create_edit_source(mesh: Mesh, camera: Camera, original: Pixels, edited: Pixels) -> ColorSource:
    """Return the colors of the pixels in which the RGBA image `edited` differs from `original`, a render of `mesh`."""
    if edited.shape != original.shape:
        raise ActrError(
            f"The painted image is {edited.shape[1]}×{edited.shape[0]} pixels, expected "
            f"{original.shape[1]}×{original.shape[0]} like the view."
        )
    differences = np.abs(edited[..., :3].astype(np.int16) - original[..., :3]).max(axis=2)
    is_changed = (differences > CHANGE_THRESHOLD) & (original[..., 3] > 127) & (edited[..., 3] > 0)
    if not is_changed.any():
        raise ActrError("Nothing on the mesh was painted since the view was made or last baked.")
    # Extending past the silhouette keeps the background out of the bilinear samples.
    layer = extend_image(np.dstack([edited[..., :3], edited[..., 3] * is_changed]), original[..., 3] > 127, 2)

    def project_edit(points: Floats, normals: Floats) -> ProjectedColors:
        samples = sample_bilinear(layer, camera.project_points(points)[0]) / 255
        painted, opacities = np.flatnonzero(samples[:, 3]), np.zeros(len(points), np.float32)
        if len(painted):
            cosines = RayCaster(mesh).create_probe(points[painted], normals[painted]).compute_cosines(camera)
            opacities[painted] = samples[painted, 3] * compute_opacities(cosines)
        return ProjectedColors(samples[:, :3], opacities)

    return project_edit
