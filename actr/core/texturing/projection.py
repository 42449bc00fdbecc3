"""Projecting posed views onto surface points, with occlusion, exposure compensation and blending."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, Ints, Pixels, compute_dot, compute_norm
from actr.core.geometry.ray_casting import RayCaster, VisibilityProbe
from actr.core.geometry.views import View
from actr.core.mesh import Mesh
from actr.core.progress import Progress, discard_progress
from actr.core.runtime.threads import THREAD_COUNT, map_in_threads
from actr.core.texturing.image_filters import dilate_mask, erode_mask, extend_image, sample_bilinear, sharpen_image

MIN_COSINE, FULL_COSINE = 0.12, 0.35
"""A view's opacity rises from 0 to 1 between these cosines of its angle to the normal."""
NEAR_BEST_RATIO = 0.8
"""Views are blended if their cosine is at least this fraction of the best one."""
SHARPENING = 0.6
"""Compensates the blur of resampling and blending several views."""
EXPOSURE_SAMPLE_COUNT, MIN_SHARED_SAMPLES = 3000, 12
BATCH_SIZE = 40_000


@dataclass(frozen=True, eq=False)
class ProjectedColors:
    colors: Floats
    """(n, 3) sRGB in [0, 1]."""
    opacities: Floats
    """(n): 1 where a view shows the point well, 0 where none shows it."""


def remove_fringe(image: Pixels) -> Pixels:
    """Return the RGBA `image` with its rim, where the background mixes in, replaced by colors from further inside.

    The alpha of the result is binary and a few pixels wider, since a mesh seldom fits a silhouette exactly.
    """
    side, alpha = max(image.shape[:2]), image[..., 3]
    interior = erode_mask(alpha > 230, 1 + side // 1000)
    reach = 4 + side // 500
    # Thin parts are all rim, and keep their own colors.
    interior |= (alpha > 127) & ~dilate_mask(interior, reach)
    extended = extend_image(image, interior, reach + 3)
    extended[..., 3] = 255 * dilate_mask(interior, reach + 1)
    return extended


def estimate_gains(colors: Floats, is_valid: Floats) -> Floats:
    """Return the (view_count, 3) factors that equalize exposure and white balance, with a median of 1.

    colors: (view_count, n, 3) colors of the same n points. is_valid: (view_count, n), nonzero where a view shows one.
    """
    view_count, log_colors = len(colors), np.log(np.maximum(colors, 0.02))
    is_usable = (is_valid > 0) & (colors.max(axis=2) < 0.98) & (colors.max(axis=2) > 0.08)
    laplacian, differences = 1e-2 * np.eye(view_count), np.zeros((view_count, 3))
    for pair in itertools.combinations(range(view_count), 2):
        shared = np.flatnonzero(is_usable[pair[0]] & is_usable[pair[1]])
        if len(shared) >= MIN_SHARED_SAMPLES:
            difference = np.median(log_colors[pair[1], shared] - log_colors[pair[0], shared], axis=0)
            laplacian[np.ix_(pair, pair)] += len(shared) * np.array([[1, -1], [-1, 1]])
            differences[list(pair)] += len(shared) * np.array([difference, -difference])
    log_gains = np.linalg.solve(laplacian, differences)
    return np.exp(log_gains - np.median(log_gains, axis=0)).astype(np.float32)


class ViewProjector:
    """Colors of a mesh's surface from RGBA `views`. Transparent pixels supply no color."""

    def __init__(self, mesh: Mesh, views: Sequence[View]) -> None:
        self.ray_caster, self.cameras = RayCaster(mesh), [view.camera for view in views]
        self.images = map_in_threads(self._prepare_image, views)
        self.gains = np.ones((len(views), 3), np.float32)
        if len(views) > 1:
            faces, barycentrics = mesh.sample_surface(EXPOSURE_SAMPLE_COUNT)
            samples = self.sample_views(mesh.compute_points(faces, barycentrics), mesh.normals[faces], FULL_COSINE)
            self.gains = estimate_gains(*samples)

    def _prepare_image(self, view: View) -> Pixels:
        image = view.image
        if image[..., 3].min() == 255:
            # Without a mask, the mesh's own silhouette separates the prop from the background.
            image = image.copy()
            image[..., 3] = 255 * self.ray_caster.cast_camera_rays(view.camera).hit
        image = remove_fringe(image)
        return sharpen_image(image, SHARPENING) if len(self.cameras) > 1 else image

    def _sample_view(
        self, index: int, probe: VisibilityProbe, points: Floats, min_cosines: Floats | float
    ) -> tuple[Ints, Floats, Floats]:
        """Return the indices, colors and cosines of the `points` that view `index` shows above `min_cosines`."""
        cosines = probe.compute_cosines(self.cameras[index], min_cosines)
        visible = np.flatnonzero(cosines)
        pixels = self.cameras[index].project_points(points.take(visible, axis=0))[0]
        samples = sample_bilinear(self.images[index], pixels)
        opaque = np.flatnonzero(samples[:, 3] > 127)
        colors = samples.take(opaque, axis=0)[:, :3] * (self.gains[index] / 255)
        return visible[opaque], colors, cosines[visible[opaque]]

    def sample_views(self, points: Floats, normals: Floats, min_cosine: float) -> tuple[Floats, Floats]:
        """Return each view's (view_count, n, 3) colors and (view_count, n) cosines, which are 0 where it is blind."""
        probe, shape = self.ray_caster.create_probe(points, normals), (len(self.cameras), len(points))
        colors, cosines = np.zeros((*shape, 3), np.float32), np.zeros(shape, np.float32)
        for index in range(len(self.cameras)):
            visible, visible_colors, visible_cosines = self._sample_view(index, probe, points, min_cosine)
            colors[index, visible], cosines[index, visible] = visible_colors, visible_cosines
        return colors, cosines

    def _project_batch(self, points: Floats, normals: Floats) -> Floats:
        """Return (n, 4) blended colors and best cosines. Rays go to the best views first, and to others if blocked."""
        probe = self.ray_caster.create_probe(points, normals)
        rays = (camera.position.astype(points.dtype) - points for camera in self.cameras)
        signed_cosines = np.stack([compute_dot(ray, normals) / np.maximum(compute_norm(ray), 1e-20) for ray in rays])
        sums, best_cosines = np.zeros((len(points), 4), np.float32), np.zeros(len(points), np.float32)
        near_best = np.maximum(NEAR_BEST_RATIO * signed_cosines.max(axis=0), MIN_COSINE)
        # The last pass is for the back faces of open or inside-out meshes.
        for side, lower_bounds in ((1, near_best), (1, MIN_COSINE), (-1, MIN_COSINE)):
            is_pending, thresholds = best_cosines == 0, np.broadcast_to(lower_bounds, len(points))
            for index, view_cosines in enumerate(signed_cosines):
                selected = np.flatnonzero(is_pending & (side * view_cosines > thresholds))
                if not len(selected):
                    continue
                visible, colors, cosines = self._sample_view(
                    index, probe.select_points(selected), points.take(selected, axis=0), 0.0
                )
                visible = selected[visible]
                weights = ((cosines - thresholds[visible]) ** 2 * cosines**2 + 1e-12)[:, None]
                sums[visible] = sums.take(visible, axis=0) + np.hstack([weights * colors, weights])
                best_cosines[visible] = np.maximum(best_cosines[visible], cosines)
        return np.column_stack([sums[:, :3] / np.maximum(sums[:, 3:], 1e-20), best_cosines])

    def project_colors(self, points: Floats, normals: Floats, progress: Progress = discard_progress) -> ProjectedColors:
        """Blend the views that face each of the (n, 3) world `points` most directly."""
        batches = [slice(start, start + BATCH_SIZE) for start in range(0, len(points), BATCH_SIZE)]
        results = [np.zeros((0, 4), np.float32)]
        for start in range(0, len(batches), THREAD_COUNT):
            progress("Baking the texture", start / len(batches))
            group = batches[start : start + THREAD_COUNT]
            results += map_in_threads(lambda batch: self._project_batch(points[batch], normals[batch]), group)
        result = np.concatenate(results)
        return ProjectedColors(np.clip(result[:, :3], 0, 1), compute_opacities(result[:, 3]))


def compute_opacities(cosines: Floats) -> Floats:
    """Return the opacity of a view at points that it sees at `cosines`; it fades out where its pixels stretch."""
    return np.clip((cosines - MIN_COSINE) / (FULL_COSINE - MIN_COSINE), 0, 1)
