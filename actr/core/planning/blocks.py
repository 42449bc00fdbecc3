"""Difference blocks: weighted grid cells that contain occluded surface."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, Ints
from actr.core.errors import ActrError
from actr.core.mesh import CUBE_CORNERS, CUBE_QUADS, Mesh, triangulate_quads

COLOR_LEVEL_COUNT = 12
DISPLAY_SCALE = 0.45
"""Blocks are drawn smaller than their cells, so that the prop shows between them."""
_COLOR_RAMP = np.array([[0.19, 0.25, 0.65], [0.1, 0.7, 0.75], [0.98, 0.85, 0.2], [0.9, 0.15, 0.1]])


def map_heat_colors(fractions: Floats) -> Floats:
    """Return (..., 3) sRGB colors for `fractions` from 0 (blue) to 1 (red)."""
    stops = np.linspace(0, 1, len(_COLOR_RAMP))
    return np.stack([np.interp(fractions, stops, channel) for channel in _COLOR_RAMP.T], axis=-1)


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell (i, j, k) spans i to i + 1, and so on, in the grid's own coordinates."""

    origin: Floats
    axes: Floats
    """(3, 3): each row is one cell's edge in the world. Right-handed."""

    def to_world(self, coordinates: Floats) -> Floats:
        return coordinates @ self.axes + self.origin

    def to_grid(self, points: Floats) -> Floats:
        return (points - self.origin) @ np.linalg.inv(self.axes)

    def locate_cells(self, points: Floats) -> Ints:
        return np.floor(self.to_grid(points)).astype(np.int64)


def encode_cells(cells: Ints) -> Ints:
    """Return one sortable integer for each of the (n, 3) `cells`."""
    return (cells.astype(np.int64) + 2**19) @ np.array([2**40, 2**20, 1])


@dataclass(frozen=True, eq=False)
class Blocks:
    grid: Grid
    cells: Ints
    """(n, 3)."""
    weights: Floats
    """(n,) nonnegative."""

    def __post_init__(self) -> None:
        if not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise ActrError("A block's weight must be a number that is not negative.")

    @property
    def centers(self) -> Floats:
        return self.grid.to_world(self.cells + 0.5)

    @property
    def top_weight(self) -> float:
        """The weight at the top of the color ramp: the 97th percentile, so that outliers do not compress the rest."""
        return max(float(np.percentile(self.weights, 97)) if len(self.weights) else 1, 1e-30)

    def compute_colors(self) -> Floats:
        """Return (n, 3) sRGB colors by weight."""
        return map_heat_colors(np.round(COLOR_LEVEL_COUNT * self.weights / self.top_weight) / COLOR_LEVEL_COUNT)

    def build_cubes(self) -> tuple[Floats, Ints]:
        """Return the (8n, 3) world corners and (6n, 4) quads of the displayed cubes, in block order."""
        coordinates = self.cells[:, None] + 0.5 + (CUBE_CORNERS - 0.5) * DISPLAY_SCALE
        quads = 8 * np.arange(len(self.cells))[:, None, None] + CUBE_QUADS
        return self.grid.to_world(coordinates.reshape(-1, 3)), quads.reshape(-1, 4)

    def to_mesh(self) -> Mesh:
        """Return the displayed cubes, with 12 triangles each."""
        corners, quads = self.build_cubes()
        return Mesh(corners, triangulate_quads(quads))

    def get_cell_weights(self, cells: Ints) -> Floats:
        """Return the (m,) total weights in the (m, 3) `cells`, 0 where there is no block."""
        codes, indices = np.unique(encode_cells(np.concatenate([self.cells, cells])), return_inverse=True)
        return np.bincount(indices[: len(self.cells)], self.weights, len(codes))[indices[len(self.cells) :]]
