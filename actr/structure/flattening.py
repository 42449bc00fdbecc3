"""Flat bases and tops."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats
from actr.structure.fields import Sdf
from actr.structure.frame import ObjectFrame
from actr.structure.observation import PIXEL, Observation

BASE, TOP = -1, 1
MIN_FLATNESS = {BASE: 0.42, TOP: 0.6}
"""A sphere has a flatness of 0.25, and a cylinder of 1."""
MAX_FILL_HEIGHT = 0.08


def measure_flatness(observation: Observation, end: int) -> float:
    """Return the nearly horizontal fraction of the projected area in the quarter of the prediction at `end`."""
    heights = end * observation.frame.from_frustum(observation.samples)[:, 2]
    cosines = np.maximum(end * observation.normals[heights > heights.max() - np.ptp(heights) / 4, 2], 0)
    return float(cosines[cosines > 0.9].sum() / max(cosines.sum(), 1e-9))


def _find_end_height(observation: Observation, frame: ObjectFrame, sdf: Sdf, end: int) -> float:
    """Return the innermost `end` * Z at which `sdf` can be cut without receding from the silhouette."""
    points = observation.sample_rays(frame, observation.contour, 128)
    distances = sdf(points)
    minima = distances.min(axis=1)
    is_tangent = distances < np.maximum(minima, 0)[:, None] + 0.5 * PIXEL
    heights = np.where(is_tangent, end * points[..., 2], np.inf).min(axis=1)[minima < 4 * PIXEL]
    return float(np.percentile(heights, 98)) if len(heights) else np.inf


def flatten_end(
    observation: Observation, frame: ObjectFrame, body: Sdf, hull: Sdf, end: int, taper: float = 0.0
) -> Sdf:
    """Return `body` with a planar face at `end`, BASE or TOP, if the prediction is nearly flat there.

    The rounded rim is filled out to the plane, receding by `taper` per unit of height.
    The caller intersects the result with `hull`, which bounds the prop.
    """
    if frame.tilt or measure_flatness(observation, end) < MIN_FLATNESS[end]:
        return body
    sample_heights = end * frame.from_frustum(observation.samples)[:, 2]
    fill_height = min(MAX_FILL_HEIGHT, 0.2 * float(np.ptp(sample_heights)))
    level = _find_end_height(observation, frame, lambda points: np.maximum(body(points), hull(points)), end)
    # Where the end is hidden behind the prop, the silhouette gives only a bound.
    is_flat = (end * observation.normals[:, 2] > 0.9) & (
        sample_heights > sample_heights.max() - np.ptp(sample_heights) / 4
    )
    level = max(level, float(np.percentile(sample_heights[is_flat], 25)))

    def compute_sdf(points: Floats) -> Floats:
        distances, heights = body(points), end * points[..., 2]
        is_near = heights > level - fill_height
        section = points[is_near]
        section[:, 2] = end * (level - fill_height)
        distances[is_near] = np.minimum(
            distances[is_near], body(section) + taper * (heights[is_near] - level + fill_height)
        )
        return np.maximum(distances, heights - level)

    return compute_sdf
