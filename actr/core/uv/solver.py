"""A direct solver for the sparse Hermitian systems of a connected mesh. Blender has no SciPy.

In breadth-first order a vertex has neighbors only in its own level and the adjacent ones, so the matrix is block
tridiagonal, with blocks of about the square root of the vertex count.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from actr.core.arrays import Array, Ints

MIN_BLOCK_SIZE = 20
"""Smaller levels are joined, because a numpy call costs more than their arithmetic."""


def order_breadth_first(faces: Ints, first_vertex: int) -> tuple[Ints, Ints]:
    """Return the vertices of the connected (n, 3) `faces` from `first_vertex` outward, and the block offsets."""
    starts = np.repeat(faces.ravel(), 2)
    neighbors = faces[:, [1, 2, 2, 0, 0, 1]].ravel()[np.argsort(starts, kind="stable")].tolist()
    bounds = [0, *np.cumsum(np.bincount(starts)).tolist()]
    order, offsets, level, visited = list[int](), [0], [first_vertex], {first_vertex}
    while level:
        order += level
        adjacent = set[int]()
        for vertex in level:
            adjacent.update(neighbors[bounds[vertex] : bounds[vertex + 1]])
        level = sorted(adjacent - visited)
        visited.update(level)
        if len(order) - offsets[-1] >= MIN_BLOCK_SIZE or not level:
            offsets.append(len(order))
    return np.array(order), np.array(offsets)


class BlockTridiagonalSolver:
    """The block LDL factorization of a positive definite matrix, real or complex."""

    def __init__(self, offsets: Ints, rows: Ints, columns: Ints, values: Array) -> None:
        """Factorize the matrix with `values` summed at (`rows`, `columns`), whose blocks begin at `offsets`."""
        sizes = np.diff(offsets)
        first_columns = np.append(0, offsets[:-2])
        widths = offsets[1:] - first_columns
        storage_offsets = np.append(0, np.cumsum(sizes * widths))
        blocks = np.repeat(np.arange(len(sizes)), sizes)
        row_offsets = (storage_offsets[:-1] - offsets[:-1] * widths - first_columns)[blocks]
        row_offsets += np.arange(len(blocks)) * widths[blocks]
        is_stored = blocks[columns] <= blocks[rows]
        indices, values = (row_offsets[rows] + columns)[is_stored], values[is_stored]
        storage: Array = np.bincount(indices, values.real, storage_offsets[-1])
        if np.iscomplexobj(values):
            storage = storage + 1j * np.bincount(indices, values.imag, storage_offsets[-1])
        self._slices = [slice(start, end) for start, end in pairwise(offsets.tolist())]
        self._inverses: list[Array] = []
        self._multipliers: list[Array] = []
        for size, band in zip(sizes.tolist(), np.split(storage, storage_offsets[1:-1]), strict=True):
            lower, diagonal = band.reshape(size, -1)[:, :-size], band.reshape(size, -1)[:, -size:]
            if self._inverses:
                self._multipliers.append(lower @ self._inverses[-1])
                diagonal = diagonal - self._multipliers[-1] @ lower.conj().T
            self._inverses.append(np.linalg.inv(diagonal))

    def solve(self, right_side: Array) -> Array:
        """Return the solution for an (n) or (n, k) `right_side`."""
        parts = [right_side[self._slices[0]]]
        for block, multiplier in zip(self._slices[1:], self._multipliers, strict=True):
            parts.append(right_side[block] - multiplier @ parts[-1])
        solution = [self._inverses[-1] @ parts[-1]]
        for part, inverse, multiplier in zip(
            parts[-2::-1], self._inverses[-2::-1], self._multipliers[::-1], strict=True
        ):
            solution.append(inverse @ part - multiplier.conj().T @ solution[-1])
        return np.concatenate(solution[::-1])
