"""A mesh with several base color textures and UDIM tiles, and compositing new colors onto them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Floats, Ints, Pixels
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.texturing.image_filters import sample_texture
from actr.core.texturing.origin import SAMPLE_COUNT, SEEN_COLOR
from actr.core.texturing.projection import ProjectedColors
from actr.core.texturing.texels import SurfaceTexels

FIRST_TILE, TILE_COLUMNS = 1001, 10
MAX_OVERLAP = 0.05
"""The fraction of overlapping texels above which a bake warns."""

ColorSource = Callable[[Floats, Floats], ProjectedColors]
"""Takes (n, 3) surface points and their normals."""


@dataclass(frozen=True, eq=False)
class Texture:
    """One image, or one UDIM tile of it."""

    name: str
    """Of the image; its tiles share it."""
    face_indices: Ints
    """The faces that use the image."""
    tile: tuple[int, int] | None
    """(u, v), or None for an image that repeats."""
    color: Pixels
    """(height, width, 4) sRGB."""
    origin: Pixels
    """(height, width, 3); see `origin.ORIGIN_NAMES`."""

    @property
    def file_stem(self) -> str:
        """The name, safe for a file, with the UDIM number of a tile."""
        return re.sub(r"[^0-9A-Za-z]+", "_", self.name)[:40] + (f".{to_udim_number(self.tile)}" if self.tile else "")


def to_udim_number(tile: tuple[int, int]) -> int:
    return FIRST_TILE + tile[0] + TILE_COLUMNS * tile[1]


@dataclass(frozen=True, eq=False)
class TexturedMesh:
    mesh: Mesh
    textures: tuple[Texture, ...]
    warnings: tuple[str, ...] = ()

    def sample_maps(self, faces: Ints, barycentrics: Floats) -> tuple[Floats, Floats]:
        """Return the (n, 3) colors and origins in [0, 1] of n surface points. Both are 0 where there is no texture."""
        colors, origins = np.zeros((2, len(faces), 3), np.float32)
        if self.mesh.uv is None:
            return colors, origins
        uv = interpolate_corners(self.mesh.uv.take(faces, axis=0), barycentrics)
        for texture in self.textures:
            is_inside = np.isin(faces, texture.face_indices, kind="table")
            if texture.tile is not None:
                is_inside &= (np.floor(uv) == texture.tile).all(axis=1)
            tile_uv = uv[is_inside] - (texture.tile or 0)
            colors[is_inside] = sample_texture(texture.color, tile_uv)[:, :3] / 255
            origins[is_inside] = sample_texture(texture.origin, tile_uv) / 255
        return colors, origins

    def sample_origins(self, count: int = SAMPLE_COUNT) -> tuple[Floats, Floats, Floats]:
        """Return the (count, 3) positions, normals and origins of points spread evenly over the surface."""
        faces, barycentrics = self.mesh.sample_surface(count)
        points = self.mesh.compute_points(faces, barycentrics)
        return points, self.mesh.normals[faces], self.sample_maps(faces, barycentrics)[1]

    def measure_origin_fractions(self) -> Floats:
        """Return the fraction of the surface area for each of `origin.ORIGIN_NAMES`."""
        return self.sample_origins()[2].mean(axis=0)

    def compute_face_origins(self) -> Floats:
        """Return the (face_count, 3) mean origin of three points inside each face."""
        faces, barycentrics = np.arange(len(self.mesh.faces)), (1 + 3 * np.eye(3)) / 6
        origins = self.sample_maps(faces.repeat(3), np.tile(barycentrics, (len(faces), 1)))[1]
        return origins.reshape(-1, 3, 3).mean(axis=1)

    def render_colors(self, camera: Camera) -> Floats:
        """Return the unlit (height, width, 4) RGBA image from `camera`, in [0, 1]."""
        hits = RayCaster(self.mesh).cast_camera_rays(camera)
        colors = self.sample_maps(hits.faces, hits.barycentrics)[0]
        return hits.scatter_values(np.pad(colors, ((0, 0), (0, 1)), constant_values=1))

    def composite_colors(self, source: ColorSource) -> TexturedMesh:
        """Return a copy with the colors of `source` over its textures, marked as seen.

        A texture that `source` does not reach stays the same object.
        """
        textures, warnings = [], list(self.warnings)
        for texture in self.textures:
            height, width = texture.color.shape[:2]
            texels = SurfaceTexels.from_mesh(self.mesh, width, height, texture.face_indices, texture.tile)
            projected = source(texels.points, texels.normals)
            if not projected.opacities.any():
                textures.append(texture)
                continue
            color = texels.blend_into(texture.color, projected.colors, projected.opacities)
            seen = np.broadcast_to(SEEN_COLOR, projected.colors.shape)
            origin = texels.blend_into(texture.origin, seen, projected.opacities)
            textures.append(replace(texture, color=color, origin=origin))
            if (overlap := 1 - texels.mask.sum() / len(texels.indices)) > MAX_OVERLAP:
                warnings.append(f"{overlap:.0%} of the UVs on {texture.name} overlap, and those faces share colors.")
        return TexturedMesh(self.mesh, tuple(textures), tuple(warnings))
