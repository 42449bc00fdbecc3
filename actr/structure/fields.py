"""Scalar fields on regular grids."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from actr.core.arrays import Floats, Ints

Sdf = Callable[[Floats], Floats]
"""Maps (..., 3) points to (...) approximate signed distances, negative inside."""


@dataclass(frozen=True, eq=False)
class GridField:
    """A multilinear field in any number of dimensions, which extends its border values outward."""

    origin: Floats
    spacing: float
    values: Floats

    @classmethod
    def from_bounds(cls, bounds: ArrayLike, spacing: float) -> GridField:
        """Return a zero field that covers the (low, high) corners `bounds`, with nodes at multiples of `spacing`."""
        low, high = np.asarray(bounds)
        first, last = np.floor(np.divide(low, spacing)), np.ceil(np.divide(high, spacing))
        return cls((first * spacing).astype(np.float32), spacing, np.zeros((last - first + 1).astype(int), np.float32))

    def __call__(self, points: Floats) -> Floats:
        """Interpolate at (..., dimension_count) `points`."""
        coordinates = np.moveaxis((points - self.origin) / np.float32(self.spacing), -1, 0)
        values: Floats = ndimage.map_coordinates(self.values, coordinates, np.float32, order=1, mode="nearest")
        return values

    def with_values(self, values: Floats) -> GridField:
        return GridField(self.origin, self.spacing, values)

    def get_axis(self, axis: int) -> Floats:
        """Return the node coordinates along `axis`."""
        return (self.origin[axis] + self.spacing * np.arange(self.values.shape[axis])).astype(np.float32)

    def get_nodes(self) -> Floats:
        """Return the (*shape, dimension_count) node positions."""
        return np.stack(np.meshgrid(*map(self.get_axis, range(self.values.ndim)), indexing="ij"), axis=-1)

    def locate_nodes(self, points: Floats) -> tuple[Ints, ...]:
        """Return the index of the nodes nearest to (..., dimension_count) `points`."""
        indices = np.clip(np.rint((points - self.origin) / self.spacing), 0, np.array(self.values.shape) - 1)
        return tuple(np.moveaxis(indices.astype(np.intp), -1, 0))

    def spread_maxima(self, radius: float) -> GridField:
        """Return a smooth field that keeps the height of the local maxima and widens them by about `radius`."""
        node_radius = radius / self.spacing
        dilated = ndimage.maximum_filter(self.values, 2 * round(node_radius) + 1)
        return self.with_values(ndimage.gaussian_filter(dilated, 0.6 * node_radius, mode="nearest"))
