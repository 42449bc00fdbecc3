"""Reading and writing mesh files without Blender. GLB is Y up on disk and Z up in memory."""

from __future__ import annotations

import io
from collections.abc import Mapping

import numpy as np
import trimesh
from PIL import Image

from actr.core.arrays import to_pixels
from actr.core.errors import ActrError
from actr.core.geometry.color import to_srgb
from actr.core.mesh import Material, Mesh

OTHER_FORMATS = ("obj", "ply")
Y_UP_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
"""Right-multiplies row vectors."""


def decode_glb(data: bytes, name: str) -> Mesh:
    """Return all geometry of the GLB `data` as one Z-up mesh. `name` identifies the file in errors."""
    try:
        loaded = trimesh.load_scene(io.BytesIO(data), file_type="glb", process=False).to_mesh()
    except Exception as error:
        raise ActrError(f"{name} is not a readable GLB file: {error}") from error
    vertices, faces = np.asarray(loaded.vertices) @ Y_UP_TO_Z_UP, np.asarray(loaded.faces)
    uv = getattr(loaded.visual, "uv", None)
    image = getattr(getattr(loaded.visual, "material", None), "baseColorTexture", None)
    if uv is None or image is None:
        has_colors = loaded.visual.kind == "vertex"
        colors = to_pixels(to_srgb(loaded.visual.vertex_colors[:, :3] / 255)) if has_colors else None
        return Mesh(vertices, faces, vertex_colors=colors)
    return Mesh(vertices, faces, np.asarray(uv)[faces], Material(np.asarray(image.convert("RGB"))))


def _split_at_seams(mesh: Mesh) -> trimesh.Trimesh:
    """Return `mesh` Y up, with one vertex for each (position, UV) pair. Copies of a vertex share its normal."""
    assert mesh.uv is not None and mesh.material is not None
    corners = np.column_stack([mesh.faces.ravel(), mesh.uv.reshape(-1, 2)])
    unique_corners, faces = np.unique(corners, axis=0, return_inverse=True)
    vertex_indices = unique_corners[:, 0].astype(int)
    material = trimesh.visual.material.PBRMaterial(
        "texture", baseColorTexture=Image.fromarray(mesh.material.base_color), metallicFactor=0.0, roughnessFactor=0.8
    )
    return trimesh.Trimesh(
        mesh.vertices[vertex_indices] @ Y_UP_TO_Z_UP.T,
        faces.reshape(-1, 3),
        vertex_normals=mesh.vertex_normals[vertex_indices] @ Y_UP_TO_Z_UP.T,
        visual=trimesh.visual.TextureVisuals(unique_corners[:, 1:], material),
        process=False,
    )


def encode_glb(mesh: Mesh, name: str, provenance: Mapping[str, str] | None = None) -> bytes:
    """Encode a textured `mesh` as one node called `name`, with `provenance` as its custom properties."""
    split = _split_at_seams(mesh)
    split.metadata.update(provenance or {})
    return bytes(trimesh.exchange.gltf.export_glb(trimesh.Scene({name: split})))


def encode_as(mesh: Mesh, file_format: str) -> dict[str, bytes]:
    """Return files by name: for `file_format` "obj" a textured Y-up OBJ, else a Z-up PLY with vertex colors."""
    if file_format == "obj":
        split = _split_at_seams(mesh)
        split.visual.material = trimesh.visual.material.SimpleMaterial(
            split.visual.material.baseColorTexture, diffuse=[255] * 4, name="texture"
        )
        text, files = trimesh.exchange.obj.export_obj(split, return_texture=True, mtl_name="mesh.mtl", header=None)
        return {"mesh.obj": text.encode(), **files}
    colors = np.zeros((len(mesh.vertices), 3), np.uint8)
    colors[mesh.faces.ravel()] = mesh.sample_colors(
        np.arange(mesh.faces.size) // 3, np.tile(np.eye(3), (len(mesh.faces), 1))
    )
    return {
        "mesh.ply": trimesh.exchange.ply.export_ply(
            trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colors, process=False)
        )
    }
