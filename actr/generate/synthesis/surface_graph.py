"""A uniform graph over a surface, independent of its triangulation and UV seams."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from scipy.spatial import cKDTree

from actr.core.arrays import Bools, Floats, Ints, compute_dot, normalize_vectors

CELL_COUNT = 6000
"""The surface area in grid cells. There are about 1.7 times as many nodes."""
NEIGHBOR_COUNT, EDGE_COUNT = 8, 5
"""Per node: the nodes that its texels interpolate, itself included, and the edges that it contributes."""
KERNEL_WIDTH = 0.5
"""Standard deviation of the interpolation kernel, in cells."""
FLOW_SCALE = 200
"""`maximum_flow` takes integer capacities."""


@dataclass(frozen=True, eq=False)
class SurfaceGraph:
    """Nodes are clusters of texels in one grid cell and with one dominant normal direction."""

    points: Floats
    """(node_count, 3)."""
    normals: Floats
    edges: Ints
    """(edge_count, 2), each pair once."""
    interpolation: sparse.csr_array
    """(texel_count, node_count) weights; each row sums to 1."""
    cell_size: float

    @classmethod
    def from_texels(cls, points: Floats, normals: Floats, area: float) -> SurfaceGraph:
        """Cluster the (texel_count, 3) `points` and unit `normals` of a surface with this `area`."""
        cell_size = float(np.sqrt(area / CELL_COUNT))
        cells = np.floor(points / cell_size).astype(np.int64) + 2**15
        directions = np.hstack([normals, -normals]).argmax(axis=1)
        keys = (cells[:, 0] << 35) + (cells[:, 1] << 19) + (cells[:, 2] << 3) + directions
        _, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
        features = np.hstack([points / cell_size, 1.2 * normals])
        nodes = np.column_stack([np.bincount(owners, column) / counts for column in features.T]).astype(np.float32)
        neighbor_count = min(NEIGHBOR_COUNT, len(nodes))
        neighbors = cKDTree(nodes).query(nodes, list(range(1, neighbor_count + 1)))[1].astype(np.int32)
        columns = neighbors.take(owners, axis=0)
        offsets = (features - nodes.take(column, axis=0) for column in columns.T)
        exponents = np.stack([compute_dot(offset, offset) for offset in offsets])
        weights = np.exp((exponents.min(axis=0) - exponents) / np.float32(2 * KERNEL_WIDTH**2))
        weights /= weights.sum(axis=0)
        row_starts = np.arange(len(points) + 1, dtype=np.int32) * neighbor_count
        interpolation = sparse.csr_array((weights.T.ravel(), columns.ravel(), row_starts), (len(points), len(nodes)))
        ends = neighbors[:, 1 : EDGE_COUNT + 1]
        pairs = np.sort(np.column_stack([np.repeat(np.arange(len(nodes)), ends.shape[1]), ends.ravel()]), axis=1)
        edges = np.column_stack(np.divmod(np.unique(pairs[:, 0] * len(nodes) + pairs[:, 1]), len(nodes)))
        return cls(nodes[:, :3] * cell_size, normalize_vectors(nodes[:, 3:]), edges, interpolation, cell_size)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """(node_count, node_count), symmetric, 1 for each edge."""
        rows, columns = np.vstack([self.edges, self.edges[:, ::-1]]).T.astype(np.int32)
        return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(self.points),) * 2)

    @cached_property
    def smooth_normals(self) -> Floats:
        """(node_count, 3) normals without the bumps that are smaller than a patch."""
        return normalize_vectors(self.smooth_values(self.normals, 10))

    def smooth_values(self, values: Floats, iteration_count: int) -> Floats:
        """Average (node_count, channels) `values` with their neighbors `iteration_count` times."""
        counts = self.adjacency.sum(axis=1)[:, None] + 1
        for _ in range(iteration_count):
            values = (self.adjacency @ values + values) / counts
        return values

    def dilate_nodes(self, mask: Bools) -> Bools:
        """Return the nodes of `mask` and their neighbors."""
        return mask | (self.adjacency @ mask.astype(np.float32) > 0)


def solve_binary_labeling(switch_costs: Floats, edges: Ints, edge_costs: Floats) -> Bools:
    """Return which nodes switch, minimizing a submodular energy by a graph cut (Kolmogorov and Zabih 2004).

    switch_costs: (node_count) cost of switching less that of staying. edges: (edge_count, 2) node indices.
    edge_costs: (edge_count, 3) if neither end switches, only the first, and only the second. If both do, it is 0.
    """
    node_count, (neither, only_first, only_second) = len(switch_costs), edge_costs.T
    neither = np.minimum(neither, only_first + only_second)
    difference = (only_first - only_second) / 2
    unary = (
        switch_costs
        + np.bincount(edges[:, 0], difference - neither / 2, node_count)
        + np.bincount(edges[:, 1], -difference - neither / 2, node_count)
    )
    pairwise = (only_first + only_second - neither) / 2
    source, sink, nodes = node_count, node_count + 1, np.arange(node_count)
    rows = np.concatenate([edges[:, 0], edges[:, 1], np.where(unary < 0, source, nodes)]).astype(np.int32)
    columns = np.concatenate([edges[:, 1], edges[:, 0], np.where(unary < 0, nodes, sink)]).astype(np.int32)
    capacities = np.rint(np.concatenate([pairwise, pairwise, np.abs(unary)]) * FLOW_SCALE).astype(np.int32)
    network = sparse.csr_matrix((capacities, (rows, columns)), (node_count + 2,) * 2)
    residual = network - maximum_flow(network, source, sink).flow
    switches = np.zeros(node_count + 2, bool)
    switches[breadth_first_order(residual > 0, source, return_predecessors=False)] = True
    return switches[:node_count]
