"""Choosing the symmetries that hold for the texture, and not only for the shape."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from actr.core.arrays import Floats, compute_norm
from actr.core.cameras import compute_direction
from actr.core.geometry.symmetry import Symmetry
from actr.generate.synthesis.exemplars import APPEARANCE
from actr.generate.synthesis.quilting import MAX_SOURCE_COST, SEEN, Patch, Quilt

MAX_SHAPE_ERROR = 0.04
"""Mean distance from the reflected surface to the surface, in longest sides."""
UNIQUE_PLANE_RATIO = 1.6
"""A plane is the only plane of symmetry if the perpendicular one has this many times its shape error."""
MIN_ELONGATION = 1.5
"""Of the shape along a plane to across it, for a plane that nothing else supports."""
MIN_OVERLAP, MIN_CORRELATION = 0.2, 0.5
MIN_DISPLACEMENT = 0.06
"""Points that a symmetry moves less than this agree with themselves, and are no evidence for it."""


@dataclass(frozen=True)
class ColorAgreement:
    overlap: float
    """Fraction of the seen surface that a transform maps onto seen surface."""
    correlation: float
    """Between the colors before and after the transform, within the overlap."""

    @property
    def is_confirmed(self) -> bool:
        return self.overlap > MIN_OVERLAP and self.correlation > MIN_CORRELATION

    @property
    def is_refuted(self) -> bool:
        return self.overlap > MIN_OVERLAP and not self.is_confirmed


def measure_color_agreement(quilt: Quilt, transform: Floats) -> ColorAgreement:
    """Compare the first exemplar with its own image under the (3, 4) `transform`."""
    nodes = np.flatnonzero(quilt.labels == SEEN)[::3]
    features, costs, _ = quilt.sample_features(0, np.stack([np.eye(4)[:3], transform]), nodes)
    points = quilt.graph.points[nodes]
    is_moved = compute_norm(points @ transform[:, :3].T + transform[:, 3] - points) > MIN_DISPLACEMENT
    is_shared = is_moved & (costs.max(axis=0) < MAX_SOURCE_COST)
    if is_shared.sum() < 10:
        return ColorAgreement(0, 0)
    colors = features[:, is_shared, APPEARANCE]
    before, after = colors - colors.mean(axis=(0, 1))
    correlation = 2 * (before * after).sum() / ((before**2).sum() + (after**2).sum() + 1e-9)
    return ColorAgreement(float(is_shared.sum() / (costs[0] < MAX_SOURCE_COST).sum()), float(correlation))


def fit_mirror_planes(points: Floats, known_plane: Symmetry | None) -> list[tuple[float, Floats]]:
    """Return the shape error and the (3, 4) reflection of two planes, for (n, 3) evenly spread surface `points`.

    The first is `known_plane`, or else the best vertical plane. The second is the best one roughly perpendicular to it.
    """
    tree, probes, centroid = cKDTree(points), points[:: 1 + len(points) // 300], points.mean(axis=0)

    def rate_plane(plane: Symmetry) -> tuple[float, Floats]:
        transform = plane.compute_transforms()[0, :3]
        distances = tree.query(probes @ transform[:, :3].T + transform[:, 3], eps=0.5, distance_upper_bound=0.1)[0]
        return float(np.minimum(distances, 0.1).mean()), transform

    def search_plane(azimuths: Floats) -> Symmetry:
        for offsets in (np.arange(-3, 4, 1.5), 0):
            planes = {
                azimuth: Symmetry("mirror", tuple(centroid), tuple(compute_direction(0.0, azimuth)))
                for azimuth in azimuths
            }
            best_azimuth, plane = min(planes.items(), key=lambda item: rate_plane(item[1])[0])
            azimuths = best_azimuth + offsets
        return plane

    first = known_plane or search_plane(np.arange(0.0, 180, 6))
    azimuth = np.degrees(np.arctan2(first.direction[0], -first.direction[1]))
    return [rate_plane(first), rate_plane(search_plane(azimuth + np.arange(72.0, 109, 6)))]


def measure_elongation(points: Floats, reflection: Floats) -> float:
    """Return the horizontal spread of (n, 3) `points` along the plane of the (3, 4) `reflection` to that across it."""
    projection = (np.eye(3) - reflection[:, :3]) / 2
    offsets = points - points.mean(axis=0)
    across = offsets @ projection
    return float(np.sqrt(((offsets - across)[:, :2] ** 2).sum() / max((across**2).sum(), 1e-12)))


def list_symmetric_patches(quilt: Quilt, symmetry: Symmetry | None) -> list[Patch]:
    """Return the patches that copy the exemplars across the prop's symmetries. `symmetry` is that of its shape.

    Shape alone cannot tell a clock's two sides from its front and back. Features such as a dial are therefore copied
    only if the colors confirm the symmetry, or if the shape has no other plane, as with a shoe. Otherwise only
    materials are, and only across a plane along which the prop is long.
    """
    candidates: list[tuple[Floats, bool]] = []
    if symmetry is not None and symmetry.kind == "radial":
        rotations = symmetry.compute_transforms(6)[:, :3]
        if measure_color_agreement(quilt, rotations[0]).is_confirmed:
            candidates = [(rotation, True) for rotation in rotations[:: 1 + len(rotations) // 8]]
    if not candidates:
        planes = fit_mirror_planes(quilt.graph.points, symmetry if symmetry and symmetry.kind == "mirror" else None)
        is_unique = planes[1][0] > UNIQUE_PLANE_RATIO * planes[0][0] and planes[1][0] > 0.75 * MAX_SHAPE_ERROR
        rated = [
            (transform, measure_color_agreement(quilt, transform))
            for error, transform in planes
            if error < MAX_SHAPE_ERROR
        ]
        confirmed = [(transform, True) for transform, agreement in rated if agreement.is_confirmed]
        possible = [
            (transform, is_unique)
            for transform, agreement in rated
            if not agreement.is_refuted
            and (is_unique or measure_elongation(quilt.graph.points, transform) > MIN_ELONGATION)
        ]
        candidates = (confirmed + possible)[:1]
    return [
        Patch(index, transform, is_symmetry=True, copies_features=copies_features)
        for transform, copies_features in candidates
        for index in range(len(quilt.exemplars))
    ]
