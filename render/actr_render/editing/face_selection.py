"""Selecting the faces of the artist's meshes that no camera sees."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

# isort: split
from mathutils.bvhtree import BVHTree

from actr.core.arrays import Bools, Ints
from actr.core.cameras import Camera
from actr.core.coverage import NEVER, find_first_visible
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr_render.data.meshes import read_array
from actr_render.props import Prop, scene_prop

INDEX_ATTRIBUTE = "actr_polygon_number"
"""A temporary face attribute, counted from 1, that modifiers carry to the faces that they generate."""
INSET = 0.01
"""How far the corner and edge samples lie toward the centroid, so that they are not on a visible neighbor's edge."""
AREA_SAMPLE_COUNT = 50_000
MAX_SAMPLING_ROUNDS = 6


def find_unseen_triangles(mesh: Mesh, cameras: Sequence[Camera], is_whole: bool = True) -> Bools:
    """Return a (face_count,) mask of the triangles of which `cameras` see no point, or only not the centroid.

    With `is_whole`, the corners and edge midpoints are tested too. Random points on the remaining triangles follow,
    until a round finds no visible one.
    """
    ray_caster, is_unseen = RayCaster(mesh), np.ones(len(mesh.faces), bool)

    def test_points(faces: Ints, barycentrics: Any) -> bool:
        seen_faces = faces[find_first_visible(ray_caster, faces, barycentrics, cameras).seen != NEVER]
        is_unseen[seen_faces] = False
        return len(seen_faces) > 0

    boundary = np.vstack([np.eye(3), (1 - np.eye(3)) / 2]) * (1 - INSET) + INSET / 3
    for barycentrics in (np.full(3, 1 / 3), *(boundary if is_whole else ())):
        if len(faces := np.flatnonzero(is_unseen)):
            test_points(faces, np.tile(barycentrics, (len(faces), 1)))
    for seed in range(MAX_SAMPLING_ROUNDS if is_whole else 0):
        density = mesh.areas * is_unseen
        if not density.any() or not test_points(*mesh.sample_surface(AREA_SAMPLE_COUNT, density, seed)):
            break
    return is_unseen


@contextmanager
def _number_polygons(meshes: set[Any]) -> Iterator[None]:
    for data in meshes:
        numbers = np.arange(1, len(data.polygons) + 1, dtype=np.int32)
        data.attributes.new(INDEX_ATTRIBUTE, "INT", "FACE").data.foreach_set("value", numbers)
    try:
        yield
    finally:
        for data in meshes:
            data.attributes.remove(data.attributes[INDEX_ATTRIBUTE])


def _find_marked_polygons(owner: Any, prop: Prop, is_triangle_marked: Bools, is_whole: bool) -> Bools | None:
    """Return a mask of the original polygons of `owner`, or None if it is not part of `prop`."""
    if (found := prop.find_polygons(owner.name)) is None:
        return None
    (triangles, polygons, matrix), polygon_count = found, len(owner.data.polygons)
    is_marked = is_triangle_marked[triangles]
    if owner.modifiers:
        evaluated: Any = next(instance.mesh for instance in prop.snapshot.instances if instance.name == owner.name)
        attribute = evaluated.attributes.get(INDEX_ATTRIBUTE)
        if attribute is None or attribute.domain != "FACE":
            # A remeshing modifier loses the attribute, so each triangle goes to the nearest original polygon.
            data = owner.data
            vertices = read_array(data.vertices, "co", np.float32, 3) @ matrix[:3, :3].T + matrix[:3, 3]
            tree: Any = BVHTree.FromPolygons(vertices.tolist(), [polygon.vertices[:] for polygon in data.polygons])
            centroids = prop.mesh.vertices[prop.mesh.faces[triangles]].mean(axis=1)
            polygons = np.array([tree.find_nearest(centroid)[2] for centroid in centroids.tolist()])
        else:
            polygons = read_array(attribute.data, "value", np.int32)[polygons] - 1
        has_original = (polygons >= 0) & (polygons < polygon_count)
        polygons, is_marked = polygons[has_original], is_marked[has_original]
    marked_counts = np.bincount(polygons[is_marked], minlength=polygon_count)
    unmarked_counts = np.bincount(polygons[~is_marked], minlength=polygon_count)
    return (marked_counts > 0) & ((unmarked_counts == 0) | (not is_whole))


def _select_polygons(data: Any, is_selected: Bools) -> None:
    is_corner_selected = np.repeat(is_selected, read_array(data.polygons, "loop_total", np.int32))
    for elements, index_name in ((data.vertices, "vertex_index"), (data.edges, "edge_index")):
        indices = read_array(data.loops, index_name, np.int32)
        elements.foreach_set("select", np.bincount(indices, is_corner_selected, len(elements)) > 0)
    data.polygons.foreach_set("select", is_selected)


def select_triangles(objects: Sequence[Any], find_triangles: Callable[[Mesh], Bools], is_whole: bool = True) -> int:
    """From Object Mode, enter Edit Mode with faces of `objects` and their children selected. Return their count.

    `find_triangles` marks triangles of the evaluated mesh, in the world frame. A face is selected if all of its
    triangles are marked, or without `is_whole` if any is.
    """
    members = {member for parent in objects for member in (parent, *parent.children_recursive)}
    editable = [member for member in members if member.type == "MESH" and member.visible_get()]
    editable = [member for member in editable if not member.data.library and len(member.data.polygons)]
    masks: dict[Any, Bools] = {}
    owners = []
    with _number_polygons({member.data for member in editable if member.modifiers}), scene_prop(objects) as prop:
        is_marked = find_triangles(prop.mesh)
        for member in editable:
            if (mask := _find_marked_polygons(member, prop, is_marked, is_whole)) is not None:
                # Linked duplicates share their faces, which must be marked on all of them.
                masks[member.data] = mask & masks.get(member.data, True)
                owners.append(member)
    if not owners:
        raise ActrError("None of the measured objects is a mesh that can be edited.")
    context: Any = bpy.context
    bpy.ops.object.select_all(action="DESELECT")
    for data, mask in masks.items():
        _select_polygons(data, mask)
    for owner in owners:
        owner.select_set(True)
    context.view_layer.objects.active = owners[0]
    context.tool_settings.mesh_select_mode = (False, False, True)
    bpy.ops.object.mode_set(mode="EDIT")
    return sum(int(mask.sum()) for mask in masks.values())


def select_unseen(objects: Sequence[Any], cameras: Sequence[Camera], is_whole: bool = True) -> int:
    """Select the faces of which `cameras` see no part, or without `is_whole` miss a triangle's centroid."""
    return select_triangles(objects, lambda mesh: find_unseen_triangles(mesh, cameras, is_whole), is_whole)
