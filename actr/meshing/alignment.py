"""Alignment of a mesh that was generated without cameras to the world frame of posed views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from actr.core.arrays import Floats, compute_norm
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.core.mesh import Mesh
from actr.core.progress import Progress, track_progress
from actr.imaging.view_selection import crop_to_object

COMPARISON_SIZE = 64
"""The size of the object in pixels while rotations are compared."""


def _get_silhouette_box(view: View) -> tuple[int, ...]:
    return Image.fromarray(view.image[..., 3] > 127).getbbox() or (0, 0, view.camera.width, view.camera.height)


def _fit_scale_and_translation(points: Floats, views: Sequence[View], center: Floats) -> tuple[float, Floats]:
    """Return the scale and translation that make centered, unit-size (n, 3) `points` fill each silhouette box."""
    boxes = np.array([_get_silhouette_box(view) for view in views])
    reference_camera = views[0].camera
    size = (
        np.ptp(boxes[0].reshape(2, 2), axis=0).max()
        * float(compute_norm(reference_camera.position - center))
        / reference_camera.focal[0]
    )

    def compute_residuals(parameters: Floats) -> Floats:
        world = center + size * (points * parameters[0] + parameters[1:])
        pixels = np.array([view.camera.project_points(world)[0].T for view in views])
        # One view cannot tell size from distance, so a weak prior keeps the shape near `center`.
        return np.append(np.hstack([pixels.min(axis=2), pixels.max(axis=2)]) - boxes, 5 * parameters[1:])

    solution = least_squares(compute_residuals, [1, 0, 0, 0], max_nfev=20).x
    return float(size * solution[0]), center + size * solution[1:]


def _sample_unit_points(mesh: Mesh, max_count: int) -> Floats:
    return (mesh.vertices[:: len(mesh.vertices) // max_count + 1] - mesh.center) / mesh.size


def fit_to_silhouettes(mesh: Mesh, rotation: Floats, views: Sequence[View], center: Floats) -> Mesh:
    """Apply the (3, 3) `rotation` to `mesh`, then scale and translate it near `center` to fill the silhouettes."""
    scale, translation = _fit_scale_and_translation(_sample_unit_points(mesh, 50_000) @ rotation.T, views, center)
    return replace(mesh, vertices=(mesh.vertices - mesh.center) / mesh.size @ rotation.T * scale + translation)


def align_to_views(mesh: Mesh, views: Sequence[View], center: Floats, progress: Progress) -> Mesh:
    """Rotate the upright `mesh` about Z to best match the silhouettes of `views`, and their colors if it has any."""
    cropped_views = [
        crop_to_object(view, COMPARISON_SIZE / np.ptp(np.reshape(_get_silhouette_box(view), (2, 2)), axis=0).max())
        for view in views
    ]
    ray_caster, points = RayCaster(mesh), _sample_unit_points(mesh, 2000)

    def build_yaw(degrees: float) -> Floats:
        return Rotation.from_euler("z", degrees, degrees=True).as_matrix()

    def compute_mismatch(degrees: float) -> float:
        scale, translation = _fit_scale_and_translation(points @ build_yaw(degrees).T, cropped_views, center)
        total = 0.0
        for view in cropped_views:
            origin = (view.camera.position - translation) @ build_yaw(degrees) * mesh.size / scale + mesh.center
            hits = ray_caster.cast_rays(
                origin, view.camera.compute_rays(view.camera.get_pixel_centers()) @ build_yaw(degrees)
            )
            errors = (hits.hit != (view.image[..., 3] > 127)).astype(float)
            if mesh.vertex_colors is not None:
                color_errors = np.abs(
                    mesh.sample_colors(hits.faces, hits.barycentrics) / 255 - view.image[hits.hit, :3] / 255
                )
                errors = np.maximum(errors, hits.scatter_values(color_errors.mean(axis=1)))
            total += errors.mean()
        return total

    coarse_degrees = min(track_progress(range(0, 360, 6), "Aligning the shape", progress), key=compute_mismatch)
    return fit_to_silhouettes(
        mesh, build_yaw(min(coarse_degrees + np.arange(-4, 5), key=compute_mismatch)), views, center
    )
