"""Convex collision hulls: V-HACD partitions the volume, and each part is then fitted to the surface."""

from __future__ import annotations

from functools import cache
from itertools import combinations

import numpy as np
import vhacdx

from actr.core.arrays import Floats, compute_dot, normalize_vectors
from actr.core.mesh import CUBE_CORNERS, CUBE_QUADS, Mesh, triangulate_quads
from actr.core.texturing.lighting import LIGHT_DIRECTIONS
from actr_render.asset.simplification import compute_convex_hull

MAX_HULL_COUNT = 12
VOXEL_COUNT = 40_000
MAX_CONCAVITY = 0.08
"""A part whose hull exceeds its volume by less than this fraction is not split."""
MAX_MERGE_COST = 0.02
"""Two hulls are merged if that adds less than this fraction of the volume of all hulls."""
SURFACE_SAMPLE_COUNT = 10_000
MIN_THICKNESS = 0.01
SUPPORT_DIRECTIONS = np.vstack([normalize_vectors(np.indices((3, 3, 3)).reshape(3, -1).T - 1.0), LIGHT_DIRECTIONS])
"""A hull has at most one vertex for each of these, which keeps it under Unity's limit of 255 triangles."""


def _compute_volume(hull: Mesh | None) -> float:
    return float(hull.areas @ compute_dot(hull.normals, hull.vertices[hull.faces[:, 0]]) / 3) if hull else 0.0


def _merge_hulls(hulls: list[Mesh]) -> list[Mesh]:
    """Return `hulls` with the needless splits undone. V-HACD merges only down to its maximum count."""
    total_volume = sum(map(_compute_volume, hulls))

    @cache
    def compute_union(*parts: Mesh) -> tuple[float, Mesh]:
        union = compute_convex_hull(np.vstack([part.vertices for part in parts])) or parts[0]
        return (_compute_volume(union) - sum(map(_compute_volume, parts))) / total_volume, union

    if len(hulls) > 1 and compute_union(*hulls)[0] <= 0:
        return [compute_union(*hulls)[1]]
    while len(hulls) > 1:
        pair = min(combinations(hulls, 2), key=lambda parts: compute_union(*parts)[0])
        cost, union = compute_union(*pair)
        if cost > MAX_MERGE_COST:
            break
        hulls = [hull for hull in hulls if hull not in pair] + [union]
    return hulls


def _fit_hull(hull: Mesh, surface_points: Floats) -> Mesh | None:
    """Return the hull of the (n, 3) `surface_points` inside `hull`, which V-HACD rounds up to whole voxels."""
    distances = surface_points @ hull.normals.T - compute_dot(hull.normals, hull.vertices[hull.faces[:, 0]])
    points = surface_points[distances[:, hull.areas > 1e-9].max(axis=1) < MIN_THICKNESS]
    if len(points) < 4:
        return None
    normalized = points / np.maximum(np.ptp(points, axis=0), MIN_THICKNESS)
    support_points = points[np.unique((normalized @ SUPPORT_DIRECTIONS.T).argmax(axis=0))]
    return compute_convex_hull(support_points) or _build_box(points)


def _build_box(points: Floats) -> Mesh:
    """Return the bounding box of (n, 3) `points`, at least MIN_THICKNESS along each axis."""
    center, sides = (points.min(axis=0) + points.max(axis=0)) / 2, np.maximum(np.ptp(points, axis=0), MIN_THICKNESS)
    return Mesh(center + (CUBE_CORNERS - 0.5) * sides, triangulate_quads(CUBE_QUADS))


def compute_collision_hulls(mesh: Mesh) -> list[Mesh]:
    """Return 1 to MAX_HULL_COUNT closed convex meshes that approximate `mesh`, whose longest side is about 1."""
    parts = vhacdx.compute_vhacd(
        np.ascontiguousarray(mesh.vertices, np.float64),
        # The library reads VTK cells: each face is preceded by its vertex count.
        np.insert(mesh.faces, 0, 3, axis=1).astype(np.uint32).ravel(),
        maxConvexHulls=MAX_HULL_COUNT,
        resolution=VOXEL_COUNT,
        minimumVolumePercentErrorAllowed=100 * MAX_CONCAVITY,
        maxRecursionDepth=6,
        shrinkWrap=False,
        asyncACD=False,
    )
    points = np.vstack([mesh.vertices, mesh.compute_points(*mesh.sample_surface(SURFACE_SAMPLE_COUNT))])
    hulls = _merge_hulls([hull for vertices, _ in parts if (hull := compute_convex_hull(vertices))])
    return [fitted for hull in hulls if (fitted := _fit_hull(hull, points))] or [_build_box(mesh.vertices)]
