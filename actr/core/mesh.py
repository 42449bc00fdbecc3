"""Triangle meshes as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from actr.core.arrays import Floats, Ints, Pixels, compute_norm, normalize_vectors
from actr.core.errors import ActrError
from actr.core.geometry.transparency import Transparency

CUBE_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
CUBE_QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
"""Quads, counterclockwise seen from outside."""


@dataclass(frozen=True, eq=False)
class Material:
    """Texture maps over a mesh's UVs. Row 0 of each map is at v = 1."""

    base_color: Pixels
    """(height, width, 3) sRGB."""
    visibility: Pixels | None = None
    """(height, width): 255 where a view supplied the color, 0 where none did."""
    origin: Pixels | None = None
    """(height, width, 3) weights of each texel's source: red synthesized, green seen, blue mirrored."""


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Floats
    """(vertices, 3), world."""
    faces: Ints
    """(faces, 3), counterclockwise seen from outside."""
    uv: Floats | None = None
    """(faces, 3, 2) for each corner, with v up."""
    material: Material | None = None
    vertex_colors: Pixels | None = None
    """(vertices, 3) colors, for a surface that has no texture yet."""
    transparency: Transparency | None = None
    """Glass and cutout texels, which the ray caster sees through. Indexed by face, like `uv`."""

    def __post_init__(self) -> None:
        if not len(self.faces):
            raise ActrError("The mesh has no faces.")
        if not np.isfinite(self.vertices).all():
            raise ActrError("The mesh has coordinates that are not finite numbers.")
        # Embree would read past the end of the vertices, and crash.
        is_triangular = self.vertices.shape[1:] == self.faces.shape[1:] == (3,) and self.faces.dtype.kind in "iu"
        if not is_triangular or not 0 <= self.faces.min() <= self.faces.max() < len(self.vertices):
            raise ActrError("The mesh's faces are not triangles of its own vertices.")

    @cached_property
    def bounds(self) -> Floats:
        """(2, 3): the lowest and the highest corner of the box."""
        columns = np.ascontiguousarray(self.vertices.T)
        return np.array([columns.min(axis=1), columns.max(axis=1)], dtype=np.float64)

    @property
    def box_corners(self) -> Floats:
        """(8, 3), in the order of CUBE_CORNERS."""
        return np.where(CUBE_CORNERS, self.bounds[1], self.bounds[0])

    @property
    def center(self) -> Floats:
        return self.bounds.mean(axis=0)

    @property
    def size(self) -> float:
        """The box's longest side."""
        return float(np.ptp(self.bounds, axis=0).max())

    @cached_property
    def radius(self) -> float:
        """The radius of the bounding sphere about the center of the bounding box."""
        return float(compute_norm(self.vertices - self.center).max())

    @cached_property
    def _area_vectors(self) -> Floats:
        a, b, c = (self.vertices.take(corner, axis=0) for corner in self.faces.T)
        return np.cross(b - a, c - a) / 2

    @cached_property
    def areas(self) -> Floats:
        return compute_norm(self._area_vectors)

    @cached_property
    def normals(self) -> Floats:
        """(faces, 3) unit normals."""
        return normalize_vectors(self._area_vectors)

    @cached_property
    def vertex_normals(self) -> Floats:
        """(vertices, 3), weighted by area."""
        corners, count = self.faces.ravel(), len(self.vertices)
        sums = [np.bincount(corners, np.repeat(axis, 3), count) for axis in self._area_vectors.T]
        return normalize_vectors(np.column_stack(sums))

    def apply_transform(self, matrix: Floats) -> Mesh:
        """Return the mesh with its vertices transformed by the (4, 4) `matrix`."""
        return replace(self, vertices=self.vertices @ matrix[:3, :3].T + matrix[:3, 3])

    def remove_loose_vertices(self) -> Mesh:
        is_used = np.zeros(len(self.vertices), bool)
        is_used[self.faces] = True
        if is_used.all():
            return self
        vertex_colors = None if self.vertex_colors is None else self.vertex_colors[is_used]
        return replace(
            self, vertices=self.vertices[is_used], faces=(is_used.cumsum() - 1)[self.faces], vertex_colors=vertex_colors
        )

    def compute_points(self, face_indices: Ints, barycentrics: Floats) -> Floats:
        """Return (n, 3) world points for (n) `face_indices` and (n, 3) `barycentrics`."""
        return self.interpolate_attribute(self.vertices, face_indices, barycentrics)

    def interpolate_attribute(self, values: Floats, face_indices: Ints, barycentrics: Floats) -> Floats:
        """Interpolate (vertices, channels) `values` at (n) `face_indices` and (n, 3) `barycentrics`."""
        return interpolate_corners(values.take(self.faces.take(face_indices, axis=0), axis=0), barycentrics)

    def sample_surface(self, count: int, density: Floats | None = None, seed: int = 0) -> tuple[Ints, Floats]:
        """Return (count) face indices and (count, 3) barycentrics, distributed by area or by a (faces) `density`.

        Sampling is stratified, which gives less noise than independent points.
        """
        rng = np.random.default_rng(seed)
        cumulative = np.cumsum(self.areas if density is None else density, dtype=np.float64)
        if not cumulative[-1] > 0:
            raise ActrError("The mesh has no area: every face is a line or a point.")
        quantiles = (np.arange(count) + rng.random(count)) * cumulative[-1] / count
        face_indices = np.minimum(np.searchsorted(cumulative, quantiles, side="right"), len(cumulative) - 1)
        radial, tangential = np.sqrt(rng.random(count)), rng.random(count)
        return face_indices, np.column_stack([1 - radial, radial * (1 - tangential), radial * tangential])

    def sample_colors(self, face_indices: Ints, barycentrics: Floats) -> Pixels:
        """Return (n, 3) sRGB at (n) `face_indices` and (n, 3) `barycentrics`: texels, vertex colors or light gray."""
        if self.material is None and self.vertex_colors is not None:
            return (self.interpolate_attribute(self.vertex_colors, face_indices, barycentrics) + 0.5).astype(np.uint8)  # type: ignore[arg-type]
        if self.uv is None or self.material is None:
            return np.full((len(face_indices), 3), 200, np.uint8)
        texture = self.material.base_color
        height, width = texture.shape[:2]
        u, v = interpolate_corners(self.uv[face_indices], barycentrics).T
        return texture[np.floor((1 - v) * height).astype(int) % height, np.floor(u * width).astype(int) % width]


def interpolate_corners(corners: Floats, barycentrics: Floats) -> Floats:
    """Interpolate (n, 3, channels) values at triangle `corners` by (n, 3) `barycentrics`."""
    return np.einsum("nkc,nk->nc", corners, barycentrics)


def triangulate_quads(quads: Ints) -> Ints:
    """Split (n, 4) `quads` into (2n, 3) triangles."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
