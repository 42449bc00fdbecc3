"""Correspondences from one mesh's surface to another's, for transferring maps between them."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats, compute_dot
from actr.core.geometry.ray_casting import RayCaster, RayHits

BACKFACE_PENALTY = 0.02
"""Added to the distance of a source face that points the other way, in longest sides."""
RAY_OFFSET = 1e-4


def find_source_points(source: RayCaster, points: Floats, normals: Floats) -> RayHits:
    """Return the nearest hit on the `source` mesh along or against each of the (n, 3) unit `normals` from `points`.

    Casting both ways from the point itself finds the nearest sheet where parts lie close together.
    """
    mesh = source.mesh
    costs, distances = np.full(len(points), np.inf), np.zeros(len(points))
    faces, barycentrics = np.zeros(len(points), np.int64), np.zeros((len(points), 3), np.float32)
    for sign in (1, -1):
        hits = source.cast_rays(points - sign * RAY_OFFSET * mesh.size * normals, sign * normals)
        rays = np.flatnonzero(hits.hit)
        is_backface = compute_dot(mesh.normals[hits.faces], normals[rays]) <= 0
        hit_costs = hits.distances + BACKFACE_PENALTY * mesh.size * is_backface
        is_nearer = hit_costs < costs[rays]
        rays = rays[is_nearer]
        costs[rays], distances[rays] = hit_costs[is_nearer], hits.distances[is_nearer]
        faces[rays], barycentrics[rays] = hits.faces[is_nearer], hits.barycentrics[is_nearer]
    is_hit = np.isfinite(costs)
    return RayHits(is_hit, faces[is_hit], barycentrics[is_hit], distances[is_hit])
