"""The surface point behind each texel. Every bake computes values at these points and writes them back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints, Pixels, compute_dot, normalize_vectors
from actr.core.errors import ActrError
from actr.core.geometry.rasterization import compute_signed_areas, rasterize_uv
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.texturing.image_filters import extend_image, find_nearest_indices

MARGIN = 4
"""Texels by which a change extends past a UV island, where texture filtering reads."""
MAX_UV_AREA = 8.0
"""In UV tiles. A texture that repeats more often cannot hold a different color for each surface point."""
CREASE_COSINE = 0.75
"""A texel uses its face normal if the interpolated normal deviates further than this, as on a box."""


@dataclass(frozen=True, eq=False)
class SurfaceTexels:
    """n texels of one texture. A texel under overlapping UV islands appears once for each."""

    mesh: Mesh
    width: int
    height: int
    indices: Ints
    """(n) flat indices into the texture, whose row 0 is at v = 1."""
    faces: Ints
    barycentrics: Floats
    """(n, 3)."""

    @classmethod
    def from_mesh(
        cls,
        mesh: Mesh,
        width: int,
        height: int,
        face_indices: Ints | None = None,
        tile: tuple[int, int] | None = None,
    ) -> SurfaceTexels:
        """Rasterize the UVs of `face_indices` (default: all) into UDIM `tile` (u, v), or wrapped if it is None."""
        if mesh.uv is None:
            raise ActrError("The mesh has no UV map; baking a texture needs one.")
        face_indices = np.arange(len(mesh.faces)) if face_indices is None else face_indices
        uv = mesh.uv[face_indices].astype(np.float64) - (tile or 0)
        if tile is not None:
            overlaps = ((uv.max(axis=1) > 0) & (uv.min(axis=1) < 1)).all(axis=1)
            uv, face_indices = uv[overlaps], face_indices[overlaps]
        if not (uv_area := float(np.abs(compute_signed_areas(uv)).sum())) <= MAX_UV_AREA:
            raise ActrError(
                f"The UVs cover the texture {uv_area:.0f} times, expected at most {MAX_UV_AREA:.0f}. "
                "Unwrap the mesh without tiling."
            )
        corners = uv * (width, height)
        # A face smaller than a texel may cover no texel center, so each face also offers its centroid.
        centroid_columns, centroid_rows = np.floor(corners.mean(axis=1)).astype(np.int64).T
        batches = list(rasterize_uv(corners, 1)) if len(corners) else []
        faces = np.concatenate([*(batch.faces for batch in batches), np.arange(len(corners))])
        columns = np.concatenate([*(batch.columns for batch in batches), centroid_columns])
        rows = np.concatenate([*(batch.rows for batch in batches), centroid_rows])
        barycentrics = np.concatenate(
            [*(batch.barycentrics for batch in batches), np.full((len(corners), 3), 1 / 3)], dtype=np.float32
        )
        indices = (height - 1 - rows % height) * width + columns % width
        is_used = np.ones(len(faces), bool)
        if tile is not None:
            is_used = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        center_count, is_covered = len(faces) - len(corners), np.zeros(width * height, bool)
        is_covered[indices[:center_count][is_used[:center_count]]] = True
        is_used[center_count:] &= ~is_covered[indices[center_count:]]
        used = np.flatnonzero(is_used)
        return cls(mesh, width, height, indices[used], face_indices[faces[used]], barycentrics.take(used, axis=0))

    def interpolate_attribute(self, vertex_values: Array) -> Floats:
        """Return (n, channels) float32 values from (vertex_count, channels) `vertex_values`."""
        corner_values = vertex_values.astype(np.float32)[self.mesh.faces]
        return interpolate_corners(corner_values.take(self.faces, axis=0), self.barycentrics)

    @cached_property
    def points(self) -> Floats:
        """(n, 3), world frame. Single precision unless the mesh is far from the origin for its size."""
        center = self.mesh.center
        is_far = np.abs(center).max() > 4 * self.mesh.size
        return self.interpolate_attribute(self.mesh.vertices - center) + center.astype(float if is_far else np.float32)

    @cached_property
    def normals(self) -> Floats:
        """(n, 3) unit normals, smooth except across creases."""
        face_normals, corner_normals = self.mesh.normals[:, None], self.mesh.vertex_normals[self.mesh.faces]
        is_smooth = compute_dot(corner_normals, face_normals)[..., None] > CREASE_COSINE
        corner_normals = np.where(is_smooth, corner_normals, face_normals).astype(np.float32)
        return normalize_vectors(interpolate_corners(corner_normals.take(self.faces, axis=0), self.barycentrics))

    @cached_property
    def mask(self) -> Bools:
        """(height, width): the texels that lie on the surface."""
        mask = np.zeros(self.height * self.width, bool)
        mask[self.indices] = True
        return mask.reshape(self.height, self.width)

    @cached_property
    def _margin(self) -> tuple[Ints, Ints]:
        """The flat indices of the texels within `MARGIN` of an island, and of the nearest island texel of each."""
        sources = find_nearest_indices(self.mask, MARGIN).ravel()
        targets = np.flatnonzero((sources >= 0) & ~self.mask.ravel())
        return targets, sources[targets]

    def to_image(self, values: Array) -> Array:
        """Lay (n) or (n, channels) `values` out as a new texture, extended past the islands to fill it."""
        image = np.zeros((self.height * self.width, *values.shape[1:]), values.dtype)
        image[self.indices] = values
        return extend_image(image.reshape(self.height, self.width, *values.shape[1:]), self.mask)

    def blend_into(self, texture: Pixels, colors: Floats, opacities: Floats) -> Pixels:
        """Return a copy of `texture` with (n, channels) `colors` in [0, 1] composited over its first channels.

        Texels whose (n) `opacities` are 0 keep their bytes. Of overlapping islands the most opaque wins.
        """
        flat, channel_count = texture.reshape(self.height * self.width, -1).copy(), colors.shape[1]
        active = np.flatnonzero(opacities > 0)
        active = active[np.argsort((opacities[active] * 255).astype(np.uint8), kind="stable")]
        layer = np.zeros((len(flat), channel_count + 1), np.float32)
        layer[self.indices[active]] = np.column_stack([colors.take(active, axis=0) * 255, opacities[active]])
        targets, sources = self._margin
        layer[targets] = layer[sources]
        changed = np.flatnonzero(layer[:, -1])
        previous, layer = flat[changed, :channel_count], layer.take(changed, axis=0)
        flat[changed, :channel_count] = np.clip(previous + layer[:, -1:] * (layer[:, :-1] - previous) + 0.5, 0, 255)
        return flat.reshape(texture.shape)
