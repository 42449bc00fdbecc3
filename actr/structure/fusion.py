"""A free-form symmetric solid: the mean of the prediction and its symmetric copies, carved by their silhouettes."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from actr.core.arrays import Floats
from actr.core.geometry.symmetry import Symmetry
from actr.structure.fields import GridField, Sdf
from actr.structure.flattening import BASE, flatten_end
from actr.structure.frame import ObjectFrame
from actr.structure.observation import PIXEL, Observation
from actr.structure.solid import Solid

RESOLUTION = 60
VISIBLE_WEIGHT, VISIBLE_DEPTH = 2.0, 0.15
"""The extra weight of the prediction at and before the visible surface, and the depth over which it decays."""
MAX_DILATION = 0.09
"""A part of the silhouette that is farther than this from the symmetric shape is not symmetric."""
MIN_HALF_THICKNESS = 3 * PIXEL
CARVING_TOLERANCE = PIXEL


def get_group(symmetry: Symmetry | None) -> Floats:
    """Return the (n, 3, 3) transforms of a `symmetry` through the origin, with the identity first."""
    others = np.zeros((0, 3, 3)) if symmetry is None else symmetry.compute_transforms()[:, :3, :3]
    return np.array([np.eye(3), *others], np.float32)


def transform_points(points: Floats, matrix: Floats) -> Floats:
    return (points.reshape(-1, 3) @ matrix.T).reshape(points.shape)


def sample_mean_shape(observation: Observation, frame: ObjectFrame, copies: list[Floats]) -> tuple[Floats, Floats]:
    """Return the weighted mean predicted SDF and the largest cone SDF over `copies` of (..., 3) object points."""
    weighted_sum, weight_sum, cones = (np.full(copies[0].shape[:-1], value, np.float32) for value in (0, 0, -np.inf))
    for points in copies:
        coordinates = frame.to_frustum(points)
        front_depths = observation.front_depth.values[observation.front_depth.locate_nodes(coordinates[..., :2])]
        weights = 1 + VISIBLE_WEIGHT * np.exp(np.minimum(front_depths - coordinates[..., 2], 0) / VISIBLE_DEPTH)
        weighted_sum, weight_sum = weighted_sum + weights * observation.shape(coordinates), weight_sum + weights
        cones = np.maximum(cones, observation.silhouette(coordinates[..., :2]))
    return weighted_sum / weight_sum, cones


def compute_dilation(observation: Observation, frame: ObjectFrame, sdf: Sdf, radius: float) -> GridField:
    """Return, over the image, the distance by which `sdf` must grow to fill the silhouette, smoothed by `radius`."""
    dilation = GridField.from_bounds([(-1, -1), (1, 1)], 2.5 * PIXEL)
    nodes = dilation.get_nodes()
    targets = np.maximum(observation.silhouette(nodes), -MIN_HALF_THICKNESS)
    is_near = targets < PIXEL
    deficits = observation.trace_minima(frame, sdf, nodes[is_near])[0] - targets[is_near]
    dilation.values[is_near] = np.where(deficits < MAX_DILATION + MIN_HALF_THICKNESS, np.maximum(deficits, 0), 0)
    return dilation.spread_maxima(radius)


def fuse_symmetric_copies(observation: Observation, frame: ObjectFrame, symmetry: Symmetry | None) -> Solid:
    """Return the solid nearest to the prediction that has the finite `symmetry` of the object frame."""
    group, bounds = get_group(symmetry), observation.compute_bounds(frame)
    corners = np.concatenate([frame.from_frustum(observation.hull_points[:1000]) @ matrix.T for matrix in group])
    bounds = np.array([np.minimum(bounds[0], corners.min(axis=0)), np.maximum(bounds[1], corners.max(axis=0))])
    grid = GridField.from_bounds(bounds, float(np.ptp(bounds, axis=0).max()) / RESOLUTION)
    nodes = grid.get_nodes()
    copies = [transform_points(nodes, matrix) for matrix in group]
    mean, cones = sample_mean_shape(observation, frame, copies)
    # Averaging thins or removes the parts whose copies disagree in depth, so they are grown back inside the cones.
    penalized = grid.with_values(mean + 3 * np.maximum(cones - CARVING_TOLERANCE, 0))
    dilation = compute_dilation(observation, frame, penalized, 0.03)
    is_near = mean < 2 * MAX_DILATION
    mean[is_near] -= np.max([dilation(frame.to_frustum(points[is_near])[:, :2]) for points in copies], axis=0)
    dilated = grid.with_values(ndimage.gaussian_filter(mean, 0.5))
    body = flatten_end(observation, frame, dilated, grid.with_values(cones), BASE, taper=0.7)

    def compute_sdf(points: Floats) -> Floats:
        distances = body(points)
        is_near = distances < 4 * PIXEL
        near_points = points[is_near]
        cone = np.max([observation.sample_cone(frame, near_points @ matrix.T) for matrix in group], axis=0)
        distances[is_near] = np.maximum(distances[is_near], cone - CARVING_TOLERANCE / 2)
        return distances

    return Solid("free form", frame, compute_sdf, symmetry, is_sharp=False)
