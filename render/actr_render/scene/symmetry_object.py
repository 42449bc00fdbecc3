"""Conversion between a `Symmetry` and a movable wireframe whose local Z axis is the plane's normal or the axis."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import bpy
import numpy as np
from mathutils import Vector

from actr.core.arrays import compute_norm, normalize_vectors
from actr.core.geometry.symmetry import Symmetry
from actr.core.mesh import Mesh
from actr_render.scene import keys
from actr_render.scene.lookup import find_object
from actr_render.scene.result_collection import remove_object, replace_object

POSE_TOLERANCE = 1e-4


def _create_wireframe(name: str, kind: str, radius: float) -> Any:
    """Return a mesh without faces: a square for `mirror`, or a line through a ring for `radial`."""
    corner_count, ring_radius = (4, 1.2 * radius) if kind == "mirror" else (32, 0.25 * radius)
    angles = 2 * np.pi * (np.arange(corner_count) + 0.5) / corner_count
    vertices = (ring_radius * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])).tolist()
    edges = [(index, (index + 1) % corner_count) for index in range(corner_count)]
    if kind == "radial":
        vertices += [[0, 0, -1.2 * radius], [0, 0, 1.2 * radius]]
        edges.append((corner_count, corner_count + 1))
    data: Any = bpy.data.meshes.new(name)
    data.from_pydata(vertices, edges, [])
    return data


def replace_symmetry_object(collection: Any, symmetry: Symmetry | None, mesh: Mesh, is_pinned: bool = False) -> None:
    """Show `symmetry` around `mesh`, both in the result's frame. `is_pinned` marks one that the artist chose."""
    remove_object(find_object(collection, "symmetry"))
    if symmetry is None:
        return
    name = "Mirror plane" if symmetry.kind == "mirror" else "Symmetry axis"
    member = replace_object(collection, "symmetry", name, _create_wireframe(name, symmetry.kind, mesh.radius))
    point, direction = np.array(symmetry.point), normalize_vectors(np.array(symmetry.direction))
    along = direction * (direction @ (mesh.center - point))
    member.location = mesh.center - along if symmetry.kind == "mirror" else point + along
    member.rotation_euler = Vector(direction.tolist()).to_track_quat("Z", "Y").to_euler()
    member.show_in_front = True
    keys.SYMMETRY.set(member, asdict(symmetry) | {"is_pinned": is_pinned})


def read_pinned_symmetry(collection: Any) -> Symmetry | None:
    """Return the symmetry, in the result's frame, if the artist has ever moved its object; otherwise None."""
    member = find_object(collection, "symmetry")
    if not (fields := keys.SYMMETRY.get(member)):
        return None
    is_pinned, stored, matrix = fields.pop("is_pinned"), Symmetry(**fields), np.array(member.matrix_basis)
    direction, stored_direction = normalize_vectors(matrix[:3, 2]), normalize_vectors(np.array(stored.direction))
    offset = matrix[:3, 3] - stored.point
    shift = abs(offset @ direction) if stored.kind == "mirror" else compute_norm(np.cross(offset, direction))
    if max(shift, compute_norm(np.cross(direction, stored_direction))) > POSE_TOLERANCE:
        return Symmetry(stored.kind, tuple(matrix[:3, 3]), tuple(direction), stored.order)
    return stored if is_pinned else None
