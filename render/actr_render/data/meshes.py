"""Blender meshes from arrays, and their properties as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Array, Floats, Ints, Pixels
from actr_render.data import materials


def read_array(collection: Any, name: str, dtype: type, *shape: int) -> Array:
    """Return the property `name` of every item of `collection`, as (item_count, *shape)."""
    values: Array = np.empty((len(collection), *shape), dtype)
    collection.foreach_get(name, values.ravel())
    return values


def create_mesh(name: str, vertices: Floats, polygons: Ints, uv: Floats | None = None) -> Any:
    """Return a mesh of (n, corner_count) `polygons` with (n, corner_count, 2) `uv`. Seams stay welded."""
    mesh: Any = bpy.data.meshes.new(name)
    mesh.vertices.add(len(vertices))
    mesh.loops.add(polygons.size)
    mesh.polygons.add(len(polygons))
    mesh.vertices.foreach_set("co", vertices.astype(np.float32).ravel())
    mesh.loops.foreach_set("vertex_index", polygons.astype(np.int32).ravel())
    mesh.polygons.foreach_set("loop_start", np.arange(0, polygons.size, polygons.shape[1], dtype=np.int32))
    mesh.update(calc_edges=True)
    if uv is not None:
        mesh.uv_layers.new(name="UVMap").uv.foreach_set("vector", uv.astype(np.float32).ravel())
    return mesh


def assign_materials(mesh: Any, slots: Sequence[bpy.types.Material], face_slots: Ints) -> None:
    mesh.materials.clear()
    for material in slots:
        mesh.materials.append(material)
    mesh.polygons.foreach_set("material_index", face_slots.astype(np.int32))
    mesh.update()


def build_palette(colors: Pixels) -> tuple[list[bpy.types.Material], Ints]:
    """Return a material for each distinct row of (face_count, 3) sRGB `colors`, and each face's index into them."""
    codes = colors.astype(np.int64) @ [2**16, 2**8, 1]
    unique_codes, first_faces, face_slots = np.unique(codes, return_index=True, return_inverse=True)
    names = [f"ACT-R #{code:06x}" for code in unique_codes]
    slots = [
        bpy.data.materials.get(name) or materials.create_plain_material(name, colors[face])
        for name, face in zip(names, first_faces, strict=True)
    ]
    return slots, face_slots
