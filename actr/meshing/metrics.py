"""Distances between two surfaces."""

from __future__ import annotations

from dataclasses import dataclass

from scipy.spatial import cKDTree

from actr.core.arrays import Floats
from actr.core.mesh import Mesh
from actr.core.runtime.threads import THREAD_COUNT

SAMPLE_COUNT = 100_000


@dataclass(frozen=True)
class ShapeMetrics:
    """Distances are in hundredths of the longest side of the ground-truth mesh."""

    cd: float
    """The mean of the two mean nearest-point distances."""
    f1: float
    """In percent, at one hundredth."""
    hd: float
    """The largest nearest-point distance."""


def compare_meshes(mesh: Mesh, truth: Mesh, fit: bool = False, points: int = SAMPLE_COUNT) -> ShapeMetrics:
    """Compare `points` samples of each surface. With `fit`, `mesh` is first centered and scaled, but never rotated."""

    def sample_points(surface: Mesh, frame: Mesh, seed: int) -> Floats:
        return (surface.compute_points(*surface.sample_surface(points, seed=seed)) - frame.center) * 100 / frame.size

    mesh_points, truth_points = sample_points(mesh, mesh if fit else truth, 0), sample_points(truth, truth, 1)
    # Unbalanced trees with larger leaves answer far-off queries several times faster.
    to_truth, to_mesh = (
        cKDTree(target, 32, compact_nodes=False, balanced_tree=False).query(source, workers=THREAD_COUNT)[0]
        for source, target in ((mesh_points, truth_points), (truth_points, mesh_points))
    )
    precision, recall = float((to_truth < 1).mean()), float((to_mesh < 1).mean())
    f1 = 200 * precision * recall / (precision + recall) if precision + recall else 0.0
    return ShapeMetrics(float(to_truth.mean() + to_mesh.mean()) / 2, f1, float(max(to_truth.max(), to_mesh.max())))
