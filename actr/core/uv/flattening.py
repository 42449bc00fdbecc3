"""Flattening a chart: a least squares conformal map (Lévy et al. 2002), relaxed by ARAP (Liu et al. 2008).

Points in the plane are complex numbers here. A triangle's linear map is `w = a z + b conj(z)`, and its singular values
are `|a| + |b|` and `|a| - |b|`.
"""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Array, Floats, Ints, compute_norm
from actr.core.geometry.rasterization import rasterize_uv
from actr.core.geometry.topology import get_next_half_edges, label_corner_vertices
from actr.core.uv.solver import BlockTridiagonalSolver, order_breadth_first

MAX_MEAN_STRETCH = 1.22
"""The limit on the area-weighted mean over a chart of `max(largest singular value, 1 / smallest)`."""
SEVERE_STRETCH, MAX_SEVERE_FRACTION = 2.0, 0.015
"""At most this fraction of a chart's area may exceed that stretch."""
MAX_FLIPPED_FRACTION = 2e-5
RELAXATION_STEPS = 4
MAX_BLOCK_SIZE = 500
"""A chart with a larger breadth-first level is cheaper to split than to factorize."""
OVERLAP_SAMPLE_COUNT = 6000
REPAIR_STEPS, MAX_REPAIRABLE_SAMPLE_COUNT = 6, 200


class _Chart:
    """The triangles of a chart, each laid isometrically in the plane."""

    def __init__(self, corners: Floats, faces: Ints) -> None:
        self.faces, self.vertex_count = faces, int(faces.max()) + 1
        lengths = compute_norm(corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]])
        perimeters = lengths.sum(axis=1)
        # Lengthening all three edges alike gives a degenerate triangle an area (Sharp and Crane 2020).
        slack = perimeters - 2 * lengths.max(axis=1)
        lengths += (np.maximum(2e-4 * perimeters - slack, 0) + 1e-6 * perimeters.max() + 1e-12)[:, None]
        x = (lengths[:, 1] ** 2 + lengths[:, 2] ** 2 - lengths[:, 0] ** 2) / (2 * lengths[:, 2])
        apex = x + 1j * np.sqrt(lengths[:, 1] ** 2 - x**2)
        self.edges = np.column_stack([apex - lengths[:, 2], -apex, lengths[:, 2]])
        """(n, 3): the edge opposite each corner."""
        self.areas = lengths[:, 2] * apex.imag / 2

    def compute_jacobians(self, points: Array) -> tuple[Array, Array]:
        """Return each triangle's `a` and `b` for the (vertex_count) `points`."""
        corners, denominator = points[self.faces], 4j * self.areas
        conformal = np.einsum("nk,nk->n", self.edges.conj(), corners) / denominator
        return conformal, np.einsum("nk,nk->n", self.edges, corners) / -denominator

    def find_flipped_faces(self, points: Array) -> Array:
        conformal, anticonformal = np.abs(self.compute_jacobians(points))
        return conformal <= anticonformal

    def sum_at_vertices(self, corner_values: Array) -> Array:
        """Return the (vertex_count) sums of the complex (n, 3) `corner_values`."""
        indices, values = self.faces.ravel(), corner_values.ravel()
        return np.bincount(indices, values.real) + 1j * np.bincount(indices, values.imag)

    def average_neighbors(self, points: Array) -> Array:
        corners = points[self.faces]
        return self.sum_at_vertices(corners.sum(axis=1, keepdims=True) - corners) / (
            2 * np.bincount(self.faces.ravel())
        )

    def normalize_area(self, points: Array) -> Array:
        conformal, anticonformal = np.abs(self.compute_jacobians(points))
        return points / np.sqrt(np.average(np.abs(conformal**2 - anticonformal**2), weights=self.areas) + 1e-30)

    def compute_stretch(self, points: Array) -> Floats:
        """Return each triangle's stretch, from 1 (isometric) to 10 (collapsed or flipped)."""
        conformal, anticonformal = np.abs(self.compute_jacobians(points))
        return np.clip(np.maximum(conformal + anticonformal, 1 / np.maximum(conformal - anticonformal, 0.1)), 1, 10)

    def is_acceptable(self, points: Array) -> bool:
        stretch, weights = self.compute_stretch(points), self.areas / self.areas.sum()
        return bool(
            weights @ stretch <= MAX_MEAN_STRETCH
            and weights @ (stretch > SEVERE_STRETCH) <= MAX_SEVERE_FRACTION
            and weights @ self.find_flipped_faces(points) <= MAX_FLIPPED_FRACTION
        )


def _untangle_faces(chart: _Chart, points: Array, conformal_points: Array, is_boundary: Array) -> Array:
    """Return `points` with each flipped triangle moved toward its shape in `conformal_points`, then smoothed."""
    points = points.copy()
    for step in range(12):
        is_flipped = chart.find_flipped_faces(points)
        if not is_flipped.any():
            break
        flipped = chart.faces[is_flipped]
        if step % 3 == 1:
            interior = flipped[~is_boundary[flipped]]
            points[interior] = (points[interior] + chart.average_neighbors(points)[interior]) / 2
            continue
        centers = points[flipped].mean(axis=1, keepdims=True)
        shapes = conformal_points[flipped] - conformal_points[flipped].mean(axis=1, keepdims=True)
        similarity = (shapes.conj() * (points[flipped] - centers)).sum(axis=1) / (np.abs(shapes) ** 2 + 1e-60).sum(
            axis=1
        )
        points[flipped] = centers + similarity[:, None] * shapes
    return points


def _find_overlapping_faces(uv: Floats, area: float) -> Ints:
    """Return the indices of the (n, 3, 2) triangles `uv` that share a grid point, once for each such point."""
    sample_count = min(OVERLAP_SAMPLE_COUNT, 200 + 30 * len(uv))
    batches = list(rasterize_uv((uv - uv.min(axis=(0, 1))) * np.sqrt(sample_count / area), 1))
    if not batches:
        return np.zeros(0, np.int64)
    codes = np.concatenate([texels.rows << 32 | texels.columns for texels in batches])
    _, code_indices, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return np.concatenate([texels.faces for texels in batches])[counts[code_indices] > 1]


def _repair_layout(chart: _Chart, points: Array, conformal_points: Array, is_boundary: Array) -> Floats | None:
    """Return the (n, 3, 2) UVs of `points` with local flips and overlaps removed; None if that fails."""
    for _ in range(REPAIR_STEPS):
        points = _untangle_faces(chart, points, conformal_points, is_boundary)
        if not chart.is_acceptable(points):
            break
        uv = points[chart.faces].view(np.float64).reshape(-1, 3, 2)
        overlapping = _find_overlapping_faces(uv, float(chart.areas.sum()))
        if not len(overlapping):
            return uv
        if len(overlapping) > MAX_REPAIRABLE_SAMPLE_COUNT:
            break
        # Pulling the outline inward opens the slits whose two sides have crossed.
        vertices = chart.faces[overlapping][is_boundary[chart.faces[overlapping]]]
        points[vertices] += 0.3 * (chart.average_neighbors(points) - points)[vertices]
    return None


def flatten_chart(corners: Floats, twins: Ints) -> Floats | None:
    """Return (n, 3, 2) UVs at the surface's scale, or None if the chart overlaps itself or stretches too much.

    corners: (n, 3, 3) positions of the triangles of one connected chart. A single triangle always succeeds.
    twins: (3 n) opposite half-edges within the chart, -1 on its boundary and its cuts.
    """
    if len(corners) == 1:
        edges = _Chart(corners, np.array([[0, 1, 2]])).edges
        return np.array([[0, edges[0, 2], -edges[0, 1]]]).view(np.float64).reshape(1, 3, 2)
    boundary = np.flatnonzero(twins < 0)
    if not len(boundary):
        return None
    faces, positions = label_corner_vertices(twins), corners.reshape(-1, 3)[boundary]
    first_pin = int(compute_norm(positions - positions.mean(axis=0)).argmax())
    order, offsets = order_breadth_first(faces, int(faces.flat[boundary[first_pin]]))
    if np.diff(offsets).max() > MAX_BLOCK_SIZE:
        return None
    chart = _Chart(corners, np.argsort(order)[faces])
    boundary_vertices = chart.faces.flat[get_next_half_edges(boundary)]
    pins = np.array([0, boundary_vertices.max()])
    rows = np.append(np.repeat(chart.faces, 3, axis=1), pins)
    columns = np.append(np.tile(chart.faces, 3), pins)
    entries = (chart.edges.conj()[:, :, None] * chart.edges[:, None] / chart.areas[:, None, None]).ravel()
    try:
        right_side = np.zeros(chart.vertex_count, complex)
        right_side[pins[1]] = 1
        points = BlockTridiagonalSolver(offsets, rows, columns, np.append(entries, [1, 1])).solve(right_side)
        points = conformal_points = chart.normalize_area(points)
        if np.average(chart.compute_stretch(points), weights=chart.areas) > 1.03:
            solver = BlockTridiagonalSolver(offsets, rows, columns, np.append(entries.real, [1, 0]))
            for _ in range(RELAXATION_STEPS):
                rotations = np.exp(1j * np.angle(chart.compute_jacobians(points)[0]))
                right_side = chart.sum_at_vertices(2j * chart.edges * rotations[:, None])
                points = solver.solve(right_side.view(np.float64).reshape(-1, 2)).view(complex).ravel()
            points = chart.normalize_area(points)
    except np.linalg.LinAlgError:
        return None
    if not np.average(chart.compute_stretch(points), weights=chart.areas) <= MAX_MEAN_STRETCH:
        return None
    is_boundary = np.bincount(boundary_vertices, minlength=chart.vertex_count) > 0
    return _repair_layout(chart, points, conformal_points, is_boundary)
