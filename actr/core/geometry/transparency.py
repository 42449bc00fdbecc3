"""Where a mesh's materials let a camera see through it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Array, Floats, Ints

OPAQUE, GLASS, CLEAR = 0, 1, 2
"""Transparency levels. GLASS is a surface that hides nothing; CLEAR, with an alpha under 0.5, is no surface at all."""


@dataclass(frozen=True, eq=False)
class Transparency:
    face_maps: Ints
    """(faces) indices into `maps`, or -1 for a face that is opaque everywhere."""
    maps: tuple[Array, ...]
    """Each (height, width) uint8 transparency levels, with row 0 at v = 0."""
    wrap_modes: tuple[str, ...]
    """For each map, two letters for u and v: `r` repeats, `m` mirrors, `e` extends the edge."""
    uv: Floats
    """(faces, 3, 2) coordinates into the maps, for each corner."""

    def sample_levels(self, faces: Ints, barycentrics: Floats) -> Array:
        """Return the (n) transparency levels at the points given by (n) `faces` and (n, 3) `barycentrics`."""
        levels, map_indices = np.full(len(faces), OPAQUE, np.uint8), self.face_maps[faces]
        uv = np.einsum("nkc,nk->nc", self.uv[faces], barycentrics)
        for map_index in np.unique(map_indices[map_indices >= 0]):
            selected, level_map = np.flatnonzero(map_indices == map_index), self.maps[map_index]
            columns, rows = map(_wrap_coordinates, uv[selected].T, level_map.shape[::-1], self.wrap_modes[map_index])
            levels[selected] = level_map[rows, columns]
        return levels


def _wrap_coordinates(coordinates: Floats, size: int, mode: str) -> Ints:
    """Return the texel indices of (n) `coordinates` along an axis of `size` texels."""
    indices = np.floor(coordinates * size).astype(np.int64)
    if mode == "e":
        return indices.clip(0, size - 1)
    if mode == "m":
        return np.minimum(indices % (2 * size), (-1 - indices) % (2 * size))
    return indices % size
