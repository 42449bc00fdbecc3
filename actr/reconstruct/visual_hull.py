"""The visual hull: the intersection of the silhouette cones of all views."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from actr.core.arrays import Floats, Ints, compute_dot, compute_norm, normalize_vectors
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.mesh import Mesh
from actr.core.progress import Progress, discard_progress, track_progress
from actr.core.runtime.threads import map_in_threads
from actr.imaging.masks import compute_silhouette_sdf
from actr.imaging.view_selection import is_cropped
from actr.meshing.volume import TRUNCATION, SdfVolume

RESOLUTION = 160
"""Approximate voxel count along the longest side."""
MIN_VOXEL_PIXELS = 0.6
"""Voxels smaller than this many image pixels would only resolve noise."""
CONTOUR_RAY_COUNT = 120
NOISE_FLOOR = 0.001
"""Silhouettes that disagree by less than this fraction of the bounding radius count as exact."""
MIN_DIRECTION_SPREAD = 0.02
"""Lower bound on the mean squared sine between the viewing directions and any one axis."""


class InconsistentCamerasError(ActrError):
    """No object lies inside the silhouette cones of these cameras."""


def intersect_rays(origins: Floats, directions: Floats) -> Floats | None:
    """Return the (3,) point nearest to (n, 3) lines with unit `directions`, or None if they are nearly parallel."""
    projectors = np.eye(3) - directions[:, :, None] * directions[:, None]
    if len(origins) < 2 or np.linalg.eigvalsh(projectors.mean(axis=0))[0] < MIN_DIRECTION_SPREAD:
        return None
    return np.linalg.solve(projectors.sum(axis=0), np.einsum("nij,nj->i", projectors, origins))


def _sample_silhouette_rays(view: View) -> Floats:
    """Return (n, 3) unit world rays through a regular subset of the silhouette's pixels."""
    rows, columns = np.nonzero(view.image[..., 3] > 127)
    stride = len(rows) // 5000 + 1
    return normalize_vectors(view.camera.compute_rays(np.column_stack([columns[::stride], rows[::stride]]) + 0.5))


def estimate_bounding_sphere(views: Sequence[View]) -> tuple[Floats, float]:
    """Return the (3,) center and the radius of a sphere that contains the object, in world units."""
    cones = [_sample_silhouette_rays(view) for view in views]
    axes = normalize_vectors(np.array([cone.mean(axis=0) for cone in cones]))
    positions = np.array([view.camera.position for view in views])
    # The centroid of a cropped silhouette is not the object's.
    is_whole = ~np.array([is_cropped(view) for view in views])
    center = intersect_rays(positions[is_whole], axes[is_whole])
    if center is None:
        center = intersect_rays(positions, axes)
    if center is None and len(views) == 2 and axes[0] @ axes[1] < 0:
        # From opposite sides the silhouettes have one size, which fixes the position between the cameras.
        spreads = [compute_norm(cone - axis).max() for cone, axis in zip(cones, axes, strict=True)]
        center = np.average(positions, axis=0, weights=spreads)
    if center is None:
        raise ActrError("The views all look from nearly one direction. A mesh needs views from around the object.")
    facing_away = np.flatnonzero(compute_dot(center - positions, axes) <= 0)
    if len(facing_away):
        raise InconsistentCamerasError(
            f"Camera {facing_away[0]} faces away from the object. Cameras must look down their own -Z, with +Y up."
        )
    radii = [
        compute_norm(np.cross(center - position, cone)).max() for position, cone in zip(positions, cones, strict=True)
    ]
    return center, 1.3 * float(max(radii))


class VisualHull:
    """The hull of masked `views`, cut off below the world height `floor_height` if that is given."""

    def __init__(self, views: Sequence[View], floor_height: float | None = None) -> None:
        self._views, self._floor_height = views, floor_height
        self._silhouette_sdfs = map_in_threads(compute_silhouette_sdf, [view.image[..., 3] for view in views])
        self._is_cropped = [is_cropped(view) for view in views]
        self._center, self._radius = estimate_bounding_sphere(views)
        # Golden-ratio order: far-apart views come first, and they reject the most points.
        self._view_order = np.argsort(np.arange(len(views)) * 0.382 % 1)
        self._pixel_size = float(
            np.mean([compute_norm(view.camera.position - self._center) / view.camera.focal[0] for view in views])
        )

    @cached_property
    def noise(self) -> float:
        """RMS distance by which contour rays miss the hull, in world units; 0 for views of one rigid object."""
        distances = np.concatenate(map_in_threads(self._measure_contour_distances, range(len(self._views))))
        noise = float(np.sqrt((distances**2).sum() / max(len(distances), 1)))
        return 0.0 if noise < max(NOISE_FLOOR * self._radius, 0.25 * self._pixel_size) else noise

    def compute_distances(self, points: Floats, truncation: float, outlier_count: int = 0) -> Floats:
        """Return (n,) signed distances of (n, 3) world `points` from the hull, clipped to ±`truncation`.

        At each point the `outlier_count` views that place it farthest outside are ignored.
        """
        largest = np.full((outlier_count + 1, len(points)), -truncation, np.float32)
        active_indices, unobserved_counts = np.arange(len(points)), np.zeros(len(points), np.int16)
        for index in self._view_order:
            camera = self._views[index].camera
            pixels, depths = camera.project_points(points.take(active_indices, axis=0))
            distances = ndimage.map_coordinates(
                self._silhouette_sdfs[index], pixels.T[::-1] - 0.5, order=1, mode="nearest"
            )
            distances *= np.abs(depths) / camera.focal[0]
            if self._is_cropped[index]:
                # A view that crops the object says nothing about points outside its frame.
                is_unobserved = ((pixels < 0) | (pixels > (camera.width, camera.height))).any(axis=1) | (depths <= 0)
                distances[is_unobserved] = -truncation
                unobserved_counts[active_indices] += is_unobserved
            for rank in largest:
                previous = rank[active_indices]
                rank[active_indices], distances = np.maximum(previous, distances), np.minimum(previous, distances)
            active_indices = active_indices[largest[-1, active_indices] < truncation]
        min_view_count = max(len(self._views) // 4, min(len(self._views), 2))
        largest[-1, len(self._views) - unobserved_counts < min_view_count] = truncation
        return np.minimum(largest[-1], truncation)

    def _measure_contour_distances(self, view_index: int) -> Floats:
        """Return the distances by which the rays along one view's silhouette contour miss the hull."""
        camera = self._views[view_index].camera
        contour = np.argwhere(np.abs(self._silhouette_sdfs[view_index] + 1) <= 0.6)
        if not len(contour):
            return np.zeros(0)
        rays = normalize_vectors(camera.compute_rays(contour[:: len(contour) // CONTOUR_RAY_COUNT + 1, ::-1] + 0.5))
        best_depths = compute_dot(self._center - camera.position, rays)
        for search_radius, sample_count in ((self._radius, 49), (self._radius / 20, 11), (self._radius / 100, 5)):
            depths = best_depths[:, None] + np.linspace(-search_radius, search_radius, sample_count)
            points = (camera.position + depths[..., None] * rays[:, None]).reshape(-1, 3)
            distances = self.compute_distances(points, 0.3 * self._radius).reshape(depths.shape)
            best_depths = depths[np.arange(len(rays)), distances.argmin(axis=1)]
        return np.maximum(distances.min(axis=1), 0)

    def _carve_box(self, bounds: Floats, resolution: int, outlier_count: int, progress: Progress) -> SdfVolume:
        extents = np.ptp(bounds, axis=0)
        # The voxel count is fixed, so a flat or thin prop gets finer voxels.
        voxel_size = max(
            float(extents.max()) / (1.6 * resolution),
            float(extents.prod() / 0.6) ** (1 / 3) / resolution,
            MIN_VOXEL_PIXELS * self._pixel_size,
        )
        volume = SdfVolume(bounds[0], voxel_size, np.empty(np.ceil(extents / voxel_size).astype(int) + 1, np.float32))

        def carve_voxels(indices: Ints) -> None:
            points = volume.compute_points(indices)
            distances = self.compute_distances(points, TRUNCATION * voxel_size, outlier_count)
            if self._floor_height is not None:
                distances = np.maximum(distances, self._floor_height - points[:, 2])
            volume.sdf.reshape(-1)[indices] = np.minimum(distances / voxel_size, TRUNCATION)

        chunks = np.array_split(np.arange(volume.sdf.size), volume.sdf.size // 400_000 + 1)
        for chunk in track_progress(chunks, "Carving the hull", progress):
            map_in_threads(carve_voxels, np.array_split(chunk, len(chunk) // 50_000 + 1))
        return volume

    def carve_volume(
        self, progress: Progress = discard_progress, cells: int = RESOLUTION, outlier_count: int | None = None
    ) -> SdfVolume:
        """Sample the hull with about `cells` voxels along its longest side.

        By default `outlier_count` is 0 for exact views and up to 2 for noisy ones, so that a frame that lacks a part
        does not cut it off.
        """
        if outlier_count is None:
            outlier_count = min(len(self._views) // 8, 2) if self.noise else 0
        cube = self._center + self._radius * np.array([[-1.0], [1.0]])
        coarse = self._carve_box(cube, min(cells * 2 // 3, 56), outlier_count, discard_progress)
        occupied = coarse.compute_points(np.flatnonzero(coarse.sdf < 0.9))
        if len(occupied):
            bounds = np.array([occupied.min(axis=0) - coarse.voxel_size, occupied.max(axis=0) + coarse.voxel_size])
            volume = self._carve_box(bounds, cells, outlier_count, progress)
            if volume.sdf.min() < 0.5:
                return volume
        raise InconsistentCamerasError(
            "The views' silhouettes have nothing in common. The cameras do not belong to these images."
        )


def reconstruct_surface(views: Views, seed: int, progress: Progress) -> Mesh:
    return VisualHull(views.items, views.floor_height).carve_volume(progress).extract_surface()
