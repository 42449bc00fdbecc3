"""Depth layers behind an image's silhouette, turned into a closed mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from actr.core.arrays import Floats, Pixels
from actr.core.mesh import Mesh
from actr.imaging.masks import compute_silhouette_sdf, find_nearest_pixels
from actr.meshing.surface import extract_isosurface, smooth_mesh

RIM_RADIUS = 0.05
"""Of the fillet along the silhouette, in half widths of the image."""
MIN_WALL_THICKNESS = 0.035
"""Between a gap and the front or back surface, in the same unit."""
TRUNCATION_VOXELS = 3
SMOOTHING_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class DepthLayers:
    """(size, size) maps over a square image. Depths are in its half widths, measured from the object's mean depth."""

    alpha: Pixels
    front: Floats
    back: Floats
    gap_start: Floats
    gap_end: Floats
    """The empty interval along each ray, as fractions from front to back."""
    gap_logit: Floats
    """Positive where the ray has that interval."""
    tangent: float
    """tan(fov / 2) of the image."""


def _intersect_with_fillet(first_sdf: Floats, second_sdf: Floats, radius: Floats) -> Floats:
    """Return the SDF of the intersection of two solids, with its edge rounded by `radius`."""
    first, second = first_sdf + radius, second_sdf + radius
    return np.hypot(np.maximum(first, 0), np.maximum(second, 0)) + np.minimum(np.maximum(first, second), 0) - radius


def _compute_layered_sdf(layers: DepthLayers, voxel_size: float) -> tuple[Floats, float]:
    """Return a truncated (row, column, depth) SDF of `layers`, negative inside, and the depth of its first voxel."""
    silhouette_sdf = (ndimage.gaussian_filter(compute_silhouette_sdf(layers.alpha), 0.7) - 0.1) * voxel_size
    # The head has no labels outside the silhouette, so the nearest values inside are extended.
    nearest = find_nearest_pixels(layers.alpha > 127)
    front, back = (ndimage.gaussian_filter(depths[nearest], 1.2) for depths in (layers.front, layers.back))
    truncation = TRUNCATION_VOXELS * voxel_size
    is_active = silhouette_sdf < truncation

    def select_rays(values: Floats) -> Floats:
        return values[is_active][:, None].astype(np.float32)

    center = select_rays((front + back) / 2)
    slope = select_rays(np.hypot(*np.gradient((front + back) / 2, voxel_size)))
    # Neighboring rays' intervals must overlap, or steep thin parts would be disconnected.
    half_thickness = np.maximum(select_rays(back - front) / 2, voxel_size * (1.2 + 0.8 * slope))
    near, far = center - half_thickness, center + half_thickness
    slope_cosine = 1 / np.sqrt(1 + np.minimum(slope, 3) ** 2)
    depths = np.arange(near.min() - 2 * voxel_size, far.max() + 2 * voxel_size, voxel_size, np.float32)
    slab_sdf = (np.abs(depths - center) - half_thickness) * slope_cosine
    radius = np.minimum(half_thickness * slope_cosine, RIM_RADIUS)
    solid_sdf = _intersect_with_fillet(slab_sdf, select_rays(silhouette_sdf), radius)

    wall = MIN_WALL_THICKNESS / slope_cosine
    gap_start = near + np.maximum(select_rays(layers.gap_start) * (far - near), wall)
    gap_end = far - np.maximum((1 - select_rays(layers.gap_end)) * (far - near), wall)
    gap_sdf = np.maximum(np.maximum(gap_start - depths, depths - gap_end), -0.1 * select_rays(layers.gap_logit))

    sdf = np.full((*is_active.shape, len(depths)), truncation, np.float32)
    sdf[is_active] = np.clip(np.maximum(solid_sdf, -gap_sdf), -truncation, truncation)
    return ndimage.gaussian_filter(sdf, (0, 0, 0.7)), float(depths[0])


def extract_layered_mesh(layers: DepthLayers) -> Mesh:
    """Mesh `layers` in the camera's frame, in half widths of the image at the object's mean depth."""
    voxel_size = 2 / len(layers.alpha)
    sdf, first_depth = _compute_layered_sdf(layers, voxel_size)
    surface = smooth_mesh(extract_isosurface(sdf), SMOOTHING_ITERATIONS)
    row, column, depth_index = surface.vertices.T
    scale = 1 + layers.tangent * (first_depth + depth_index * voxel_size)
    x, y = (column + 0.5) * voxel_size - 1, 1 - (row + 0.5) * voxel_size
    # (row, column, depth) is left-handed in the camera's frame, so the faces are reversed.
    return Mesh(np.column_stack([x * scale, y * scale, -scale / layers.tangent]), surface.faces[:, ::-1])
