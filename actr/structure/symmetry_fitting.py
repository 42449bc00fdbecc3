"""Fitting a mirror plane or a rotation axis, together with the camera and a correction of the predicted depth.

A symmetry maps each surface point to another, which must lie on the predicted surface and, as a second view of the
prop, inside the silhouette. The second condition does not depend on the predicted depth.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from actr.core.arrays import Floats
from actr.core.geometry.symmetry import Symmetry
from actr.structure.frame import ObjectFrame
from actr.structure.observation import Observation
from actr.structure.vanishing_points import LOG_TANGENT_DEVIATION

MIRROR = Symmetry("mirror", (0, 0, 0), (1, 0, 0))
REVOLUTION = Symmetry("radial", (0, 0, 0), (0, 0, 1))
"""The symmetries as they are in the object frame."""

SAMPLE_COUNT = 700
SURFACE_DEVIATION, SILHOUETTE_DEVIATION = 0.05, 0.02
INDEPENDENT_SAMPLE_COUNT = 60
"""Neighboring samples err together, so the mean residual counts only this many times against the priors."""
DEPTH_DEVIATIONS = {"log_depth_scale": 0.12, "shear_x": 0.1, "shear_y": 0.07}


@dataclass(frozen=True)
class SymmetryFit:
    frame: ObjectFrame
    symmetry: Symmetry
    """In the object frame."""
    cost: float
    """The mean robust squared residual, with the priors. 0 for exact symmetry."""


def _compute_residuals(observation: Observation, frame: ObjectFrame, transforms: Floats) -> Floats:
    """Return Cauchy residuals of the samples, each mapped by one of the (n, 3, 3) `transforms`, with mean squares."""
    points = frame.from_frustum(observation.samples[: len(transforms)])
    mapped = frame.to_frustum(np.einsum("nij,nj->ni", transforms, points))
    surface = observation.shape(mapped) / SURFACE_DEVIATION
    silhouette = np.maximum(observation.silhouette(mapped[:, :2]), 0) / SILHOUETTE_DEVIATION
    residuals = np.concatenate([surface, silhouette]).astype(np.float64)
    return np.sign(residuals) * np.sqrt(np.log1p(residuals**2) / len(transforms))


def _assign_transforms(symmetry: Symmetry, sample_count: int = SAMPLE_COUNT) -> Floats:
    linear = symmetry.compute_transforms()[:, :3, :3]
    return linear[np.arange(sample_count) % len(linear)]


def refine_symmetry(
    observation: Observation, frame: ObjectFrame, symmetry: Symmetry, deviations: dict[str, float]
) -> SymmetryFit:
    """Optimize the parameters of `frame` that `deviations` names, each with a Gaussian prior about its value."""
    names = tuple(name for name, deviation in deviations.items() if deviation > 0)
    means, scales = frame.get_parameters(names), np.array([deviations[name] for name in names])
    transforms = _assign_transforms(symmetry)

    def compute_residuals(scores: Floats) -> Floats:
        residuals = _compute_residuals(observation, frame.with_parameters(names, means + scales * scores), transforms)
        return np.append(residuals, scores / np.sqrt(INDEPENDENT_SAMPLE_COUNT))

    def compute_jacobian(scores: Floats) -> Floats:
        # The step is wide, because the fields are piecewise linear.
        residuals, step = compute_residuals(scores), 0.02
        return (
            np.column_stack([compute_residuals(scores + step * row) - residuals for row in np.eye(len(names))]) / step
        )

    solution = least_squares(compute_residuals, np.zeros(len(names)), compute_jacobian, ftol=3e-3, max_nfev=12)
    return SymmetryFit(frame.with_parameters(names, means + scales * solution.x), symmetry, 2 * float(solution.cost))


def _get_camera_deviations(observation: Observation) -> dict[str, float]:
    return {"elevation": observation.elevation_deviation / 2, "log_tangent": LOG_TANGENT_DEVIATION / 2}


def _center_plane(observation: Observation, frame: ObjectFrame) -> tuple[float, ObjectFrame]:
    """Return the lowest cost among a few planes parallel to that of `frame`, and the frame of that plane."""
    x = frame.from_frustum(observation.samples)[:, 0]
    transforms = _assign_transforms(MIRROR, 300)
    frames = [
        replace(frame, offset_x=frame.offset_x + float(offset))
        for offset in (x.mean(), np.percentile(x, [2, 98]).mean())
    ]
    costs = [float((_compute_residuals(observation, candidate, transforms) ** 2).sum()) for candidate in frames]
    return min(costs), frames[int(np.argmin(costs))]


def fit_mirror_planes(observation: Observation) -> list[SymmetryFit]:
    """Return the locally best upright mirror planes at any yaw, best first."""
    scan = [_center_plane(observation, replace(observation.frame, yaw=float(yaw))) for yaw in range(-90, 90, 6)]
    costs = np.array([cost for cost, _ in scan])
    minima = np.flatnonzero((costs <= np.roll(costs, 1)) & (costs <= np.roll(costs, -1)))
    deviations = {"yaw": 20.0, "offset_x": 0.3, **_get_camera_deviations(observation), **DEPTH_DEVIATIONS}
    starts = minima[costs[minima].argsort()][:3]
    fits = [refine_symmetry(observation, scan[index][1], MIRROR, deviations) for index in starts]
    return sorted(fits, key=lambda fit: fit.cost)


def fit_aligned_mirror_planes(observation: Observation, frame: ObjectFrame) -> list[SymmetryFit]:
    """Return the mirror planes normal to the two horizontal axes of `frame`, whose camera is kept. Best first."""
    starts = [_center_plane(observation, replace(frame, yaw=frame.yaw + yaw))[1] for yaw in (0, 90)]
    fits = [refine_symmetry(observation, start, MIRROR, {"offset_x": 0.3, **DEPTH_DEVIATIONS}) for start in starts]
    return sorted(fits, key=lambda fit: fit.cost)


def fit_rotation_axis(observation: Observation, order: int = 0) -> SymmetryFit:
    """Return the best upright axis of `order`-fold symmetry, or of revolution for `order` 0."""
    x, y, _ = observation.frame.from_frustum(observation.samples).mean(axis=0).tolist()
    deviations = {"offset_x": 0.3, "offset_y": 0.3, **_get_camera_deviations(observation), **DEPTH_DEVIATIONS}
    start = replace(observation.frame, offset_x=x, offset_y=y)
    return refine_symmetry(observation, start, replace(REVOLUTION, order=order), deviations)
