"""Remeshing a textured mesh into quads, with its maps baked across.

QuadriFlow cannot be interrupted, so a second Blender does the work.
"""

from __future__ import annotations

import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actr.core.arrays import Floats, Ints, to_pixels
from actr.core.io.serialization import deserialize_record, serialize_record
from actr.core.mesh import Mesh, interpolate_corners, triangulate_quads
from actr.core.progress import Progress
from actr.core.texturing.correspondence import match_texels
from actr.core.texturing.image_filters import sample_texture
from actr.core.texturing.texels import SurfaceTexels
from actr_render.data import images
from actr_render.editing.quad_topology import build_quads
from actr_render.scene.background_job import run_background_job

SEARCH_DISTANCE = 0.1
"""How far from the new surface the old one is searched for, as a fraction of the longest side."""


@dataclass(frozen=True, eq=False)
class TexturedPolygons:
    vertices: Floats
    polygons: Ints
    """(n, corner_count)."""
    uv: Floats
    """(n, corner_count, 2)."""
    pngs: tuple[bytes, ...]
    """The maps over the UVs."""


@dataclass(frozen=True, eq=False)
class RemeshRequest:
    source: TexturedPolygons
    quad_budget: int


def _run_remeshing(directory: Path, progress: Progress) -> None:
    request = deserialize_record((directory / "request").read_bytes(), RemeshRequest)
    source = Mesh(request.source.vertices, request.source.polygons)
    progress("Remeshing", 0.1)
    vertices, quads, uv = build_quads(source, request.quad_budget)
    progress("Baking", 0.8)
    textures = [images.read_pixels(images.create_packed_image("Map", png))[..., :3] for png in request.source.pngs]
    triangulated = Mesh(vertices, triangulate_quads(quads), uv[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 2))
    texels = SurfaceTexels.from_mesh(triangulated, textures[0].shape[1], len(textures[0]))
    faces, barycentrics = match_texels(texels, source, SEARCH_DISTANCE * source.size)
    source_uv = interpolate_corners(request.source.uv[faces], barycentrics)
    baked = texels.to_image(np.hstack([to_pixels(sample_texture(texture, source_uv) / 255) for texture in textures]))
    pngs = tuple(images.encode_png(texture) for texture in np.split(baked, len(textures), axis=2))
    (directory / "result").write_bytes(serialize_record(TexturedPolygons(vertices, quads, uv, pngs)))


def remesh_quads(mesh: Mesh, pngs: tuple[bytes, ...], face_budget: int) -> Generator[float, None, TexturedPolygons]:
    """Yield the progress from 0 to 1, and return a closed surface of at most `face_budget / 2` quads.

    pngs: one or more maps over the UVs of `mesh`.
    """
    assert mesh.uv is not None
    with tempfile.TemporaryDirectory(prefix="actr-", ignore_cleanup_errors=True) as temporary_path:
        directory = Path(temporary_path)
        request = RemeshRequest(TexturedPolygons(mesh.vertices, mesh.faces, mesh.uv, pngs), face_budget // 2)
        (directory / "request").write_bytes(serialize_record(request))
        yield from run_background_job("Making quads", _run_remeshing, directory)
        return deserialize_record((directory / "result").read_bytes(), TexturedPolygons)
