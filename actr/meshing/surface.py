"""Closed triangle surfaces: isosurface extraction, cleanup and smoothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from skimage.measure import marching_cubes

from actr.core.arrays import Floats, Ints, compute_dot
from actr.core.errors import ActrError
from actr.core.mesh import Mesh

MIN_COMPONENT_AREA_FRACTION = 0.004
"""Components under this fraction of the area of the largest are noise."""


def build_adjacency(mesh: Mesh) -> sparse.csr_matrix:
    """Return a sparse (vertex_count, vertex_count) matrix that is nonzero for the two ends of each edge."""
    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    directed = sparse.coo_matrix((np.ones(len(starts)), (starts, ends)), shape=(len(mesh.vertices),) * 2)
    return (directed + directed.T).tocsr()


def label_components(mesh: Mesh) -> Ints:
    """Return the (face_count,) index of the connected component of each face."""
    return connected_components(build_adjacency(mesh), directed=False)[1][mesh.faces[:, 0]]


def remove_floaters(mesh: Mesh) -> Mesh:
    """Remove components of negligible area, and inward-facing ones, which bound enclosed cavities."""
    labels = label_components(mesh)
    areas = np.bincount(labels, mesh.areas)
    volumes = np.bincount(labels, mesh.areas * compute_dot(mesh.normals, mesh.vertices[mesh.faces[:, 0]] - mesh.center))
    is_kept = (areas >= MIN_COMPONENT_AREA_FRACTION * areas.max()) & (volumes > 0)
    return Mesh(mesh.vertices, mesh.faces[is_kept[labels]]).remove_loose_vertices()


def extract_isosurface(sdf: Floats) -> Mesh:
    """Mesh the zero level of an (x, y, z) `sdf`, negative inside. Vertices are in voxels, and faces point outward."""
    if not sdf.min() < 0:
        raise ActrError(f"Nothing is left of the shape: the minimum of its SDF is {sdf.min():g}, expected < 0.")
    # Values at or very near zero would put several vertices at one position.
    min_magnitude = 0.02 * -float(np.median(sdf[sdf < 0]))
    nonzero_sdf = np.where(np.abs(sdf) < min_magnitude, np.copysign(min_magnitude, sdf), sdf)
    vertices, faces, *_ = marching_cubes(np.pad(nonzero_sdf, 1, constant_values=float(np.abs(sdf).max())), 0)
    return remove_floaters(Mesh(vertices - 1, faces))


def extract_grid_surface(sdf: Floats, half_extent: float) -> Mesh:
    """Mesh the zero level of a cubic `sdf` whose samples span -`half_extent` to `half_extent` on each axis."""
    surface = smooth_mesh(extract_isosurface(sdf), 2)
    return Mesh((surface.vertices * (2 / (len(sdf) - 1)) - 1) * half_extent, surface.faces)


def transfer_vertex_colors(mesh: Mesh, source: Mesh) -> Mesh:
    """Return `mesh` with the colors of the nearest vertices of `source`, if that has vertex colors."""
    if source.vertex_colors is None:
        return mesh
    return replace(
        mesh, vertex_colors=source.vertex_colors[cKDTree(source.vertices, balanced_tree=False).query(mesh.vertices)[1]]
    )


def find_non_manifold_edges(faces: Ints) -> Ints:
    """Return the (n, 2) vertex indices of the edges that do not have exactly two of the (m, 3) `faces`."""
    ends = np.roll(faces, -1, axis=1).astype(np.int64)
    codes, counts = np.unique(np.minimum(faces, ends) << 32 | np.maximum(faces, ends), return_counts=True)
    return np.column_stack(np.divmod(codes[counts != 2], 2**32))


def _split_into_fans(link_edges: list[tuple[int, int, int]]) -> Iterator[list[int]]:
    """Split the faces around a vertex into simple cycles. `link_edges` holds (face, from vertex, to vertex)."""
    outgoing = defaultdict(list)
    for face, start, end in link_edges:
        outgoing[start].append((face, end))
    for first in list(outgoing):
        walk, faces = [first], []
        while outgoing[walk[-1]]:
            face, end = outgoing[walk[-1]].pop()
            faces.append(face)
            if end in walk:
                cycle_start = walk.index(end)
                yield faces[cycle_start:]
                del walk[cycle_start:], faces[cycle_start:]
            walk.append(end)


def split_non_manifold_edges(mesh: Mesh) -> Mesh:
    """Separate the sheets of a closed `mesh` that share an edge, giving each a slightly displaced vertex."""
    pinch_vertices = np.unique(find_non_manifold_edges(mesh.faces)[:, 0])
    if not len(pinch_vertices):
        return mesh
    vertices, faces = list(mesh.vertices), mesh.faces.copy()
    candidate_faces = np.flatnonzero(np.isin(faces, pinch_vertices).any(axis=1))
    for vertex in pinch_vertices:
        rows, corners = np.nonzero(faces[candidate_faces] == vertex)
        incident_faces = candidate_faces[rows]
        for fan in list(
            _split_into_fans(
                list(
                    zip(
                        incident_faces,
                        faces[incident_faces, corners - 2],
                        faces[incident_faces, corners - 1],
                        strict=True,
                    )
                )
            )
        ):
            if len(fan) == 2:
                faces[fan] = -1  # Two faces back to back enclose nothing.
                continue
            centroid = np.mean([vertices[index] for index in faces[fan].ravel()], axis=0)
            faces[fan] = np.where(faces[fan] == vertex, len(vertices), faces[fan])
            vertices.append(0.95 * vertices[vertex] + 0.05 * centroid)
    return remove_floaters(Mesh(np.array(vertices), faces[faces[:, 0] >= 0]))


def smooth_mesh(mesh: Mesh, iteration_count: int) -> Mesh:
    """Apply Taubin smoothing, which removes ripples without shrinking the shape."""
    adjacency, vertices = build_adjacency(mesh).astype(np.float32), mesh.vertices.astype(np.float32)
    averaging = sparse.diags(1 / np.asarray(adjacency.sum(axis=1)).ravel()) @ adjacency
    for factor in (0.65, -0.67) * iteration_count:
        vertices += factor * (averaging @ vertices - vertices)
    return Mesh(vertices, mesh.faces)
