"""Connectivity of triangle meshes. Half-edge `3 * face + k` runs from corner k of the face to corner k + 1."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats, Ints


def get_next_half_edges(half_edges: Ints) -> Ints:
    """Return the half-edge that follows each of `half_edges` in its face."""
    return half_edges + np.where(half_edges % 3 == 2, -2, 1)


def find_twin_half_edges(faces: Ints) -> Ints:
    """Return the (3 * face_count) opposite half-edges, or -1 unless exactly two consistently wound faces meet."""
    starts, ends = faces.ravel().astype(np.int64), np.roll(faces, -1, axis=1).ravel().astype(np.int64)
    codes = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    order = np.argsort(codes, kind="stable")
    _, offsets, counts = np.unique(codes[order], return_index=True, return_counts=True)
    first, second = order[offsets[counts == 2]], order[offsets[counts == 2] + 1]
    is_opposite = (starts[first] != starts[second]) & (first // 3 != second // 3)
    twins = np.full(len(starts), -1)
    twins[first[is_opposite]], twins[second[is_opposite]] = second[is_opposite], first[is_opposite]
    return twins


def label_graph_components(node_count: int, starts: Ints, ends: Ints) -> Ints:
    """Return (node_count) consecutive component labels for the undirected graph with edges `starts` to `ends`."""
    roots = np.arange(node_count)
    while (differs := roots[starts] != roots[ends]).any():
        starts, ends = roots[starts[differs]], roots[ends[differs]]
        roots[np.maximum(starts, ends)] = np.minimum(starts, ends)
        while not np.array_equal(parents := roots[roots], roots):
            roots = parents
    return (np.cumsum(roots == np.arange(node_count)) - 1)[roots]


def label_face_components(twins: Ints) -> Ints:
    """Return (face_count) labels of the components that are connected through `twins`, where -1 is a cut."""
    half_edges = np.flatnonzero(twins > np.arange(len(twins)))
    return label_graph_components(len(twins) // 3, half_edges // 3, twins[half_edges] // 3)


def label_corner_vertices(twins: Ints) -> Ints:
    """Return the (face_count, 3) vertex indices of the mesh that `twins` describes, where -1 is a cut."""
    half_edges = np.flatnonzero(twins >= 0)
    return label_graph_components(len(twins), half_edges, get_next_half_edges(twins[half_edges])).reshape(-1, 3)


def select_twins(twins: Ints, face_indices: Ints) -> Ints:
    """Return `twins` for the submesh of the sorted `face_indices`, renumbered. Links to other faces become -1."""
    selected = twins.reshape(-1, 3)[face_indices].ravel()
    positions = np.minimum(np.searchsorted(face_indices, selected // 3), len(face_indices) - 1)
    return np.where(face_indices[positions] == selected // 3, 3 * positions + selected % 3, -1)


def cut_between_labels(twins: Ints, labels: Ints) -> Ints:
    """Return `twins` with -1 wherever the (face_count) `labels` of the two faces differ."""
    return np.where(np.repeat(labels, 3) == labels[twins // 3], twins, -1)


def group_by_label(labels: Ints) -> list[Ints]:
    """Return the sorted indices that have each distinct value of `labels`."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def cut_uv_seams(twins: Ints, uv: Floats) -> Ints:
    """Return `twins` with -1 wherever the two faces disagree in their (face_count, 3, 2) `uv`."""
    corners = uv.reshape(-1, 2)
    start_matches = np.abs(corners - corners[get_next_half_edges(twins)]).max(axis=1) < 1e-6
    return np.where((twins >= 0) & start_matches & start_matches[twins], twins, -1)
