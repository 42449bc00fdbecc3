"""Rotations that square a prop to the world axes."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats, compute_norm
from actr.core.mesh import Mesh

MIN_WALL_FRACTION = 0.12
"""The fraction of the surface by which walls at right angles must outweigh the rest to define the yaw."""
MIN_ANISOTROPY = 0.1
"""Without such walls, the principal horizontal axis defines the yaw if (λ1 - λ2) / (λ1 + λ2) exceeds this."""
MAX_TILT_DEGREES, LEVEL_TOLERANCE_DEGREES = 10.0, 2.0
MIN_LEVEL_FRACTION = 0.1


def _build_yaw(angle: float) -> Floats:
    """Return the (3, 3) rotation by `angle` radians about Z."""
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _measure_walls(mesh: Mesh) -> tuple[float, float]:
    """Return the mode of the normals' azimuths modulo 90°, in radians, and its strength as a fraction of the area."""
    directions = (mesh.normals[:, 0] + 1j * mesh.normals[:, 1]) ** 4
    weights = mesh.areas / mesh.areas.sum()
    mean = mode = weights @ directions
    for _ in range(8):
        mode = (weights * np.exp(30 * (np.cos(np.angle(directions) - np.angle(mode)) - 1))) @ directions
    return float(np.angle(mode) / 4), float(abs(mean))


def estimate_wall_rotation(mesh: Mesh) -> Floats:
    """Return the (3, 3) rotation of at most 45° about Z that makes most of the walls of `mesh` face along X and Y."""
    return _build_yaw(-_measure_walls(mesh)[0])


def _estimate_leveling(mesh: Mesh) -> Floats:
    """Return the (3, 3) rotation that levels a slightly tilted flat base of `mesh`, or the identity if it has none."""
    heights = mesh.vertices[mesh.faces, 2].mean(axis=1) - mesh.bounds[0, 2]
    is_low = heights < np.tan(np.radians(MAX_TILT_DEGREES)) * mesh.size
    up = np.array([0.0, 0, 1])
    for degrees in (MAX_TILT_DEGREES, 6, 4, LEVEL_TOLERANCE_DEGREES):
        weights = mesh.areas * is_low * (-mesh.normals @ up > np.cos(np.radians(degrees)))
        if weights.sum() < MIN_LEVEL_FRACTION * mesh.areas.sum():
            return np.eye(3)
        up = -(weights @ mesh.normals) / compute_norm(weights @ mesh.normals)
    # An overhang with the prop's feet below it is not a base.
    elevations = mesh.vertices @ up
    if np.average(elevations[mesh.faces].mean(axis=1), weights=weights) - elevations.min() > 0.02 * mesh.size:
        return np.eye(3)
    cross = np.array([[0, 0, -up[0]], [0, 0, -up[1]], [up[0], up[1], 0]])
    return np.eye(3) + cross + cross @ cross / (1 + up[2])


def estimate_squaring_rotation(mesh: Mesh) -> Floats:
    """Return the (3, 3) rotation that levels the base of the Z-up `mesh` and squares it to X and Y.

    The yaw is at most 45°, so the front stays in front. A round prop is not yawed.
    """
    leveling = _estimate_leveling(mesh)
    level_mesh = Mesh((mesh.vertices - mesh.center) @ leveling.T, mesh.faces)
    wall_angle, wall_fraction = _measure_walls(level_mesh)
    if wall_fraction >= MIN_WALL_FRACTION:
        return _build_yaw(-wall_angle) @ leveling
    # A bounding rectangle would not do: that of a teapot is smallest with the spout in a corner.
    corners = level_mesh.vertices[mesh.faces, :2] @ [1, 1j]
    corners -= np.average(corners.mean(axis=1), weights=mesh.areas)
    sums = corners.sum(axis=1)
    anisotropy = mesh.areas @ ((corners**2).sum(axis=1) + sums**2)
    spread = mesh.areas @ ((np.abs(corners) ** 2).sum(axis=1) + np.abs(sums) ** 2)
    return _build_yaw(-np.angle(anisotropy**2) / 4 if abs(anisotropy) > MIN_ANISOTROPY * spread else 0) @ leveling
