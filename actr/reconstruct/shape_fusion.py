"""A surface from a few views: the mean of their single-view shapes, constrained by all their silhouettes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from actr.core.arrays import Floats
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views
from actr.core.mesh import Mesh
from actr.core.progress import Progress, track_progress
from actr.imaging.masks import compute_silhouette_sdf
from actr.imaging.view_selection import downscale_view, is_cropped, resample_views
from actr.meshing.volume import TRUNCATION, SdfVolume
from actr.reconstruct.view_shapes import ViewShape, align_shapes
from actr.reconstruct.visual_hull import InconsistentCamerasError, VisualHull, estimate_bounding_sphere

MAX_VIEW_COUNT = 6
"""With more views, stereo has neighbors close enough to match."""
RESOLUTION = 112
"""Voxels along the longest side."""
SHAPE_TRUNCATION = 11.0
HULL_MARGIN = 1.2
MIN_HALF_THICKNESS = 1.2
"""In voxels: the largest distance from a shape that counts, the slack of the hull, and the radius of a thin part."""
OCCLUDED_WEIGHT = 0.5
"""Of a shape's vote behind the surface that its view shows, relative to its vote on that surface."""
MAX_CROSSING_COUNT = 24


def can_fuse_shapes(views: Views) -> bool:
    """Return whether `views` are too few for stereo, and each shows the whole object."""
    return 2 <= len(views.items) <= MAX_VIEW_COUNT and not any(map(is_cropped, views.items))


def _voxelize_mesh(mesh: Mesh, grid: SdfVolume) -> Floats:
    """Return (x, y, z) signed distances in voxels from the closed `mesh`, on the voxels of `grid`."""
    ray_caster, (x_count, y_count, z_count) = RayCaster(mesh), grid.sdf.shape
    columns = np.arange(x_count * y_count)
    origins = grid.compute_points(columns * z_count).astype(np.float64)
    origins[:, 2] = min(mesh.bounds[0, 2], grid.origin[2]) - grid.voxel_size
    crossings = np.zeros((len(columns), z_count + 1), np.int8)
    for _ in range(MAX_CROSSING_COUNT):
        hits = ray_caster.cast_rays(origins, np.broadcast_to([0.0, 0, 1], origins.shape))
        origins, columns = origins[hits.hit], columns[hits.hit]
        if not len(columns):
            break
        origins[:, 2] += hits.distances + 0.01 * grid.voxel_size
        levels = np.ceil((origins[:, 2] - grid.origin[2]) / grid.voxel_size).clip(0, z_count).astype(int)
        crossings[columns, levels] += np.where(mesh.normals[hits.faces, 2] < 0, 1, -1).astype(np.int8)
    is_inside = (crossings.cumsum(axis=1, dtype=np.int8)[:, :-1] > 0).reshape(grid.sdf.shape)
    if not is_inside.any():
        return np.full(grid.sdf.shape, SHAPE_TRUNCATION, np.float32)
    distances = ndimage.distance_transform_edt(~is_inside) - ndimage.distance_transform_edt(is_inside)
    return (distances - 0.5 * np.sign(distances)).clip(-SHAPE_TRUNCATION, SHAPE_TRUNCATION).astype(np.float32)


def _compute_vote_weights(mesh: Mesh, view: View, points: Floats, voxel_size: float) -> Floats:
    """Return a weight for each of (n, 3) `points`: 1 in front of `mesh` in `view`, and less behind it."""
    hits = RayCaster(mesh).cast_camera_rays(view.camera)
    pixels, depths = view.camera.project_points(points)
    visible_depths = hits.scatter_values(hits.distances, 1e30)
    surface_depths = ndimage.map_coordinates(visible_depths, pixels.T[::-1] - 0.5, order=0, mode="nearest")
    return np.clip(1 - (depths - surface_depths) / (2 * SHAPE_TRUNCATION * voxel_size), OCCLUDED_WEIGHT, 1)


def _compute_deficits(distances: Floats, view: View, points: Floats, voxel_size: float) -> Floats:
    """Return by how much the signed `distances` at (n, 3) `points` must fall to fill the silhouette of `view`."""
    camera = view.camera
    pixels, depths = camera.project_points(points)
    cells = np.floor(pixels[:, ::-1]).astype(int).clip(0, [camera.height - 1, camera.width - 1])
    ray_minima = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(ray_minima, tuple(cells.T), distances)
    pixel_voxels = float(np.median(depths)) / camera.focal[0] / voxel_size
    targets = np.maximum(compute_silhouette_sdf(view.image[..., 3]) * pixel_voxels, -MIN_HALF_THICKNESS)
    deficits = np.where((targets < 0) & np.isfinite(ray_minima), np.maximum(ray_minima - targets, 0), 0)
    # Where the ray nearly touches the surface, a sharp correction would only leave a ridge along the silhouette.
    sharp = ndimage.gaussian_filter(ndimage.maximum_filter(deficits * (deficits > MIN_HALF_THICKNESS + 0.5), 2), 0.8)
    smooth = np.maximum(sharp, ndimage.gaussian_filter(ndimage.grey_dilation(deficits.clip(max=2), 5), 3))
    return ndimage.map_coordinates(smooth, pixels.T[::-1] - 0.5, order=1)


def fuse_shapes(views: Views, shapes: Sequence[ViewShape], progress: Progress) -> Mesh:
    """Return a closed surface in the world frame of uncropped `views`, given the shape predicted from each."""
    progress("Fusing the shapes", 0)
    center = estimate_bounding_sphere(views.items)[0]
    meshes = align_shapes(shapes, views.items, center)
    bounds = np.array([np.min([m.bounds[0] for m in meshes], axis=0), np.max([m.bounds[1] for m in meshes], axis=0)])
    voxel_size = float(np.ptp(bounds, axis=0).max()) / RESOLUTION
    grid_shape = np.ceil(np.ptp(bounds, axis=0) / voxel_size).astype(int) + 2 * TRUNCATION
    grid = SdfVolume(bounds[0] - TRUNCATION * voxel_size, voxel_size, np.full(grid_shape, TRUNCATION, np.float32))

    points = grid.compute_points(np.arange(grid.sdf.size))
    hull = VisualHull([downscale_view(view, 3 * RESOLUTION) for view in views.items])
    hull_distances = hull.compute_distances(points, TRUNCATION * voxel_size) / voxel_size - HULL_MARGIN
    if views.floor_height is not None:
        hull_distances = np.maximum(hull_distances, (views.floor_height - points[:, 2]) / voxel_size)
    indices = np.flatnonzero(hull_distances < 2)
    if not (hull_distances < 0).any():
        raise InconsistentCamerasError("The views' silhouettes have nothing in common.")
    points, hull_distances = points[indices], hull_distances[indices]
    # Pixels a little larger than voxels leave no pixel without a voxel on its ray.
    small_views = resample_views(views.items, meshes[0], 1.1 * voxel_size)

    sums, weight_sums = np.zeros((2, len(indices)), np.float32)
    for mesh, view in track_progress(list(zip(meshes, small_views, strict=True)), "Fusing the shapes", progress):
        weights = _compute_vote_weights(mesh, view, points, voxel_size)
        sums += weights * ndimage.gaussian_filter(_voxelize_mesh(mesh, grid), 1).reshape(-1)[indices]
        weight_sums += weights
    distances = sums / weight_sums
    # The mean loses thin parts on which the shapes disagree. Each comes back where its ray passes nearest to them.
    for view in small_views:
        penalized = np.where(hull_distances < 0, distances, np.inf)
        distances -= _compute_deficits(penalized, view, points, voxel_size)
    grid.sdf.reshape(-1)[indices] = np.maximum(distances, hull_distances).clip(-TRUNCATION, TRUNCATION)
    return replace(grid, sdf=ndimage.gaussian_filter(grid.sdf, 0.6)).extract_surface(10)
