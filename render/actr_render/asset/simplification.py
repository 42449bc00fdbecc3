"""Reducing a mesh to a face budget with Blender's modifiers, and measuring what that costs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

# isort: split
import bmesh
from mathutils.bvhtree import BVHTree

from actr.core.arrays import Floats, Ints, compute_norm
from actr.core.errors import ActrError
from actr.core.geometry.topology import find_twin_half_edges
from actr.core.mesh import Mesh
from actr_render.data import meshes
from actr_render.props import MeshArrays

WORKING_SCALE = 100.0
"""Blender's thresholds are absolute, so it gets a mesh of size 1 at this scale."""
WELD_DISTANCE = 1e-6
MIN_FACE_HEIGHT, FLIP_PASS_COUNT = 2e-6, 4
MAX_DEVIATION = 0.02
"""A larger deviation, as a fraction of the longest side, makes the fallbacks run and is reported."""
VOXEL_RESOLUTIONS = (96, 40, 16)
MAX_VOXEL_FACES_PER_FACE = 20
"""A finer grid keeps more holes and parts than the budget can represent."""
DEVIATION_SAMPLE_COUNT = 2000


def weld_mesh(vertices: Floats, faces: Ints) -> Mesh | None:
    """Return a mesh of size about 1 without duplicate vertices or duplicate faces; None if no face is left."""
    _, kept, indices = np.unique(
        np.round(vertices / WELD_DISTANCE) + 0.0, axis=0, return_index=True, return_inverse=True
    )
    faces = indices.ravel()[faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    faces = faces[np.sort(np.unique(np.sort(faces, axis=1), axis=0, return_index=True)[1])]
    return Mesh(vertices[kept], faces).remove_loose_vertices() if len(faces) else None


def _apply_modifier(mesh: Mesh, modifier_type: str, **settings: object) -> Mesh | None:
    """Return the triangles of `mesh` after a modifier with `settings`; None if it leaves none."""
    context: Any = bpy.context
    data = meshes.create_mesh("ACT-R", mesh.vertices * WORKING_SCALE, mesh.faces)
    owner: Any = bpy.data.objects.new("ACT-R", data)
    try:
        context.scene.collection.objects.link(owner)
        modifier = owner.modifiers.new("ACT-R", modifier_type)
        for name, value in settings.items():
            setattr(modifier, name, value)
        result = owner.evaluated_get(context.evaluated_depsgraph_get()).data
        if not len(result.polygons):
            return None
        arrays = MeshArrays(result)
        return weld_mesh(arrays.vertices.astype(np.float64) / WORKING_SCALE, arrays.faces)
    finally:
        bpy.data.batch_remove([owner, data])


def _remove_degenerate_faces(mesh: Mesh) -> Mesh | None:
    """Return `mesh` without faces of zero height, whose tangents would be zero; None if it has no others."""
    for pass_index in range(FLIP_PASS_COUNT + 1):
        corners = mesh.vertices[mesh.faces]
        lengths = compute_norm(np.roll(corners, -1, axis=1) - corners)
        is_degenerate = 2 * mesh.areas <= MIN_FACE_HEIGHT * lengths.max(axis=1)
        if not is_degenerate.any() or pass_index == FLIP_PASS_COUNT:
            break
        # Flipping the longest edge splits the neighbor at the middle vertex, so the surface stays closed.
        faces, twins, is_locked = mesh.faces.copy(), find_twin_half_edges(mesh.faces), is_degenerate.copy()
        for face in np.flatnonzero(is_degenerate):
            corner = int(lengths[face].argmax())
            neighbor, neighbor_corner = divmod(int(twins[3 * face + corner]), 3)
            if neighbor >= 0 and not is_locked[neighbor]:
                (start, end, middle), apex = np.roll(faces[face], -corner), faces[neighbor, neighbor_corner - 1]
                faces[face], faces[neighbor], is_locked[neighbor] = (start, apex, middle), (apex, end, middle), True
        mesh = Mesh(mesh.vertices, faces)
    return weld_mesh(mesh.vertices, mesh.faces[~is_degenerate])


def _collapse_edges(mesh: Mesh | None, face_budget: int) -> Mesh | None:
    """Return `mesh` with at most `face_budget` faces, by quadric error; None if its topology does not allow that."""
    while mesh is not None and len(mesh.faces) > face_budget:
        face_count = len(mesh.faces)
        mesh = _apply_modifier(mesh, "DECIMATE", ratio=(face_budget + 0.5) / face_count)
        if mesh is not None and len(mesh.faces) >= face_count:
            return None
    return mesh and _remove_degenerate_faces(mesh)


def compute_convex_hull(points: Floats) -> Mesh | None:
    """Return the outward-facing convex hull of (n, 3) `points` of size about 1; None if they span no volume."""
    edited: Any = bmesh.new()
    try:
        vertices = [edited.verts.new(point) for point in (points * WORKING_SCALE).tolist()]
        bmesh.ops.convex_hull(edited, input=vertices)
        edited.verts.index_update()
        faces = np.array([[vertex.index for vertex in face.verts] for face in edited.faces])
    finally:
        edited.free()
    if len(faces) < 4:
        return None
    hull = Mesh(points, faces).remove_loose_vertices()
    heights = (hull.normals * (hull.vertices[hull.faces[:, 0]] - hull.vertices.mean(axis=0))).sum(axis=1)
    if hull.areas @ np.abs(heights) < 1e-7:
        return None
    return Mesh(hull.vertices, np.where(heights[:, None] < 0, hull.faces[:, ::-1], hull.faces))


class Simplifier:
    """Simplifies one mesh, whose longest side is 1, to any number of budgets."""

    def __init__(self, mesh: Mesh) -> None:
        welded = weld_mesh(mesh.vertices, mesh.faces)
        if welded is None:
            raise ActrError(f"Every face of the mesh is smaller than {WELD_DISTANCE:g} of its size.")
        self.mesh, self._tree = welded, self._build_tree(welded)

    @staticmethod
    def _build_tree(mesh: Mesh) -> Any:
        return BVHTree.FromPolygons(mesh.vertices.tolist(), mesh.faces.tolist(), all_triangles=True)

    def measure_deviation(self, simplified: Mesh) -> float:
        """Return the 99th percentile of the distance from `simplified` to the mesh or back, whichever is larger."""
        percentiles = []
        for sampled, tree in ((simplified, self._tree), (self.mesh, self._build_tree(simplified))):
            points = sampled.compute_points(*sampled.sample_surface(DEVIATION_SAMPLE_COUNT))
            percentiles.append(np.percentile([tree.find_nearest(point)[3] or 0 for point in points.tolist()], 99))
        return float(max(percentiles))

    def _iter_starting_meshes(self, face_budget: int) -> Iterator[Mesh | None]:
        """Yield the mesh, and then ever simpler topologies: collapsing edges neither joins parts nor closes holes."""
        yield self.mesh
        for resolution in VOXEL_RESOLUTIONS:
            if resolution**2 <= MAX_VOXEL_FACES_PER_FACE * face_budget:
                yield _apply_modifier(self.mesh, "REMESH", mode="VOXEL", voxel_size=WORKING_SCALE / resolution)
        yield compute_convex_hull(self.mesh.vertices[:: len(self.mesh.vertices) // 50_000 + 1])

    def simplify_mesh(self, face_budget: int) -> tuple[Mesh, float]:
        """Return the closest mesh found with at most `face_budget` triangles, and its deviation."""
        best: tuple[Mesh, float] | None = None
        for starting_mesh in self._iter_starting_meshes(face_budget):
            mesh = _collapse_edges(starting_mesh, face_budget)
            if mesh is None:
                continue
            deviation = self.measure_deviation(mesh)
            if best and deviation >= best[1]:
                break
            best = mesh, deviation
            if deviation <= MAX_DEVIATION:
                break
        if best is None:
            raise ActrError(f"The mesh cannot be reduced to {face_budget} triangles. Raise faces or lower lods.")
        return best
