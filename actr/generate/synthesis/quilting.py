"""Assigning each node of the surface graph a patch: a rigid mapping into an exemplar."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from actr.core.arrays import Bools, Floats, Ints, compute_dot, compute_norm, normalize_vectors
from actr.generate.synthesis.exemplars import APPEARANCE, COLOR, DEFECT, DEPTH, MAP_SIZE, NORMAL, SALIENCY, Exemplar
from actr.generate.synthesis.surface_graph import SurfaceGraph, solve_binary_labeling

UNASSIGNED, SEEN = -1, 0
PATCH_RADIUS = 22.0
"""In grid cells."""
CANDIDATE_COUNT, REFINEMENT_COUNT, PROBE_COUNT = 160, 48, 160
"""Per patch: the transforms proposed, the shifts tried in each refinement, and the nodes that rate them."""
REFLECTED_FRACTION, UPRIGHT_FRACTION = 0.5, 0.6
"""Of the proposed transforms."""

# Costs per node.
UNASSIGNED_COST, SYNTHESIS_COST, MAX_SOURCE_COST, PROHIBITIVE_COST = 1.6, 0.25, 0.6, 100.0
DEFECT_WEIGHT, STRETCH_WEIGHT, NORMAL_WEIGHT, DEPTH_WEIGHT = 2.0, 2.0, 0.3, 0.2
SALIENCY_WEIGHT, GUIDE_WEIGHT, REUSE_WEIGHT, BOUNDARY_WEIGHT = 1.5, 2.0, 0.08, 1.5
FEATURE_COST = 4.0
"""Of the core of a feature, where saliency is 1. It exceeds the cost of leaving a hole and of its seams."""
# Costs per edge: of any seam, of its color step, and of ending a patch inside a hole.
SEAM_COST, SEAM_WEIGHT, OPEN_BORDER_COST = 0.12, 4.0, 0.3
REUSE_CELL_SIZE = 6
"""Reuse of an exemplar is counted in cells of this many map pixels."""


@dataclass(frozen=True, eq=False)
class Patch:
    exemplar_index: int
    transform: Floats
    """(3, 4) from the hidden surface to the visible one."""
    is_symmetry: bool = False
    """Whether `transform` is a symmetry of the whole prop."""
    copies_features: bool = False
    """Whether salient features, such as an eye, are copied too."""


def build_frames(normals: Floats) -> Floats:
    """Return (n, 3, 3) rotations whose columns are the horizontal tangent, the upward tangent and the normal."""
    tangents = normalize_vectors(np.cross([0, 0, 1], normals) + [1e-6, 0, 0])
    return np.stack([tangents, np.cross(normals, tangents), normals], axis=-1)


class Quilt:
    """A labeling of the graph that grows outward from the seen nodes."""

    def __init__(
        self, graph: SurfaceGraph, exemplars: Sequence[Exemplar], colors: Floats, opacities: Floats, seed: int
    ) -> None:
        """`colors` (node_count, 3) and `opacities` (node_count) are what the views supply."""
        self.graph, self.exemplars, self._random = graph, exemplars, np.random.default_rng(seed)
        self.patches: list[Patch] = []
        self.labels = np.where(opacities > 0.5, SEEN, UNASSIGNED)
        """(node_count): UNASSIGNED, SEEN, or 1 + an index into `patches`."""
        self.colors = colors.copy()
        self._costs = np.where(
            opacities > 0.5, np.where(opacities > 0.95, -PROHIBITIVE_COST, 2 * (1 - opacities)), UNASSIGNED_COST
        )
        self._seam_costs = np.zeros(len(graph.edges))
        self._is_tried = np.zeros(len(graph.points), bool)
        self._use_counts = np.zeros((len(exemplars), MAP_SIZE**2), np.float32)
        self._find_sources(opacities)

    def _find_sources(self, opacities: Floats) -> None:
        """Choose the nodes that patches may be centered on, and predict each hidden node's appearance from them."""
        nodes, graph = np.flatnonzero(opacities >= 0.5 * opacities.max()), self.graph
        samples = [self.sample_features(index, np.eye(4)[None, :3], nodes) for index in range(len(self.exemplars))]
        features, costs = (np.concatenate([sample[part] for sample in samples]) for part in (0, 1))
        owners = costs.argmin(axis=0)
        features, costs = features[owners, np.arange(len(nodes))], costs.min(axis=0)
        costs = costs + SALIENCY_WEIGHT * features[:, SALIENCY]
        is_usable = costs <= max(MAX_SOURCE_COST, np.quantile(costs, 0.25))
        self._sources, self._source_exemplars = nodes[is_usable], owners[is_usable]
        # Props are mostly banded by height, and what lies behind a part mostly looks like that part.
        right = self.exemplars[0].camera.pose[:3, 0]
        lateral, forward = graph.points @ right, graph.points @ np.cross([0, 0, 1], right)
        self._descriptors = np.column_stack(
            [0.35 * lateral, 0.12 * forward, graph.points[:, 2], 0.08 * graph.smooth_normals[:, 2]]
        )
        self._source_tree = cKDTree(self._descriptors[self._sources])
        ranks = list(range(1, min(9, len(self._sources)) + 1))
        self._source_appearance = features[is_usable, APPEARANCE]
        nearest = self._source_tree.query(self._descriptors, ranks)[1]
        self.guide = graph.smooth_values(np.median(self._source_appearance[nearest], axis=1), 2)
        """(node_count, 4) expected mean color and contrast."""

    def sample_features(self, exemplar_index: int, transforms: Floats, nodes: Ints) -> tuple[Floats, Floats, Ints]:
        """Map n `nodes` into an exemplar by each of the (m, 3, 4) `transforms`.

        Returns the (m, n, 13) features found there, the (m, n) costs of geometric misfit, and the flat pixel indices.
        """
        exemplar, transforms = self.exemplars[exemplar_index], transforms.astype(np.float32)
        rotations, camera = transforms[:, :, :3].swapaxes(1, 2), exemplar.map_camera
        points = self.graph.points[nodes] @ rotations + transforms[:, None, :, 3]
        normals = self.graph.normals[nodes] @ rotations
        pixels, depths = camera.project_points(points)
        pixels = np.clip(pixels, 0, MAP_SIZE - 1).astype(np.intp)
        indices = pixels[..., 1] * MAP_SIZE + pixels[..., 0]
        features = exemplar.features.reshape(MAP_SIZE**2, -1).take(indices, axis=0)
        cosines = compute_dot(normals, normalize_vectors(camera.position.astype(np.float32) - points))
        costs = (
            DEFECT_WEIGHT * features[..., DEFECT]
            + STRETCH_WEIGHT * np.clip(1 - cosines / 0.5, 0, 1)
            + NORMAL_WEIGHT * (1 - compute_dot(normals, features[..., NORMAL]))
            + DEPTH_WEIGHT * np.minimum(np.abs(depths - features[..., DEPTH]) / 0.1, 2)
        )
        return features, costs, indices

    def _rate_mappings(
        self,
        exemplar_index: int,
        transforms: Floats,
        nodes: Ints,
        is_symmetry: bool = False,
        copies_features: bool = False,
    ) -> tuple[Floats, Floats, Ints]:
        """As `sample_features`, but returning colors, and costs that include the content of the pixels."""
        features, costs, indices = self.sample_features(exemplar_index, transforms, nodes)
        if not copies_features:
            costs += SALIENCY_WEIGHT * features[..., SALIENCY] + FEATURE_COST * features[..., SALIENCY] ** 6
        if not is_symmetry:
            costs += (
                SYNTHESIS_COST
                + GUIDE_WEIGHT * np.minimum(compute_norm(features[..., APPEARANCE] - self.guide[nodes]), 0.4)
                + REUSE_WEIGHT * np.minimum(self._use_counts[exemplar_index].take(indices), 4)
            )
        return features[..., COLOR], costs, indices

    def place_patch(self, patch: Patch, is_allowed: Bools, required_node: int | None = None) -> None:
        """Relabel the nodes of `is_allowed` for which `patch` lowers the cost of content and seams.

        The unassigned nodes around `required_node` accept a higher cost, so that each patch makes progress.
        """
        graph, is_free = self.graph, is_allowed & (self._costs > -PROHIBITIVE_COST)
        nodes = np.flatnonzero(graph.dilate_nodes(is_free))
        if not len(nodes):
            return
        (colors,), (costs,), (pixels,) = self._rate_mappings(
            patch.exemplar_index, patch.transform[None], nodes, patch.is_symmetry, patch.copies_features
        )
        switch_costs = np.where(is_free[nodes], costs - self._costs[nodes], PROHIBITIVE_COST)
        if required_node is not None:
            is_near = compute_norm(graph.points[nodes] - graph.points[required_node]) < 4 * graph.cell_size
            switch_costs[is_near & is_free[nodes] & (self.labels[nodes] == UNASSIGNED)] -= 1
        is_assigned = self.labels[nodes] != UNASSIGNED
        mismatches = np.where(
            is_assigned, SEAM_COST + SEAM_WEIGHT * compute_norm(colors - self.colors[nodes]), OPEN_BORDER_COST
        )
        local_indices = np.full(len(graph.points), -1)
        local_indices[nodes] = np.arange(len(nodes))
        edge_indices = np.flatnonzero(is_free[graph.edges[:, 0]] | is_free[graph.edges[:, 1]])
        edges = local_indices[graph.edges[edge_indices]]
        edge_costs = np.column_stack([self._seam_costs[edge_indices], mismatches[edges[:, ::-1]]])
        switches = solve_binary_labeling(switch_costs, edges, edge_costs)
        if not switches.any():
            return
        self.patches.append(patch)
        switched = nodes[switches]
        self.labels[switched], self.colors[switched] = len(self.patches), colors[switches]
        self._costs[switched] = costs[switches]
        outcomes = switches[edges] @ np.array([1, 2])
        self._seam_costs[edge_indices] = np.pad(edge_costs, ((0, 0), (0, 1)))[np.arange(len(edges)), outcomes]
        if not patch.is_symmetry:
            self._count_use(patch.exemplar_index, pixels[switches])

    def _count_use(self, exemplar_index: int, pixels: Ints) -> None:
        is_used = np.zeros((MAP_SIZE // REUSE_CELL_SIZE,) * 2, np.float32)
        is_used[pixels // MAP_SIZE // REUSE_CELL_SIZE, pixels % MAP_SIZE // REUSE_CELL_SIZE] = 1
        self._use_counts[exemplar_index] += np.kron(is_used, np.ones((REUSE_CELL_SIZE,) * 2, np.float32)).ravel()

    def _propose_transforms(self, center: int) -> tuple[Floats, Ints]:
        """Return (m, 3, 4) transforms that take node `center` to similar seen nodes, and the exemplar of each."""
        graph, random = self.graph, self._random
        distances = compute_norm(self._descriptors[self._sources] - self._descriptors[center])
        distances += 0.5 * compute_norm(self._source_appearance - self.guide[center])
        probabilities = 1 / (0.06 + distances) ** 3
        choices = random.choice(len(distances), CANDIDATE_COUNT, p=probabilities / probabilities.sum())
        sources = self._sources[choices]
        # Upright transforms turn about the vertical and keep heights, so that stripes and layers line up.
        is_upright = random.random(CANDIDATE_COUNT) < UPRIGHT_FRACTION
        is_reflected = random.random(CANDIDATE_COUNT) < REFLECTED_FRACTION
        axis_mask = np.where(is_upright[:, None], [1, 1, 0], 1)
        source_frames, target_frames = (
            build_frames(normalize_vectors(normals * axis_mask + [0, 1e-6, 0]))
            for normals in (graph.smooth_normals[sources], graph.smooth_normals[center])
        )
        source_frames[is_reflected, :, 0] *= -1
        rotations = source_frames @ target_frames.swapaxes(1, 2)
        translations = (graph.points[sources] - rotations @ graph.points[center]) * axis_mask
        return np.dstack([rotations, translations]), self._source_exemplars[choices]

    def _select_patch(self, center: int, distances: Floats) -> Patch:
        """Search for the patch that best fills the hole around node `center` and matches the colors at its boundary.

        distances: (node_count) from `center`, in patch radii.
        """
        random, is_hole = self._random, self.labels == UNASSIGNED
        is_boundary = ~is_hole & self.graph.dilate_nodes(self.graph.dilate_nodes(is_hole))
        hole, boundary = (
            random.permutation(np.flatnonzero(mask & (distances < 1)))[:count]
            for mask, count in ((is_hole, PROBE_COUNT), (is_boundary, PROBE_COUNT // 2))
        )
        probes = np.concatenate([hole, boundary])
        hole_weights, boundary_weights = (np.exp(-3 * distances[nodes] ** 2) for nodes in (hole, boundary))

        def score_transforms(exemplar_index: int, transforms: Floats) -> Floats:
            colors, costs, _ = self._rate_mappings(exemplar_index, transforms, probes)
            mismatches = np.minimum(compute_norm(colors[:, len(hole) :] - self.colors[boundary]), 0.5)
            hole_costs = np.minimum(costs[:, : len(hole)], UNASSIGNED_COST + 0.3) @ hole_weights / hole_weights.sum()
            return hole_costs + BOUNDARY_WEIGHT * mismatches @ boundary_weights / (boundary_weights.sum() + 1e-9)

        transforms, exemplar_indices = self._propose_transforms(center)
        scores = np.empty(len(transforms))
        for index in np.unique(exemplar_indices):
            scores[exemplar_indices == index] = score_transforms(index, transforms[exemplar_indices == index])
        transform, exemplar_index = transforms[scores.argmin()], int(exemplar_indices[scores.argmin()])
        for step in (2.0, 0.7):
            transforms = np.repeat(transform[None], REFINEMENT_COUNT, axis=0)
            offsets = random.normal(0, step * self.graph.cell_size, (REFINEMENT_COUNT - 1, 3))
            offsets[::2, 2] = 0
            transforms[1:, :, 3] += offsets
            transform = transforms[score_transforms(exemplar_index, transforms).argmin()]
        return Patch(exemplar_index, transform)

    def fill_nodes(self, is_target: Bools, max_patch_count: int, min_hole_size: int) -> None:
        """Place patches on the unassigned nodes of `is_target` until fewer than `min_hole_size` are left."""
        graph = self.graph
        for _ in range(max_patch_count):
            is_hole = (self.labels == UNASSIGNED) & is_target & ~self._is_tried
            if is_hole.sum() < min_hole_size:
                return
            densities = graph.smooth_values(is_hole[:, None].astype(np.float32), 8)[:, 0]
            center = int(np.where(is_hole, densities, -1).argmax())
            distances = compute_norm(graph.points - graph.points[center]) / (PATCH_RADIUS * graph.cell_size)
            distances += 0.4 * (1 - graph.smooth_normals @ graph.smooth_normals[center])
            self.place_patch(self._select_patch(center, distances), distances < 1.2, center)
            self._is_tried |= distances < 0.2
