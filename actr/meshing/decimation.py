"""Decimation of a closed surface to a face budget."""

from __future__ import annotations

import fast_simplification
import numpy as np

from actr.core.errors import ActrError
from actr.core.mesh import Mesh
from actr.meshing.surface import label_components, split_non_manifold_edges

AGGRESSIVENESS_LEVELS = (5, 5, 6, 7, 7, 8, 8, 9, 9, 10)
"""One for each attempt. The library stops early where every collapse would flip a face or exceed its threshold."""


def _remove_smallest_components(mesh: Mesh, face_budget: int) -> Mesh:
    """Return the largest component of `mesh`, and the next largest for as long as they fit in `face_budget`."""
    labels = label_components(mesh)
    order = np.argsort(-np.bincount(labels, mesh.areas))
    kept_count = max(int(np.searchsorted(np.cumsum(np.bincount(labels)[order]), face_budget, side="right")), 1)
    return Mesh(mesh.vertices, mesh.faces[np.isin(labels, order[:kept_count])]).remove_loose_vertices()


def decimate_mesh(mesh: Mesh, face_budget: int) -> Mesh:
    """Return the closed `mesh` with at most `face_budget` faces, or raise ActrError.

    Edges are collapsed by quadric error, which keeps flat faces flat and spends the budget on creases and curves.
    """
    if len(mesh.faces) <= face_budget:
        return split_non_manifold_edges(mesh)
    for attempt, aggressiveness in enumerate(AGGRESSIVENESS_LEVELS):
        # The library's thresholds are absolute, so the mesh is normalized to size 1.
        vertices, faces = fast_simplification.simplify(
            (mesh.vertices - mesh.center) / mesh.size, mesh.faces, target_count=face_budget, agg=aggressiveness
        )
        mesh = split_non_manifold_edges(Mesh(vertices * mesh.size + mesh.center, faces))
        if attempt >= len(AGGRESSIVENESS_LEVELS) // 2:
            mesh = _remove_smallest_components(mesh, face_budget)
        if len(mesh.faces) <= face_budget:
            return mesh
    raise ActrError(f"faces is {face_budget}, but this shape needs at least {len(mesh.faces)}. Raise faces.")
