"""Closed all-quad surfaces. Each call replaces Blender's open file, so this runs in a second Blender."""

from __future__ import annotations

from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, Ints
from actr.core.errors import ActrError
from actr.core.geometry.quads import fill_holes, find_open_edges
from actr.core.mesh import Mesh
from actr_render.data import meshes

WORKING_SIZE = 100.0
"""QuadriFlow refuses edges under a fixed length."""
VOXEL_RESOLUTION = 220
ATTEMPT_COUNT = 2
TARGET_FRACTION = 0.95
"""Of the budget. QuadriFlow misses its target in both directions."""


def _open_object(vertices: Floats, polygons: Ints) -> Any:
    """Replace the open file by one selected, active mesh object, and return it."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    context: Any = bpy.context
    owner: Any = bpy.data.objects.new("Quads", meshes.create_mesh("Quads", vertices, polygons))
    context.scene.collection.objects.link(owner)
    context.view_layer.objects.active = owner
    owner.select_set(True)
    return owner


def _read_quads(data: Any) -> tuple[Floats, Ints] | None:
    if not len(data.polygons) or (meshes.read_array(data.polygons, "loop_total", np.int32) != 4).any():
        return None
    corners = meshes.read_array(data.loops, "vertex_index", np.int32)
    return meshes.read_array(data.vertices, "co", np.float32, 3), corners.reshape(-1, 4)


def _run_quadriflow(vertices: Floats, faces: Ints, quad_budget: int) -> tuple[Floats, Ints] | None:
    """Return a closed QuadriFlow mesh within `quad_budget`, or None if no attempt gives one."""
    target_count = TARGET_FRACTION * quad_budget
    for seed in range(ATTEMPT_COUNT):
        owner = _open_object(vertices, faces)
        # Collapsed edges leave slivers, on which QuadriFlow fails. A voxel surface has none.
        owner.data.remesh_voxel_size = WORKING_SIZE / VOXEL_RESOLUTION
        bpy.ops.object.voxel_remesh()
        outcome = bpy.ops.object.quadriflow_remesh(target_faces=int(target_count), use_mesh_symmetry=False, seed=seed)
        if outcome != {"FINISHED"} or (result := _read_quads(owner.data)) is None:
            continue
        result = fill_holes(*result)
        if len(result[1]) > quad_budget:
            target_count *= TARGET_FRACTION * quad_budget / len(result[1])
        elif not len(find_open_edges(result[1])):
            return result
    return None


def _subdivide_into_quads(vertices: Floats, faces: Ints, quad_budget: int) -> tuple[Floats, Ints] | None:
    """Return quads from decimating, pairing triangles and subdividing once, all of which keep a surface closed."""
    triangle_count = quad_budget / 2.3
    for _ in range(4):
        owner = _open_object(vertices, faces)
        owner.modifiers.new("Decimate", "DECIMATE").ratio = min(triangle_count / len(faces), 1)
        bpy.ops.object.modifier_apply(modifier="Decimate")
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.mesh.select_all(action="SELECT")
        bpy.ops.mesh.tris_convert_to_quads(face_threshold=np.radians(50), shape_threshold=np.radians(70))
        bpy.ops.object.mode_set(mode="OBJECT")
        owner.modifiers.new("Subdivide", "SUBSURF").subdivision_type = "SIMPLE"
        bpy.ops.object.modifier_apply(modifier="Subdivide")
        result = _read_quads(owner.data)
        if result is None or len(result[1]) <= quad_budget:
            return result
        triangle_count *= TARGET_FRACTION * quad_budget / len(result[1])
    return None


def build_quads(mesh: Mesh, quad_budget: int) -> tuple[Floats, Ints, Floats]:
    """Return the vertices, at most `quad_budget` (n, 4) quads and the (n, 4, 2) UVs of a closed copy of `mesh`."""
    vertices = (mesh.vertices - mesh.center) * WORKING_SIZE / mesh.size
    result = _run_quadriflow(vertices, mesh.faces, quad_budget) or _subdivide_into_quads(
        vertices, mesh.faces, quad_budget
    )
    if result is None or len(find_open_edges(result[1])):
        raise ActrError(f"No closed surface of at most {quad_budget} quads was found. Raise Faces, or turn Quads off.")
    owner = _open_object(*result)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=0.004)
    bpy.ops.object.mode_set(mode="OBJECT")
    uv = meshes.read_array(owner.data.uv_layers[0].uv, "vector", np.float32, 2).reshape(-1, 4, 2)
    return result[0] * mesh.size / WORKING_SIZE + mesh.center, result[1], uv
