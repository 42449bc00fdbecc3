"""Smooth lighting on a surface, interpolated from scattered samples by position and normal."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats, Ints
from actr.core.mesh import CUBE_CORNERS

MAX_CELLS_PER_AXIS = 256
_MIN_WEIGHT = 0.05
"""In samples. Below it, a point takes more of its value from a coarser grid."""
_COARSENING = 4


class IrradianceGrid:
    """Each grid node holds a weighted mean for each of the six axis directions, so that facing surfaces do not mix."""

    def __init__(self, bounds: Floats, cell_size: float, points: Floats, normals: Floats, colors: Floats) -> None:
        """Accumulate (n, 3) `colors` at (n, 3) `points` with unit `normals`, inside the (2, 3) `bounds`."""
        extent = bounds[1] - bounds[0]
        self._origin, self._cell_size = bounds[0], max(cell_size, float(extent.max()) / MAX_CELLS_PER_AXIS)
        self._shape = (extent / self._cell_size).astype(int) + 2
        self._strides = np.array([self._shape[1] * self._shape[2], self._shape[2], 1], np.int32)
        nodes, node_weights = self._locate_nodes(points)
        # Row 0 stays empty, for the nodes without samples.
        self._rows = np.zeros(self._shape.prod(), np.int32)
        self._rows[nodes] = 1
        used_nodes = np.flatnonzero(self._rows)
        self._rows[used_nodes] = 6 * np.arange(1, len(used_nodes) + 1)
        directions, direction_weights = self._split_normals(normals)
        entries = (self._rows[nodes][:, None] + directions).ravel()
        weights = node_weights[:, None] * direction_weights
        sums = [np.bincount(entries, (weights * value).ravel(), 6 * len(used_nodes) + 6) for value in (*colors.T, 1)]
        self._sums = np.column_stack(sums).astype(np.float32)
        self._mean_color = colors.mean(axis=0)
        self._coarser = None
        if self._shape.max() > 2 * _COARSENING:
            subset = np.s_[::_COARSENING]
            self._coarser = IrradianceGrid(
                bounds, _COARSENING * self._cell_size, points[subset], normals[subset], colors[subset]
            )

    def _locate_nodes(self, points: Floats) -> tuple[Ints, Floats]:
        """Return the (8, n) flat indices and trilinear weights of the nodes around (n, 3) `points`."""
        positions = np.ascontiguousarray((points - self._origin).T, np.float32) / np.float32(self._cell_size)
        positions = np.clip(positions, 0, (self._shape[:, None] - 1.001).astype(np.float32))
        cells = np.floor(positions)
        x, y, z = np.stack([1 - (positions - cells), positions - cells], axis=1)
        first_nodes = (cells.astype(np.int32) * self._strides[:, None]).sum(axis=0)
        weights = x[:, None, None] * y[:, None] * z
        return first_nodes + (CUBE_CORNERS @ self._strides)[:, None], weights.reshape(8, len(points))

    @staticmethod
    def _split_normals(normals: Floats) -> tuple[Ints, Floats]:
        """Return the (3, n) axis directions, from 0 to 5, that (n, 3) `normals` lean to, and their weights."""
        components = np.ascontiguousarray(normals.T, np.float32)
        return np.add(components < 0, np.array([[0], [2], [4]], np.int32)), np.square(np.square(components))

    def sample_colors(self, points: Floats, normals: Floats) -> Floats:
        """Return the (n, 3) colors at (n, 3) `points` with unit `normals`."""
        directions, direction_weights = self._split_normals(normals)
        nodes, node_weights = self._locate_nodes(points)
        entries = (self._rows.take(nodes)[:, None] + directions).reshape(24, len(points))
        weights = np.ascontiguousarray((node_weights[:, None] * direction_weights).reshape(24, len(points)).T)
        sums = (weights[:, None] @ self._sums.take(entries.T, axis=0))[:, 0]
        sparse = np.flatnonzero(sums[:, 3] < _MIN_WEIGHT)
        fallback = self._coarser.sample_colors(points[sparse], normals[sparse]) if self._coarser else self._mean_color
        sums[sparse, :3] += (_MIN_WEIGHT - sums[sparse, 3:]) * fallback
        return sums[:, :3] / np.maximum(sums[:, 3:], _MIN_WEIGHT)
