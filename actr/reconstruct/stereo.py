"""The default reconstructor: the visual hull, carved further by fused plane-sweep depth maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from actr.core.arrays import Floats, Ints
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views
from actr.core.mesh import Mesh
from actr.core.progress import Progress, track_progress
from actr.core.runtime.threads import map_in_threads
from actr.imaging.view_selection import find_neighbor_views, resample_views
from actr.meshing.volume import TRUNCATION, SdfVolume
from actr.reconstruct import plane_sweep
from actr.reconstruct.cavities import extend_cavity
from actr.reconstruct.plane_sweep import DepthMap, StereoView
from actr.reconstruct.visual_hull import VisualHull

NEIGHBOR_COUNT = 4
SWEEP_PIXEL_SIZE, SWEEP_STEP, REFINEMENT_PIXEL_SIZE, REFINEMENT_STEP, MIN_THICKNESS = 1.3, 2.0, 0.55, 0.6, 2.2
"""In voxels."""
DEPTH_NOISE_RATIO = 3
"""Of the noise of depths to that of silhouettes."""
MAX_CAVITY_COST_RATIO = 0.9
"""An extended cavity is kept if its matching cost is under this fraction of the cost without it."""
REFINEMENT_COUNT = 2
HULL_WEIGHT, SWEEP_WEIGHT, OCCLUDED_WEIGHT = 0.03, 0.1, 0.006
"""Fusion weights, relative to one perfect match."""


def _sample_depth_map(depth_map: DepthMap, points: Floats) -> tuple[Floats, Floats]:
    """Return how far (..., 3) world `points` lie in front of `depth_map`, and its confidence there."""
    pixels, depths = depth_map.camera.project_points(points)
    height, width = depth_map.depth.shape
    columns, rows = (np.clip(pixels[..., axis], 0, size - 1) for axis, size in enumerate((width, height)))
    indices = rows.astype(np.int32) * width + columns.astype(np.int32)
    is_in_frame = (np.abs(columns - pixels[..., 0]) < 1) & (np.abs(rows - pixels[..., 1]) < 1)
    return depth_map.depth.take(indices) - depths, depth_map.confidence.take(indices) * is_in_frame


def _filter_depth_maps(depth_maps: Sequence[DepthMap], neighbors: Sequence[Ints], tolerance: float) -> list[DepthMap]:
    """Keep the confidence only of depths that the maps of `neighbors` confirm within `tolerance` world units."""

    def filter_depth_map(index: int) -> DepthMap:
        depth_map = depth_maps[index]
        points, votes = depth_map.compute_points(), np.zeros(depth_map.depth.shape, np.float32)
        for neighbor in neighbors[index]:
            distances, confidence = _sample_depth_map(depth_maps[neighbor], points)
            votes += (np.abs(distances) < tolerance) & (confidence > 0)
        return replace(depth_map, confidence=depth_map.confidence * np.clip(votes / 2, 0, 1) ** 2)

    return map_in_threads(filter_depth_map, range(len(depth_maps)))


def _fuse_depth_maps(
    prior: SdfVolume, prior_weight: float, depth_maps: Sequence[DepthMap], voxel_indices: Ints, occluded_weight: float
) -> Floats:
    """Return the (x, y, z) confidence-weighted mean of `prior` and of the signed distances from `depth_maps`.

    The maps vote only at the flat `voxel_indices`. Well behind its surface, a map's weight is `occluded_weight`.
    """
    sums, weights = prior.sdf * np.float32(prior_weight), np.full(prior.sdf.shape, prior_weight, np.float32)

    def fuse_voxels(indices: Ints) -> None:
        points = prior.compute_points(indices)
        chunk_sums, chunk_weights = np.zeros((2, len(indices)), np.float32)
        for depth_map in depth_maps:
            distances, confidence = _sample_depth_map(depth_map, points)
            distances /= prior.voxel_size
            confidence *= np.clip(1 + distances / TRUNCATION, occluded_weight, 1)
            chunk_sums += confidence * np.clip(distances, -TRUNCATION, TRUNCATION)
            chunk_weights += confidence
        sums.reshape(-1)[indices] += chunk_sums
        weights.reshape(-1)[indices] += chunk_weights

    map_in_threads(fuse_voxels, np.array_split(voxel_indices, len(voxel_indices) // 50_000 + 1))
    return ndimage.gaussian_filter(sums / weights, 0.6)


def _restore_sheets(sdf: Floats, hull: SdfVolume, depth_maps: Sequence[DepthMap]) -> Floats:
    """Return `sdf` with the thin sheets that fusion lost, at MIN_THICKNESS.

    The maps of a sheet's two sides have opposite signs at every voxel, so their mean has no interior. A lost sheet is
    where most maps place a surface and `sdf` has no interior nearby.
    """
    is_lost = (hull.sdf < 1) & (sdf < 0.5 * TRUNCATION) & (ndimage.minimum_filter(sdf, 5) > -0.3 * MIN_THICKNESS)
    indices = np.flatnonzero(is_lost)
    points = hull.compute_points(indices)
    distance_sums, surface_weights, free_weights = np.zeros((3, len(indices)), np.float32)
    for depth_map in depth_maps:
        distances, confidence = _sample_depth_map(depth_map, points)
        distances /= hull.voxel_size
        weights = confidence * (np.abs(distances) < TRUNCATION)
        distance_sums += weights * np.abs(distances)
        surface_weights += weights
        free_weights += confidence * (distances >= TRUNCATION)
    is_sheet = surface_weights > 2 * free_weights + 2 * SWEEP_WEIGHT
    sheets = np.full(sdf.shape, TRUNCATION, np.float32)
    sheets.reshape(-1)[indices[is_sheet]] = distance_sums[is_sheet] / surface_weights[is_sheet] - 0.8 * MIN_THICKNESS
    return np.minimum(sdf, sheets)


def _intersect_with_hull(sdf: Floats, hull: SdfVolume, blur_voxels: float = 0) -> SdfVolume:
    """Clip `sdf` to `hull`, and smooth what it carves away with a Gaussian of `blur_voxels`."""
    if blur_voxels:
        # Blurring only the carved depth keeps thin parts. Noise can only carve, so its bias is subtracted.
        sdf = hull.sdf + ndimage.gaussian_filter(np.maximum(sdf - hull.sdf, 0), blur_voxels) - 0.4 * blur_voxels
    return replace(hull, sdf=np.maximum(sdf, hull.sdf))


def _build_stereo_pairs(
    views: Sequence[View], neighbors: Sequence[Ints], surface: Mesh, voxel_size: float
) -> list[tuple[StereoView, list[StereoView]]]:
    """Return each of `views`, prepared for matching on `surface`, with its `neighbors`."""
    ray_caster = RayCaster(surface)
    prepared = map_in_threads(lambda view: StereoView.from_view(view, ray_caster, MIN_THICKNESS * voxel_size), views)
    return [(view, [prepared[index] for index in indices]) for view, indices in zip(prepared, neighbors, strict=True)]


def _is_cavity_supported(
    extended: SdfVolume, volume: SdfVolume, views: Sequence[View], neighbors: Sequence[Ints]
) -> bool:
    """Return whether the pixels that look into the cavity match clearly better on `extended` than on `volume`."""
    voxel_size = volume.voxel_size
    deep_pairs, shallow_pairs = (
        _build_stereo_pairs(views, neighbors, candidate.extract_surface(), voxel_size)
        for candidate in (extended, volume)
    )
    disputed_masks = [
        deep.depth > shallow.depth + 2 * TRUNCATION * voxel_size
        for (deep, _), (shallow, _) in zip(deep_pairs, shallow_pairs, strict=True)
    ]

    def measure_cost(pairs: list[tuple[StereoView, list[StereoView]]]) -> float:
        sums = [
            plane_sweep.measure_surface_cost(*pair, mask, 3 * voxel_size)
            for pair, mask in zip(pairs, disputed_masks, strict=True)
        ]
        cost, weight = np.sum(sums, axis=0)
        return float(cost / (weight + 1e-9))

    return measure_cost(deep_pairs) < MAX_CAVITY_COST_RATIO * measure_cost(shallow_pairs)


def carve_volume(views: Views, progress: Progress) -> SdfVolume:
    """Reconstruct `views` as a truncated SDF. A view without a neighbor contributes only its silhouette."""
    visual_hull = VisualHull(views.items, views.floor_height)
    hull = visual_hull.carve_volume(progress)
    surface, voxel_size = hull.extract_surface(), hull.voxel_size
    has_neighbor = map(len, find_neighbor_views(views.items, surface.center, 1))
    matchable = [view for view, is_matchable in zip(views.items, has_neighbor, strict=True) if is_matchable]
    if not matchable:
        return hull
    neighbors = find_neighbor_views(matchable, surface.center, NEIGHBOR_COUNT)
    coarse_views = resample_views(matchable, surface, SWEEP_PIXEL_SIZE * voxel_size)
    fine_views = resample_views(matchable, surface, REFINEMENT_PIXEL_SIZE * voxel_size)

    pairs = _build_stereo_pairs(coarse_views, neighbors, surface, voxel_size)
    depth_maps = [
        plane_sweep.sweep_depths(*pair, SWEEP_STEP * voxel_size)
        for pair in track_progress(pairs, "Matching the views", progress)
    ]
    depth_maps = _filter_depth_maps(depth_maps, neighbors, 2 * voxel_size)
    sdf = _fuse_depth_maps(hull, HULL_WEIGHT, depth_maps, np.flatnonzero(hull.sdf < 2), OCCLUDED_WEIGHT)
    volume = _intersect_with_hull(_restore_sheets(sdf, hull, depth_maps), hull)

    blur_voxels = min(DEPTH_NOISE_RATIO * visual_hull.noise / voxel_size, 2 * TRUNCATION)
    for _ in range(REFINEMENT_COUNT):
        pairs = _build_stereo_pairs(fine_views, neighbors, volume.extract_surface(), voxel_size)
        depth_maps = [
            plane_sweep.refine_depths(*pair, REFINEMENT_STEP * voxel_size, 5)
            for pair in track_progress(pairs, "Refining the surface", progress)
        ]
        band_indices = np.flatnonzero((np.abs(volume.sdf) < 0.95 * TRUNCATION) & (hull.sdf < 2))
        sdf = _fuse_depth_maps(volume, SWEEP_WEIGHT, depth_maps, band_indices, 0)
        volume = _intersect_with_hull(_restore_sheets(sdf, hull, depth_maps), hull, blur_voxels)
    extended = extend_cavity(volume)
    return extended if extended and _is_cavity_supported(extended, volume, coarse_views, neighbors) else volume


def reconstruct_surface(views: Views, seed: int, progress: Progress) -> Mesh:
    return carve_volume(views, progress).extract_surface()
