"""From the patches of a quilt to the color of each texel, without visible seams."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import cg

from actr.core.arrays import Floats, Ints, compute_dot
from actr.core.texturing.image_filters import sample_bilinear
from actr.core.texturing.origin import MIRRORED_CHANNEL, SEEN_CHANNEL, SEEN_COLOR, SYNTHESIZED_CHANNEL
from actr.core.texturing.projection import ProjectedColors
from actr.generate.synthesis.exemplars import COLOR
from actr.generate.synthesis.quilting import SEEN, UNASSIGNED, Quilt

SCREENING = 0.03
"""How strongly a patch keeps its own colors. A seam's correction fades over about 1 / sqrt(SCREENING) cells."""
MAX_SEAM_STEP = 0.3
"""Color steps much larger than this are edges between materials, and are not leveled."""
MIN_WEIGHT = 0.15
"""A patch contributes to a texel above this interpolation weight, which narrows the blend at a seam."""


def complete_labels(quilt: Quilt) -> Ints:
    """Return the quilt's labels with each unassigned node in the nearest patch within two edges."""
    patch_nodes = np.flatnonzero(quilt.labels > SEEN)
    if not len(patch_nodes):
        return quilt.labels
    distances, _, nearest = dijkstra(
        quilt.graph.adjacency, indices=patch_nodes, min_only=True, return_predecessors=True, limit=2
    )
    is_filled = (quilt.labels == UNASSIGNED) & np.isfinite(distances)
    return np.where(is_filled, quilt.labels[np.maximum(nearest, 0)], quilt.labels)


def _sample_labels(quilt: Quilt, labels: Ints, nodes: Ints) -> Floats:
    """Return the (n, 3) colors that n `labels` give to n `nodes`. Without a patch, that is the guide's color."""
    colors = quilt.guide[nodes, :3]
    for label in np.unique(labels[labels > SEEN]):
        patch, selected = quilt.patches[label - 1], np.flatnonzero(labels == label)
        features = quilt.sample_features(patch.exemplar_index, patch.transform[None], nodes[selected])[0]
        colors[selected] = features[0, :, COLOR]
    return colors


def solve_seam_offsets(quilt: Quilt, labels: Ints) -> Floats:
    """Return (node_count, 3) smooth color offsets that level the steps between patches (screened Poisson)."""
    graph, is_free = quilt.graph, labels != SEEN
    seams = graph.edges[labels[graph.edges[:, 0]] != labels[graph.edges[:, 1]]]
    # Both labels are compared at one node: the seen one, if there is one.
    seams = np.where((labels[seams[:, 1]] == SEEN)[:, None], seams[:, ::-1], seams)
    first, second = seams.T
    own_colors = np.where(is_free[first, None], _sample_labels(quilt, labels[first], first), quilt.colors[first])
    steps = own_colors - _sample_labels(quilt, labels[second], first)
    steps *= np.exp(-compute_dot(steps, steps) / (2 * MAX_SEAM_STEP**2))[:, None]
    divergence = np.zeros((len(labels), 3))
    np.add.at(divergence, second, steps)
    np.add.at(divergence, first, -steps)
    free = np.flatnonzero(is_free)
    system = (sparse.diags(graph.adjacency.sum(axis=1) + SCREENING) - graph.adjacency).tocsr()[free][:, free]
    offsets = np.zeros((len(labels), 3), np.float32)
    for channel in range(3 if len(free) else 0):
        offsets[free, channel] = cg(system, divergence[free, channel], atol=1e-3, maxiter=80)[0]
    return offsets


def composite_texels(quilt: Quilt, points: Floats, projected: ProjectedColors) -> tuple[Floats, Floats]:
    """Return the (n, 3) colors of the n texels at `points`, and their (n, 3) synthesized, seen and mirrored weights."""
    graph, labels = quilt.graph, complete_labels(quilt)
    offsets, node_count = solve_seam_offsets(quilt, labels), len(labels)
    # Column 0 is for the unassigned nodes, column 1 for the seen ones, and the rest for the patches.
    membership = sparse.csr_array(
        (np.ones(node_count, np.float32), labels + 1, np.arange(node_count + 1)), (node_count, len(quilt.patches) + 2)
    )
    weights = (graph.interpolation @ membership).tocsc()
    fields = graph.interpolation @ np.hstack([quilt.guide[:, :3], offsets]).astype(np.float32)
    guide_colors, texel_offsets = fields[:, :3], fields[:, 3:]
    sums, origin = np.zeros((len(points), 3), np.float32), np.zeros((len(points), 3), np.float32)
    for column in range(weights.shape[1]):
        entries = slice(*weights.indptr[column : column + 2])
        is_used = weights.data[entries] > MIN_WEIGHT
        texels, label_weights = weights.indices[entries][is_used], weights.data[entries][is_used] - MIN_WEIGHT
        if column - 1 == SEEN:
            label_weights *= np.minimum(4 * projected.opacities[texels], 1)
            colors, channel = projected.colors[texels], SEEN_CHANNEL
        elif column - 1 == UNASSIGNED:
            colors, channel = guide_colors[texels], SYNTHESIZED_CHANNEL
        else:
            patch = quilt.patches[column - 2]
            exemplar, transform = quilt.exemplars[patch.exemplar_index], patch.transform.astype(np.float32)
            pixels = exemplar.camera.project_points(points[texels] @ transform[:, :3].T + transform[:, 3])[0]
            colors = sample_bilinear(exemplar.albedo, pixels)
            channel = MIRRORED_CHANNEL if patch.is_symmetry else SYNTHESIZED_CHANNEL
        sums[texels] += label_weights[:, None] * colors
        origin[texels, channel] += label_weights
    # A texel that a neighboring seen node left without a color, such as one just behind an occluder.
    sums += 1e-4 * guide_colors
    origin[:, SYNTHESIZED_CHANNEL] += 1e-4
    totals = origin.sum(axis=1, keepdims=True)
    colors, origin = sums / totals + texel_offsets, origin / totals
    is_well_seen = (projected.opacities >= 1)[:, None]
    return np.where(is_well_seen, projected.colors, colors), np.where(is_well_seen, SEEN_COLOR, origin)
