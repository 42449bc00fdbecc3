"""Where the photographed object is among cameras and sparse points, what it stands on, and which way is up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from actr.core.arrays import Floats, compute_dot, compute_norm, normalize_vectors
from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.reconstruct.visual_hull import intersect_rays

FLOOR_SEARCH_RADIUS, OBJECT_SEARCH_RADIUS, PLANE_TOLERANCE = 0.7, 0.3, 0.004
"""In median distances of the cameras from their target."""
MAX_FLOOR_TILT = 25
"""In degrees from the up axis that the cameras suggest."""
MIN_FLOOR_POINT_COUNT, MIN_OBJECT_POINT_COUNT = 40, 10
MAX_BELOW_FLOOR_FRACTION = 0.1
"""Of the points near the target. A plane with more below it is a face of the object."""
RANSAC_ITERATION_COUNT = 1000


@dataclass(frozen=True, eq=False)
class SceneLayout:
    up: Floats
    """(3,) unit vector."""
    floor_offset: float | None
    """The floor's points p have `p @ up == floor_offset`. None if no floor was found."""
    seeds: Floats
    """(n, 3) points on or in the object, the most central first."""


def _estimate_up(cameras: Sequence[Camera]) -> Floats:
    """People hold a camera level, so up is perpendicular to the cameras' x axes, and near their y axes."""
    rights, ups = (np.array([camera.pose[:3, axis] for camera in cameras]) for axis in (0, 1))
    return normalize_vectors(np.linalg.solve(rights.T @ rights / len(rights) + 0.01 * np.eye(3), ups.mean(axis=0)))


def _find_floor(points: Floats, up: Floats) -> tuple[Floats, float] | None:
    """Return the normal and offset of the largest level plane under the origin, among (n, 3) `points` around it.

    The unit of length is the cameras' distance.
    """
    points = points[compute_norm(points) < FLOOR_SEARCH_RADIUS]
    if len(points) < MIN_FLOOR_POINT_COUNT:
        return None
    generator = np.random.default_rng(0)
    a, b, c = points[generator.integers(len(points), size=(3, RANSAC_ITERATION_COUNT))]
    normals = normalize_vectors(np.cross(b - a, c - a))
    normals *= np.sign(normals @ up)[:, None]
    offsets, samples = compute_dot(normals, a), generator.permutation(points)[:3000]
    heights = normals @ samples.T - offsets[:, None]
    is_central = compute_norm(samples) < OBJECT_SEARCH_RADIUS
    below_counts = (heights[:, is_central] < -3 * PLANE_TOLERANCE).sum(axis=1)
    is_valid = (normals @ up > np.cos(np.radians(MAX_FLOOR_TILT))) & (offsets < 0.05)
    is_valid &= below_counts <= MAX_BELOW_FLOOR_FRACTION * is_central.sum()
    inlier_counts = (np.abs(heights) < PLANE_TOLERANCE).sum(axis=1) * is_valid
    best = int(inlier_counts.argmax())
    if inlier_counts[best] < max(MIN_FLOOR_POINT_COUNT, 0.15 * len(samples)):
        return None
    normal, offset = normals[best], float(offsets[best])
    for _ in range(2):
        inliers = points[np.abs(points @ normal - offset) < PLANE_TOLERANCE]
        normal = np.linalg.eigh(np.cov(inliers.T))[1][:, 0]
        normal *= np.sign(normal @ up)
        offset = float(inliers.mean(axis=0) @ normal)
    return normal, offset


def estimate_layout(cameras: Sequence[Camera], points: Floats) -> SceneLayout:
    """Analyze (n, 3) sparse `points`, which may be none, seen by `cameras` that aim at one object."""
    positions, axes = (np.array([camera.pose[:3, column] for camera in cameras]) for column in (3, 2))
    target = intersect_rays(positions, axes)
    if target is None or np.median(compute_dot(positions - target, axes)) <= 0:
        raise ActrError("The photos do not aim at one object from different sides. Walk around it, facing it.")
    distance, up = float(np.median(compute_norm(positions - target))), _estimate_up(cameras)
    relative, floor_offset = (points - target) / distance, None
    is_candidate = compute_norm(relative) < OBJECT_SEARCH_RADIUS
    if floor := _find_floor(relative, up):
        up, floor_offset = floor[0], floor[1] * distance + float(target @ floor[0])
        is_candidate &= relative @ up > floor[1] + 3 * PLANE_TOLERANCE
    candidates = relative[is_candidate]
    if len(candidates) < MIN_OBJECT_POINT_COUNT:
        return SceneLayout(up, floor_offset, target[None])
    # Isolated points are false matches.
    spacings = cKDTree(candidates).query(candidates, 4)[0][:, -1]
    candidates = candidates[spacings <= 2 * np.median(spacings)]
    order = np.argsort(compute_norm(candidates - np.median(candidates, axis=0)))
    return SceneLayout(up, floor_offset, target + distance * candidates[order])
