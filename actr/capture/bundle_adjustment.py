"""Refining camera poses that are a few degrees off, against silhouettes and tracked points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from actr.capture.residuals import (
    CameraRig,
    ConvexSilhouettes,
    compute_abs_percentile,
    compute_residuals,
    compute_tangency_residuals,
    compute_track_residuals,
)
from actr.capture.tracking import Tracks, track_features
from actr.core.arrays import Floats, compute_norm, normalize_vectors
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views
from actr.core.progress import Progress, track_progress
from actr.imaging.view_selection import downscale_view, find_neighbor_views
from actr.reconstruct.visual_hull import VisualHull, estimate_bounding_sphere

EXACT_RESIDUAL_FRACTION, EXACT_RESIDUAL_PIXELS = 0.0012, 0.45
"""Cameras are kept as given if their residuals are under this fraction of the object's size, or this many pixels."""
ROTATION_SIGMA, TRANSLATION_SIGMA = np.radians(3), 0.003
"""The prior on each pose: in radians about the object, and in fractions of the camera's distance."""
ITERATION_COUNT = 12
MIN_OBSERVATION_COUNT = 10
_FINITE_DIFFERENCE = 1e-4


def _apply_updates(rig: CameraRig, updates: Floats, center: Floats) -> CameraRig:
    """Apply (views, 6) rotations about `center` and translations, in each camera's axes and in prior sigmas."""
    rotation_vectors = np.einsum("nij,nj->ni", rig.rotations, updates[:, :3] * ROTATION_SIGMA * [1, 1, 0.2])
    rotations, offsets = Rotation.from_rotvec(rotation_vectors).as_matrix(), rig.positions - center
    translations = updates[:, 3:] * TRANSLATION_SIGMA * compute_norm(offsets)[:, None]
    offsets = offsets + np.einsum("nij,nj->ni", rig.rotations, translations)
    positions = center + np.einsum("nij,nj->ni", rotations, offsets)
    return replace(rig, rotations=rotations @ rig.rotations, positions=positions)


def _optimize_updates(
    initial: CameraRig, updates: Floats, center: Floats, silhouettes: ConvexSilhouettes, tracks: Tracks | None
) -> Floats:
    """Run Gauss-Newton on (views, 6) `updates`, with Cauchy weights against false matches and moving parts."""
    for _ in range(ITERATION_COUNT):
        rig, parameter_count = _apply_updates(initial, updates, center), updates.size
        perturbed_rigs = [_apply_updates(initial, updates + _FINITE_DIFFERENCE * axis, center) for axis in np.eye(6)]
        hessian, gradient = np.eye(parameter_count), updates.ravel().copy()
        for observations, compute_errors in (
            (silhouettes.find_tangencies(rig, center), compute_tangency_residuals),
            (tracks, compute_track_residuals),
        ):
            if observations is None or len(observations.view_indices) < MIN_OBSERVATION_COUNT:
                continue
            columns = observations.view_indices.T
            rigs = [rig.select_cameras(indices) for indices in columns]
            residuals = compute_errors(rigs, observations.pixels)
            jacobian = np.zeros((*residuals.shape, len(updates), 6))
            for (column, indices), (axis, perturbed) in product(enumerate(columns), enumerate(perturbed_rigs)):
                varied_rigs = [*rigs[:column], perturbed.select_cameras(indices), *rigs[column + 1 :]]
                differences = compute_errors(varied_rigs, observations.pixels) - residuals
                jacobian[np.arange(len(residuals)), :, indices, axis] = differences / _FINITE_DIFFERENCE
            sigma = max(1.5 * compute_abs_percentile(residuals), 0.1)
            # The errors of one view's points are correlated, so they are down-weighted.
            weights = 0.2 / (sigma**2 + (residuals**2).mean(axis=1, keepdims=True) / 2)
            weighted = (jacobian * weights[..., None, None]).reshape(-1, parameter_count)
            hessian += weighted.T @ jacobian.reshape(-1, parameter_count)
            gradient += weighted.T @ residuals.ravel()
        updates = updates - np.linalg.solve(hessian, gradient).reshape(-1, 6)
    return updates


def _apply_rig(views: Sequence[View], rig: CameraRig) -> tuple[View, ...]:
    poses = np.tile(np.eye(4), (len(views), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rig.rotations, rig.positions
    return tuple(replace(view, camera=replace(view.camera, pose=pose)) for view, pose in zip(views, poses, strict=True))


def refine_poses(views: Sequence[View], progress: Progress) -> Views:
    """Return masked `views` with refined poses. The mean update is near zero, so the world frame is kept."""
    center, _ = estimate_bounding_sphere(views)
    silhouettes, initial = ConvexSilhouettes.from_views(views), CameraRig.from_cameras([view.camera for view in views])
    residuals = compute_residuals(initial, silhouettes.find_tangencies(initial, center))
    tolerance = max(EXACT_RESIDUAL_FRACTION * silhouettes.object_size, EXACT_RESIDUAL_PIXELS)
    if len(residuals) < MIN_OBSERVATION_COUNT or compute_abs_percentile(residuals, 85) < tolerance:
        return Views(tuple(views))

    neighbors = find_neighbor_views(views, center, 2)
    triples = np.array([[index, *pair] for index, pair in enumerate(neighbors) if len(pair) == 2], int)
    updates, refined = np.zeros((len(views), 6)), tuple(views)
    for round_index in track_progress(range(3 if len(triples) else 1), "Refining the cameras", progress):
        tracks = None
        if round_index:
            hull = VisualHull([downscale_view(view, 256) for view in refined]).carve_volume(cells=64)
            tracks = track_features(refined, triples, silhouettes.object_size, RayCaster(hull.extract_surface()))
        updates = _optimize_updates(initial, updates, center, silhouettes, tracks)
        rig = _apply_updates(initial, updates, center)
        refined = _apply_rig(views, rig)
    chords = compute_norm(normalize_vectors(rig.positions - center) - normalize_vectors(initial.positions - center))
    warning = f"The cameras were moved by {np.degrees(chords.mean()):.1f}° on average to agree with the views."
    return Views(refined, (warning,))
