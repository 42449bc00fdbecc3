"""The camera and the yaw of a rectilinear prop, from the vanishing points of the straight edges in its image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from actr.core.arrays import Floats, Pixels
from actr.imaging.resampling import resize_square
from actr.structure.frame import ObjectFrame
from actr.structure.observation import Observation

IMAGE_SIZE = 320
EDGEL_COUNT = 900
ANGLE_DEVIATION = 2.0
"""Of the direction of an edge that is parallel to an axis, in degrees."""
INDEPENDENT_EDGEL_COUNT = 40
"""Edgels on one line err together, so the mean log-likelihood counts only this many times against the priors."""
LOG_TANGENT_DEVIATION = 0.25
MAX_PARALLEL_RATIO = 6
"""Inliers count up to this multiple of those that cross their dominant direction."""


@dataclass(frozen=True)
class AxisAlignment:
    frame: ObjectFrame
    inlier_fraction: float
    """Of the edgels, those that point to the vanishing point of an axis of `frame`."""


def detect_edgels(image: Pixels) -> tuple[Floats, Floats]:
    """Return (n, 2) positions from -1 to 1, y up, and (n, 2) unit normals on the edges of the square RGBA `image`."""
    pixels = resize_square(image, IMAGE_SIZE)[::-1].transpose(2, 1, 0) / np.float32(255)
    channels = np.stack([np.sqrt(pixels[:3].mean(axis=0)) * pixels[3], 0.5 * pixels[3]])
    dx, dy = (ndimage.gaussian_filter(channels, (0, 1, 1), order) for order in ((0, 1, 0), (0, 0, 1)))
    # The structure tensor as a complex number, whose argument is twice the angle of the gradient.
    tensor = ((dx + 1j * dy) ** 2).sum(axis=0)
    energy = (dx**2 + dy**2).sum(axis=0)
    mean_tensor, mean_energy = ndimage.gaussian_filter(tensor, 2.5), ndimage.gaussian_filter(energy, 2.5)
    is_edge = (energy > 1.3 * mean_energy) & (np.abs(mean_tensor) > 0.85 * mean_energy) & (energy > 1e-4)
    weights = np.minimum(np.sqrt(energy[is_edge]), 0.1).astype(np.float64) ** 2
    if not len(weights):
        return np.zeros((0, 2)), np.zeros((0, 2))
    selected = np.searchsorted(weights.cumsum(), (np.arange(EDGEL_COUNT) + 0.5) / EDGEL_COUNT * weights.sum())
    angles = np.angle(mean_tensor[is_edge][selected]) / 2
    positions = (np.argwhere(is_edge)[selected] + 0.5) * 2 / IMAGE_SIZE - 1
    return positions, np.column_stack([np.cos(angles), np.sin(angles)])


def _compute_angle_errors(positions: Floats, normals: Floats, parameters: Floats) -> Floats:
    """Return (m, n) angles in degrees from n edgels to the nearest axis, for (m, 3) yaw, elevation and log tangent."""
    yaw, elevation = np.radians(parameters[:, :2].T.astype(np.float32))[..., None]
    tangent = np.exp(parameters[:, 2:]).astype(np.float32)
    (x, y), (normal_x, normal_y) = positions.T.astype(np.float32), normals.T.astype(np.float32)
    errors = []
    for axis_x, axis_y, axis_z in ((np.cos(yaw), np.sin(yaw), 0), (-np.sin(yaw), np.cos(yaw), 0), (0, 0, 1)):
        convergence = tangent * (axis_z * np.sin(elevation) - axis_y * np.cos(elevation))
        dx = axis_x + x * convergence
        dy = axis_y * np.sin(elevation) + axis_z * np.cos(elevation) + y * convergence
        errors.append((normal_x * dx + normal_y * dy) ** 2 / (dx * dx + dy * dy + 1e-9))
    return np.degrees(np.sqrt(np.minimum.reduce(errors)))


def align_axes(observation: Observation, image: Pixels) -> AxisAlignment:
    """Return the most probable camera and yaw, given the edges of the square RGBA `image` and the prediction."""
    positions, normals = detect_edgels(image)
    prior = observation.frame
    if not len(positions):
        return AxisAlignment(prior, 0.0)
    # The predicted normals give the yaw modulo 90°, with a concentration that is 1 for a box and 0 for a cylinder.
    horizontal = observation.normals[:, 0] + 1j * observation.normals[:, 1]
    yaw_moment = (horizontal**4).sum() / max((np.abs(horizontal) ** 4).sum(), 1e-9)

    def to_parameters(scores: Floats) -> Floats:
        deviations = [10, observation.elevation_deviation, LOG_TANGENT_DEVIATION]
        return scores * deviations + [0, prior.elevation, prior.log_tangent]

    def compute_costs(scores: Floats, angle_deviation: float, stride: int) -> Floats:
        parameters = to_parameters(scores)
        errors = _compute_angle_errors(positions[::stride], normals[::stride], parameters) / angle_deviation
        likelihood = np.log(0.15 + 1 / (1 + errors**2)).mean(axis=1)
        agreement = (yaw_moment * np.exp(-4j * np.radians(parameters[:, 0]))).real
        return (scores[:, 1:] ** 2).sum(axis=1) / 2 - INDEPENDENT_EDGEL_COUNT * likelihood - 8 * agreement

    axes = np.arange(-4.5, 4.5, 0.3), np.linspace(-2, 2, 9), np.linspace(-1.5, 1.5, 5)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    start = grid[compute_costs(grid, 1.5 * ANGLE_DEVIATION, 3).argmin()]
    solution = minimize(
        lambda scores: compute_costs(scores[None], ANGLE_DEVIATION, 1)[0],
        start,
        method="Nelder-Mead",
        options={"initial_simplex": start + 0.3 * np.eye(4, 3), "xatol": 0.01, "fatol": 0.01},
    )
    parameters = to_parameters(solution.x)
    errors = _compute_angle_errors(positions, normals, parameters[None])
    frame = prior.with_parameters(("yaw", "elevation", "log_tangent"), parameters)
    is_inlier = errors[0] < 1.5 * ANGLE_DEVIATION
    # Edges that are all parallel, as those of a pan seen edge-on, are no evidence of three axes.
    is_parallel = np.abs(normals[::10] @ normals[is_inlier].T) > np.cos(np.radians(15))
    crossing_count = is_inlier.sum() - is_parallel.sum(axis=1).max()
    return AxisAlignment(frame, float(min(is_inlier.sum(), MAX_PARALLEL_RATIO * crossing_count) / len(positions)))
