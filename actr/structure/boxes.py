"""Unions of boxes: a greedy decomposition of the prediction, refined against the silhouette with the camera.

A box is a row of 8 numbers: its center, its half sides, and its shear in X and Y per unit of Z, for a slanted leg or
backrest. Under mirror symmetry each box has a twin across X = 0, and a box whose center is on that plane stays there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from actr.core.arrays import Array, Floats, Ints
from actr.structure.fields import GridField
from actr.structure.frame import ObjectFrame
from actr.structure.observation import PIXEL, Observation
from actr.structure.solid import Solid
from actr.structure.symmetry_fitting import DEPTH_DEVIATIONS

RESOLUTION = 56
MAX_BOX_COUNT = 14
SEED_COUNT = 96
MIN_SCORE = 25.0
"""The least sum of voxel scores for which a box is added."""
MIN_HALF_SIDE = 1.3 * PIXEL
MIN_BOX_GAIN = 6.0
"""The least reduction of the robust cost for which a box is kept."""
CONTOUR_DEVIATION, SURFACE_DEVIATION = 1.2 * PIXEL, 0.04
CONTOUR_WEIGHT, INTERIOR_WEIGHT, SURFACE_WEIGHT = 200, 200, 150
"""The number of independent measurements that each set of samples counts for."""
SHEAR_COST = 25.0
"""The L1 penalty on shear, which keeps an upright box exactly upright."""
FRAME_DEVIATIONS = {"yaw": 1.5, "log_tangent": 0.08, "offset_x": 0.05, **DEPTH_DEVIATIONS}
MIRROR_SIGNS = np.array([-1, 1, 1, 1, 1, 1, -1, 1], np.float32)


def _to_box_axes(boxes: Floats, x: Floats, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    return x - boxes[..., 6] * z, y - boxes[..., 7] * z, z


def compute_point_distances(boxes: Floats, points: Floats) -> Floats:
    """Return the Chebyshev signed distances from (..., 3) `points` to (..., 8) `boxes`, which broadcast."""
    x, y, z = _to_box_axes(boxes, *(points[..., axis] - boxes[..., axis] for axis in range(3)))
    return np.maximum(np.maximum(np.abs(x) - boxes[..., 3], np.abs(y) - boxes[..., 4]), np.abs(z) - boxes[..., 5])


def compute_ray_distances(boxes: Floats, origin: Floats, directions: Floats) -> Floats:
    """Return the signed separating-axis distances from lines through `origin` to (..., 8) `boxes`, which broadcast."""
    offset = _to_box_axes(boxes, *(origin[axis] - boxes[..., axis] for axis in range(3)))
    ray = _to_box_axes(boxes, *(directions[..., axis] for axis in range(3)))
    distances = []
    for i, j in ((0, 1), (1, 2), (2, 0)):
        extent = boxes[..., 3 + i] * np.abs(ray[j]) + boxes[..., 3 + j] * np.abs(ray[i])
        length = np.sqrt(ray[i] ** 2 + ray[j] ** 2) + 1e-9
        distances.append((np.abs(offset[i] * ray[j] - offset[j] * ray[i]) - extent) / length)
    return np.maximum(np.maximum(distances[0], distances[1]), distances[2])


def _find_best_box(scores: Floats, seeds: Ints) -> tuple[float, Ints]:
    """Return a high sum of the 3D `scores` over a box, and its (2, 3) index range, by ascent from (n, 3) `seeds`."""
    integral = np.pad(scores.cumsum(0, dtype=np.float64).cumsum(1).cumsum(2), ((1, 0),) * 3)
    low, high, rows = seeds.copy(), seeds + 1, np.arange(len(seeds))
    for iteration in range(10):
        # A third of the seeds grows along each axis first.
        for axis in range(3):
            selected = rows[(rows + iteration) % 3 == axis]
            (a0, b0), (a1, b1) = (np.delete(corner[selected], axis, axis=1).T for corner in (low, high))
            table = np.moveaxis(integral, axis, 2)
            prefix = table[a1, b1] - table[a0, b1] - table[a1, b0] + table[a0, b0]
            ends = (prefix - np.minimum.accumulate(prefix, axis=1))[:, 1:].argmax(axis=1) + 1
            starts = np.where(np.arange(prefix.shape[1]) < ends[:, None], prefix, np.inf).argmin(axis=1)
            low[selected, axis], high[selected, axis] = starts, ends
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    sums = sum((-1) ** (3 - corner.sum()) * integral[tuple(np.where(corner, high, low).T)] for corner in corners)
    best = int(np.argmax(sums))
    return float(np.max(sums)), np.array([low[best], high[best]])


def _add_twins(boxes: Floats, is_mirrored: bool) -> tuple[Floats, Ints]:
    """Return `boxes` followed by the twins of those off the mirror plane, and the row that each comes from."""
    paired = np.flatnonzero(boxes[:, 0] != 0) if is_mirrored else np.zeros(0, int)
    return np.concatenate([boxes, boxes[paired] * MIRROR_SIGNS]), np.concatenate([np.arange(len(boxes)), paired])


def _decompose_solid(observation: Observation, solid: Solid) -> Floats:
    """Return (n, 8) boxes that cover `solid`, chosen greedily. Voxels that explain new silhouette count most."""
    frame, is_mirrored, bounds = solid.frame, solid.symmetry is not None, observation.compute_bounds(solid.frame)
    spacing = float(np.ptp(bounds, axis=0).max()) / RESOLUTION
    if is_mirrored:
        bounds[:, 0] = 0, np.abs(bounds[:, 0]).max()
    grid = GridField.from_bounds(bounds, spacing)
    nodes = grid.get_nodes()
    copies = [nodes, nodes * MIRROR_SIGNS[:3]] if is_mirrored else [nodes]
    positions = [frame.to_frustum(points)[..., :2] for points in copies]
    cones = np.max([observation.silhouette(position) for position in positions], axis=0)
    occupancy = -np.tanh((solid.sdf(nodes) - spacing / 3) / 0.04) * len(copies)
    penalties = 0.7 * np.minimum(occupancy, 0) - 2 * len(copies) * np.clip(cones / (3 * PIXEL) - 0.5, 0, 1)
    gains = np.maximum(occupancy, 0)

    image = GridField.from_bounds([(-1, -1), (1, 1)], 2 * PIXEL)
    pixels = [image.locate_nodes(position[gains > 0]) for position in positions]
    rays = _compute_rays(frame, image.get_nodes().reshape(-1, 2))
    is_positive, is_uncovered = gains > 0, np.ones(image.values.shape, bool)
    random, boxes = np.random.default_rng(0), []
    for index in range(MAX_BOX_COUNT):
        scores = gains.copy()
        if index:
            scores[is_positive] *= 0.6 + 3 * np.mean([is_uncovered[pixel] for pixel in pixels], axis=0)
        candidates = np.flatnonzero(scores > 0)
        if not len(candidates):
            break
        weights = scores.ravel()[candidates].astype(np.float64) ** 2
        seeds = np.unravel_index(random.choice(candidates, SEED_COUNT, p=weights / weights.sum()), scores.shape)
        score, corners = _find_best_box(scores + penalties, np.column_stack(seeds))
        if score < MIN_SCORE:
            break
        low, high = grid.origin + spacing * (corners - 0.5)
        if is_mirrored and corners[0, 0] <= 1:
            low[0], corners[0, 0] = -high[0], 0
        boxes.append(np.concatenate([(low + high) / 2, (high - low) / 2, [0, 0]]).astype(np.float32))
        penalties[tuple(map(slice, *corners))] = 0
        gains[tuple(map(slice, np.maximum(corners[0] - 1, 0), corners[1] + 1))] = 0
        for box in _add_twins(boxes[-1][None], is_mirrored)[0]:
            is_uncovered &= compute_ray_distances(box, frame.camera_position, rays).reshape(is_uncovered.shape) > PIXEL
    return np.array(boxes, np.float32).reshape(-1, 8)


def _compute_rays(frame: ObjectFrame, positions: Floats) -> Floats:
    return np.column_stack([positions * frame.tangent, np.ones(len(positions), np.float32)]) @ frame.camera_axes.T


@dataclass(frozen=True, eq=False)
class _BoxProblem:
    """Residuals of a union of boxes at the contour, then the interior, then the predicted surface."""

    positions: Floats
    samples: Floats
    is_one_sided: Array
    deviations: Floats
    weights: Floats
    is_mirrored: bool

    @classmethod
    def from_observation(cls, observation: Observation, is_mirrored: bool) -> _BoxProblem:
        groups = observation.contour, observation.interior[:400], observation.samples[:900]
        counts = [len(group) for group in groups]
        return cls(
            np.concatenate(groups[:2]),
            groups[2],
            np.repeat([False, True, False], counts),
            np.repeat([CONTOUR_DEVIATION, CONTOUR_DEVIATION, SURFACE_DEVIATION], counts),
            np.repeat(np.divide([CONTOUR_WEIGHT, INTERIOR_WEIGHT, SURFACE_WEIGHT], counts), counts),
            is_mirrored,
        )

    def compute_distances(self, frame: ObjectFrame, boxes: Floats) -> Floats:
        """Return (..., residual_count) distances to `boxes` of shape (..., 1, 8) or (..., residual_count, 8)."""
        ray_count = len(self.positions)
        ray_boxes, point_boxes = (boxes, boxes) if boxes.shape[-2] == 1 else np.split(boxes, [ray_count], axis=-2)
        ray_distances = compute_ray_distances(ray_boxes, frame.camera_position, _compute_rays(frame, self.positions))
        return np.concatenate(
            [ray_distances, compute_point_distances(point_boxes, frame.from_frustum(self.samples))], -1
        )

    def compute_cost(self, distances: Floats) -> float:
        residuals = np.where(self.is_one_sided, np.maximum(distances, 0), distances) / self.deviations
        return float(self.weights @ np.log1p(np.minimum(residuals**2, 100))) / 2

    def refine_boxes(
        self, frame: ObjectFrame, boxes: Floats, frame_deviations: dict[str, float], scales: Floats
    ) -> tuple[ObjectFrame, Floats]:
        """Take a damped Gauss-Newton step for each of `scales`, which widens the Cauchy loss in that step."""
        names, rows, step = tuple(frame_deviations), np.arange(len(self.weights)), 2e-3
        means, deviations = frame.get_parameters(names), np.array(list(frame_deviations.values()))
        frame_scores, initial_boxes = np.zeros(len(names)), boxes
        is_centered = self.is_mirrored & (boxes[:, 0] == 0)
        for scale in scales:
            instances, sources = _add_twins(boxes, self.is_mirrored)
            all_distances = self.compute_distances(frame, instances[:, None])
            nearest = all_distances.argmin(axis=0)
            distances, active = all_distances[nearest, rows], instances[nearest]
            # A residual depends on one box, so one perturbation gives a column for every box.
            signs = np.where((nearest >= len(boxes))[:, None], MIRROR_SIGNS, np.float32(1))
            perturbed = active + step * np.eye(8, dtype=np.float32)[:, None] * signs
            jacobian = np.zeros((len(rows), boxes.size + len(names)), np.float32)
            columns = 8 * sources[nearest] + np.arange(8)[:, None]
            jacobian[rows, columns] = (self.compute_distances(frame, perturbed) - distances) / step
            for index, row in enumerate(np.eye(len(names))):
                moved = frame.with_parameters(names, means + deviations * (frame_scores + 0.05 * row))
                jacobian[:, boxes.size + index] = (self.compute_distances(moved, active) - distances) / 0.05
            weights = self.weights / ((scale * self.deviations) ** 2 + distances**2)
            weights *= ~(self.is_one_sided & (distances < 0)) & (np.abs(distances) < 10 * self.deviations)

            precisions = np.full(boxes.shape, 1 / 0.1**2)
            precisions[:, 6:] = SHEAR_COST / np.maximum(np.abs(boxes[:, 6:]), 0.02 * scale**2)
            precisions[np.ix_(is_centered, [0, 6])] = 1e12
            offsets = np.append(boxes - initial_boxes * (np.arange(8) < 6), frame_scores)
            priors = np.append(precisions, np.full(len(names), 4.0))
            weighted = jacobian.T * weights.astype(np.float32)
            hessian = (weighted @ jacobian).astype(np.float64)
            hessian += np.diag(priors + 0.03 * hessian.diagonal())
            update = -np.linalg.solve(hessian, weighted @ distances + priors * offsets)
            boxes = boxes + np.clip(update[: boxes.size], -0.05, 0.05).reshape(boxes.shape).astype(np.float32)
            boxes[:, 3:6] = np.maximum(boxes[:, 3:6], MIN_HALF_SIDE)
            boxes[np.ix_(is_centered, [0, 6])] = 0
            frame_scores += update[boxes.size :]
            frame = frame.with_parameters(names, means + deviations * frame_scores)
        return frame, boxes

    def prune_boxes(self, frame: ObjectFrame, boxes: Floats) -> Floats:
        """Remove the boxes that explain less than MIN_BOX_GAIN, least useful first."""
        instances, sources = _add_twins(boxes, self.is_mirrored)
        distances, kept = self.compute_distances(frame, instances[:, None]), list(range(len(boxes)))
        distances = np.array([distances[sources == index].min(axis=0) for index in kept])
        while len(kept) > 1:
            costs = [self.compute_cost(distances[np.delete(kept, index)].min(axis=0)) for index in range(len(kept))]
            if min(costs) - self.compute_cost(distances[kept].min(axis=0)) > MIN_BOX_GAIN:
                break
            del kept[int(np.argmin(costs))]
        return boxes[kept]


def _join_boxes(boxes: Floats, is_mirrored: bool) -> Floats:
    """Align nearly coplanar faces, and lengthen boxes across the narrowest gaps until their union is connected."""
    boxes = boxes.copy()
    boxes[:, 6:] *= np.abs(boxes[:, 6:]) > 0.04
    is_centered = is_mirrored & (boxes[:, 0] == 0)
    faces = np.stack([boxes[:, :3] - boxes[:, 3:6], boxes[:, :3] + boxes[:, 3:6]])
    for index in range(1, len(boxes)):
        differences = faces[:, :index] - faces[:, index, None]
        nearest = np.take_along_axis(differences, np.abs(differences).argmin(axis=1)[:, None], axis=1)[:, 0]
        faces[:, index] += nearest * (np.abs(nearest) < np.minimum(2 * PIXEL, boxes[index, 3:6] / 2))
    for _ in boxes:
        gaps = np.maximum(faces[0][:, None] - faces[1], faces[0] - faces[1][:, None]) + 2 * PIXEL
        component_count, labels = connected_components((gaps <= 1e-6).all(axis=2), directed=False)
        if component_count == 1:
            break
        volumes = np.ptp(faces, axis=0).prod(axis=1)
        sections = volumes[:, None] / np.ptp(faces, axis=0)
        added_volumes = (np.maximum(gaps, 0) * (sections[:, None] + 0.01)).sum(axis=2)
        added_volumes[labels[:, None] == labels] = np.inf
        grown, target = np.unravel_index(added_volumes.argmin(), added_volumes.shape)
        faces[0, grown] = np.minimum(faces[0, grown], faces[1, target] - 2 * PIXEL)
        faces[1, grown] = np.maximum(faces[1, grown], faces[0, target] + 2 * PIXEL)
    faces[0, is_centered, 0] = -faces[1, is_centered, 0]
    centers = faces.mean(axis=0)
    centers[:, :2] += boxes[:, 6:] * (centers[:, 2:] - boxes[:, 2:3])
    return np.hstack([centers, np.ptp(faces, axis=0) / 2, boxes[:, 6:]])


def fit_boxes(observation: Observation, solid: Solid, is_frame_fixed: bool = False) -> Solid | None:
    """Return a union of boxes along the axes of the frame of `solid`, with its mirror symmetry if it has one."""
    boxes, frame, is_mirrored = _decompose_solid(observation, solid), solid.frame, solid.symmetry is not None
    if not len(boxes):
        return None
    deviations = {**FRAME_DEVIATIONS, "elevation": 0.5 * observation.elevation_deviation}
    deviations = DEPTH_DEVIATIONS if is_frame_fixed else deviations
    problem = _BoxProblem.from_observation(observation, is_mirrored)
    frame, boxes = problem.refine_boxes(frame, boxes, deviations, np.linspace(3, 1.5, 5))
    frame, boxes = problem.refine_boxes(frame, problem.prune_boxes(frame, boxes), deviations, np.linspace(2.5, 1, 6))
    frame, boxes = problem.refine_boxes(frame, problem.prune_boxes(frame, boxes), deviations, np.ones(3))
    instances, _ = _add_twins(_join_boxes(boxes, is_mirrored), is_mirrored)

    def compute_sdf(points: Floats) -> Floats:
        contiguous = np.moveaxis(np.ascontiguousarray(np.moveaxis(points, -1, 0)), 0, -1)
        distances = compute_point_distances(instances[0], contiguous)
        for box in instances[1:]:
            np.minimum(distances, compute_point_distances(box, contiguous), out=distances)
        return distances

    description = "1 box" if len(instances) == 1 else f"{len(instances)} boxes"
    return replace(solid, description=description, frame=frame, sdf=compute_sdf, is_sharp=True)
