"""The seams, hard edges, normals and MikkTSpace tangents of a simplified mesh."""

from __future__ import annotations

from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, compute_dot, normalize_vectors
from actr.core.geometry.topology import cut_uv_seams, find_twin_half_edges, label_corner_vertices
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.texturing.texels import SurfaceTexels
from actr_render.data import meshes

HARD_EDGE_DEGREES, HARD_SEAM_DEGREES = 55, 35
"""Edges are hard above this dihedral angle. On a UV seam the vertices are split anyway, so the limit is lower."""
MIN_NORMAL_COSINE = 0.3


def _compute_corner_normals(mesh: Mesh, twins: Any, is_seam: Any) -> Floats:
    """Return (face_count, 3, 3) normals, weighted by area and angle so that large flat faces shade flat."""
    cosines = compute_dot(np.repeat(mesh.normals, 3, axis=0), mesh.normals[twins // 3])
    is_hard = cosines < np.cos(np.radians(np.where(is_seam, HARD_SEAM_DEGREES, HARD_EDGE_DEGREES)))
    fans, corners = label_corner_vertices(np.where(is_hard, -1, twins)), mesh.vertices[mesh.faces]
    edges = normalize_vectors(np.roll(corners, -1, axis=1) - corners)
    angles = np.arccos(np.clip(-compute_dot(edges, np.roll(edges, 1, axis=1)), -1, 1))
    sums = np.zeros((fans.max() + 1, 3))
    np.add.at(sums, fans, (angles * mesh.areas[:, None])[..., None] * mesh.normals[:, None])
    normals = normalize_vectors(sums)[fans]
    is_usable = compute_dot(normals, mesh.normals[:, None]) > MIN_NORMAL_COSINE
    return np.where(is_usable[..., None], normals, mesh.normals[:, None])


def create_shaded_mesh(name: str, mesh: Mesh) -> Any:
    """Return `mesh`, which has UVs, as a Blender mesh with marked seams and custom normals."""
    assert mesh.uv is not None
    data, twins = meshes.create_mesh(name, mesh.vertices, mesh.faces, mesh.uv), find_twin_half_edges(mesh.faces)
    is_seam = (twins >= 0) & (cut_uv_seams(twins, mesh.uv) < 0)
    seam_edges = np.zeros(len(data.edges), bool)
    seam_edges[meshes.read_array(data.loops, "edge_index", np.int32)[is_seam]] = True
    data.edges.foreach_set("use_seam", seam_edges)
    data.shade_smooth()
    data.normals_split_custom_set(_compute_corner_normals(mesh, twins, is_seam).reshape(-1, 3).tolist())
    return data


def encode_tangent_normals(texels: SurfaceTexels, normals: Floats) -> Floats:
    """Return the (n, 3) world `normals` at the n `texels` as MikkTSpace colors from 0 to 1, with +Y up (OpenGL)."""
    data = create_shaded_mesh("ACT-R", texels.mesh)
    try:
        data.calc_tangents()
        corner_frames = [
            meshes.read_array(data.loops, name, np.float32, size).reshape(-1, 3, size)
            for name, size in (("normal", 3), ("tangent", 3), ("bitangent_sign", 1))
        ]
    finally:
        bpy.data.meshes.remove(data)
    base_normals, tangents, signs = (
        interpolate_corners(values.take(texels.faces, axis=0), texels.barycentrics) for values in corner_frames
    )
    # A shader computes x T + y B + z N from the interpolated, unnormalized N and T, and B = sign * cross(N, T).
    bitangents = np.sign(signs) * np.cross(base_normals, tangents)
    on_tangent, on_normal = compute_dot(normals, tangents), compute_dot(normals, base_normals)
    skew = compute_dot(tangents, base_normals)
    x = on_tangent * compute_dot(base_normals, base_normals) - on_normal * skew
    z = on_normal * compute_dot(tangents, tangents) - on_tangent * skew
    # Engines reconstruct z from x and y, so it must be positive.
    return normalize_vectors(np.column_stack([x, compute_dot(normals, bitangents), np.maximum(z, 0.02)])) / 2 + 0.5
