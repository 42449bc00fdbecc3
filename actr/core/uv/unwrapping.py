"""Cutting a mesh into a few charts of low stretch.

Faces are grouped by the axis that they face, which puts seams on creases. A group that cannot be flattened is bisected,
and adjacent charts are then joined for as long as the union can be flattened and stays compact.
"""

from __future__ import annotations

import heapq

import numpy as np

from actr.core.arrays import Floats, Ints, compute_dot, compute_norm, normalize_vectors
from actr.core.geometry.orientation import estimate_wall_rotation
from actr.core.geometry.topology import (
    cut_between_labels,
    find_twin_half_edges,
    get_next_half_edges,
    group_by_label,
    label_face_components,
    label_graph_components,
    select_twins,
)
from actr.core.mesh import Mesh
from actr.core.uv.flattening import flatten_chart
from actr.core.uv.packing import Chart, bisect_faces, pack_charts

FRAGMENT_FRACTION = 0.004
"""A group under this fraction of the surface joins a neighbor without a trial flattening."""
MAX_CHART_FRACTION = 0.4
MIN_BOX_FILL = 0.5
"""The least fraction of its bounding box that a large joined chart must fill."""
TRIAL_OVERHEAD, TRIAL_BUDGET = 200, 80_000
"""Trial flattenings stop after TRIAL_BUDGET faces in all, each trial counting TRIAL_OVERHEAD more than it has."""


class _Segmentation:
    def __init__(self, mesh: Mesh) -> None:
        self.faces, self.normals = mesh.faces, mesh.normals.astype(np.float64)
        self.corners = ((mesh.vertices.astype(np.float64) - mesh.center) / mesh.size)[mesh.faces]
        self.areas = mesh.areas / mesh.size**2 + 1e-18
        self.twins = find_twin_half_edges(mesh.faces)
        self.neighbors = np.where(self.twins < 0, np.arange(len(self.twins)), self.twins).reshape(-1, 3) // 3
        self.cosines = compute_dot(self.normals[:, None], self.normals[self.neighbors]).ravel()
        self.lengths = compute_norm(np.roll(self.corners, -1, axis=1) - self.corners).ravel()
        self.axes = estimate_wall_rotation(mesh)

    def label_by_axis(self) -> Ints:
        """Return (face_count) labels of the connected regions whose smoothed normals are nearest to one axis."""
        weights = np.maximum(self.cosines, 0).reshape(-1, 3) ** 2 * self.areas[self.neighbors]
        normals = self.normals @ self.axes.T
        for _ in range(min(int(len(self.faces) ** 0.5 / 8), 16)):
            sums = self.areas[:, None] * normals + np.einsum("nk,nkc->nc", weights, normals[self.neighbors])
            normals = normalize_vectors(sums)
        alignments = np.hstack([normals, -normals])
        labels, face_indices = (alignments + 1e-6 * np.arange(6)).argmax(axis=1), np.arange(len(normals))
        for label in [*range(6)] * 2:
            # Relabeling a face with two neighbors in another region shortens the seam.
            is_spike = (labels[self.neighbors] == label).sum(axis=1) >= 2
            labels[is_spike & (alignments[:, label] > alignments[face_indices, labels] - 0.4)] = label
        return label_face_components(cut_between_labels(self.twins, labels))

    def absorb_fragments(self, labels: Ints) -> Ints:
        """Return `labels` with each small region joined to the larger neighbor that it shares most boundary with."""
        for _ in range(4):
            areas = np.bincount(labels, self.areas)
            own, other = np.repeat(labels, 3), labels[self.neighbors.ravel()]
            is_small = (areas[own] < FRAGMENT_FRACTION * areas.sum()) & (areas[own] < areas[other])
            half_edges = np.flatnonzero(is_small & ((self.cosines > 0.8) | (areas[own] < areas[other] / 20)))
            if not len(half_edges):
                break
            pairs, pair_indices = np.unique(own[half_edges] * len(areas) + other[half_edges], return_inverse=True)
            scores = np.bincount(pair_indices, (self.lengths * (1.2 + self.cosines))[half_edges])
            fragments, targets = np.divmod(pairs[np.argsort(-scores)], len(areas))
            best = np.unique(fragments, return_index=True)[1]
            labels = label_graph_components(len(areas), fragments[best], targets[best])[labels]
        return labels

    def flatten_faces(self, face_indices: Ints, twins: Ints) -> Chart | None:
        """Return the chart of the sorted `face_indices` under the whole mesh's `twins`, or None if it is invalid."""
        chart_twins = select_twins(twins, face_indices)
        uv = flatten_chart(self.corners[face_indices], chart_twins)
        return None if uv is None else Chart(face_indices, chart_twins, uv)

    def flatten_regions(self, labels: Ints) -> list[Chart]:
        """Return valid charts for the regions in `labels`, bisecting along their main spread of position and normal."""
        charts, pending = [], group_by_label(labels)
        while pending:
            face_indices = pending.pop()
            if chart := self.flatten_faces(face_indices, self.twins):
                charts.append(chart)
                continue
            areas, centers = self.areas[face_indices], self.corners[face_indices].mean(axis=1)
            features = np.hstack([centers / (np.ptp(centers, axis=0).max() + 1e-12), 0.3 * self.normals[face_indices]])
            features -= np.average(features, axis=0, weights=areas)
            direction = np.linalg.eigh(features.T * areas @ features)[1][:, -1]
            groups = bisect_faces(select_twins(self.twins, face_indices), features @ direction, areas)
            pending += [face_indices[group] for group in groups]
        return charts

    def find_longest_seam(self, half_edges: Ints) -> Ints:
        """Return the longest connected run of `half_edges`. Joining two charts along it alone never closes a tube."""
        ends = self.faces.flat[np.append(half_edges, get_next_half_edges(half_edges))]
        starts, ends = np.unique(ends, return_inverse=True)[1].reshape(2, -1)
        runs = label_graph_components(2 * len(starts), starts, ends)[starts]
        return half_edges[runs == np.bincount(runs, self.lengths[half_edges]).argmax()]

    def is_packable(self, chart: Chart) -> bool:
        total_area, sides = self.areas.sum(), chart.bounding_box[1]
        is_compact = chart.area >= MIN_BOX_FILL * sides.prod() or sides.prod() < 0.03 * total_area
        return bool(is_compact and sides[0] ** 2 < 1.2 * total_area)

    def join_charts(self, initial_charts: list[Chart]) -> list[Chart]:
        """Return fewer charts, by joining each, from the smallest up, to one of its best-connected neighbors."""
        charts, labels = dict(enumerate(initial_charts)), np.zeros(len(self.faces), np.int64)
        for label, chart in charts.items():
            labels[chart.face_indices] = label
        twins, budget, next_label = cut_between_labels(self.twins, labels), TRIAL_BUDGET, len(charts)
        queue, rejected = sorted((chart.area, label) for label, chart in charts.items()), set[frozenset[int]]()
        while queue and budget > 0:
            label = heapq.heappop(queue)[1]
            if label not in charts:
                continue
            half_edges = (3 * charts[label].face_indices[:, None] + np.arange(3)).ravel()
            half_edges = half_edges[labels[self.neighbors.flat[half_edges]] != label]
            others, other_indices = np.unique(labels[self.neighbors.flat[half_edges]], return_inverse=True)
            scores = np.bincount(other_indices, self.lengths[half_edges] * (1.2 + self.cosines[half_edges]))
            for index in np.argsort(-scores)[:3]:
                other = int(others[index])
                area = charts[label].area + charts[other].area
                if frozenset((label, other)) in rejected or area > MAX_CHART_FRACTION * self.areas.sum():
                    continue
                seam = self.find_longest_seam(half_edges[other_indices == index])
                seam = np.append(seam, self.twins[seam])
                twins[seam] = self.twins[seam]
                face_indices = np.union1d(charts[label].face_indices, charts[other].face_indices)
                budget -= len(face_indices) + TRIAL_OVERHEAD
                if (joined := self.flatten_faces(face_indices, twins)) and self.is_packable(joined):
                    del charts[label], charts[other]
                    charts[next_label], labels[face_indices] = joined, next_label
                    heapq.heappush(queue, (joined.area, next_label))
                    next_label += 1
                    break
                twins[seam] = -1
                rejected.add(frozenset((label, other)))
        return list(charts.values())


def unwrap_mesh(mesh: Mesh, texture_size: int) -> Floats:
    """Return (face_count, 3, 2) UVs in the unit square, without overlap and padded for `texture_size` texels a side."""
    segmentation = _Segmentation(mesh)
    labels = segmentation.absorb_fragments(segmentation.label_by_axis())
    return pack_charts(segmentation.join_charts(segmentation.flatten_regions(labels)), texture_size).astype(np.float32)
