"""Surface samples and their visibility from each camera position. Rays are cast once and cached."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints, compute_dot
from actr.core.cameras import compute_direction
from actr.core.geometry.ray_casting import WELL_SEEN_COSINE, RayCaster
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.core.planning.blocks import Blocks, Grid, encode_cells
from actr.core.runtime.threads import map_in_threads

SAMPLE_COUNT = 6000
GRID_RESOLUTION = 10
_RAYS_PER_BATCH, _BACKFACE_CAMERA_COUNT = 40_000, 24

Bits = Array
"""(..., byte_count) uint8: one bit per sample for seen, then one per sample for well seen."""


@dataclass(frozen=True, eq=False)
class ShapeHypothesis:
    """One shape that the prop may have. A known mesh is the only hypothesis, with probability 1."""

    mesh: Mesh
    probability: float = 1.0
    elevation_errors: tuple[float, ...] = (0.0,)
    """Equally likely offsets of the true elevations from the planned ones, in degrees."""
    importance: Floats | None = None
    """(face_count,) weights from 0 to 1."""


@dataclass(frozen=True, eq=False)
class OrbitVisibility:
    """What the cameras of an orbit see, in order."""

    cumulative_coverage: Floats
    """(2, view_count) fractions of the surface seen, and well seen, so far."""
    blocks_seen: Bools
    """(view_count, block_count)."""


class _SurfaceSamples:
    """The samples of one hypothesis that the reference view does not see well."""

    def __init__(self, hypothesis: ShapeHypothesis, reference_view: Viewpoint, count: int) -> None:
        density = None if hypothesis.importance is None else hypothesis.mesh.areas * hypothesis.importance
        faces, barycentrics = hypothesis.mesh.sample_surface(count, density)
        self.reference_view, self.sample_weight = reference_view, hypothesis.probability / count
        self.elevation_errors, error_indices = (
            np.array(hypothesis.elevation_errors),
            np.arange(count) % len(hypothesis.elevation_errors),
        )
        points = hypothesis.mesh.compute_points(faces, barycentrics)
        self.probe, self.error_indices = (
            RayCaster(hypothesis.mesh).create_probe(points, hypothesis.mesh.normals[faces]),
            error_indices,
        )
        directions = compute_direction(
            np.linspace(-80, 80, _BACKFACE_CAMERA_COUNT), 137.5 * np.arange(_BACKFACE_CAMERA_COUNT)
        )
        self.probe = replace(
            self.probe,
            fronts_only=not self.probe.has_visible_backfaces(
                reference_view.center + reference_view.distance * directions
            ),
        )
        reference_cosines = self.compute_cosines(np.array([reference_view.elevation]), np.zeros(1))[0]
        # Every orbit sees well what the reference view does, so those samples are dropped.
        open_indices = np.flatnonzero(reference_cosines < WELL_SEEN_COSINE)
        self.probe, self.error_indices, self.points = (
            self.probe.select_points(open_indices),
            error_indices[open_indices],
            points[open_indices],
        )
        self.well_seen_weight, self.is_seen = (
            self.sample_weight * (count - len(open_indices)),
            reference_cosines[open_indices] > 0,
        )

    def compute_cosines(self, elevations: Floats, azimuths: Floats) -> Floats:
        """Return (camera_count, sample_count) view cosines, as `VisibilityProbe.compute_cosines_from` does."""
        positions = self.reference_view.center + self.reference_view.distance * compute_direction(
            elevations[:, None] + self.elevation_errors, azimuths[:, None]
        )
        return self.probe.compute_cosines_from(
            positions if len(self.elevation_errors) == 1 else positions[:, self.error_indices]
        )


class VisibilityCache:
    """Cached visibility of surface samples. Blocks lie on the first hypothesis, in `grid` or else in cubic cells."""

    def __init__(self, hypotheses: list[ShapeHypothesis], reference_view: Viewpoint, grid: Grid | None = None) -> None:
        self.reference_view = reference_view
        self._groups = [
            _SurfaceSamples(hypothesis, reference_view, max(600, round(SAMPLE_COUNT * hypothesis.probability)))
            for hypothesis in hypotheses
        ]
        self._sample_weights = np.concatenate(
            [np.full(len(group.points), group.sample_weight) for group in self._groups]
        )
        self._is_seen = np.concatenate([group.is_seen for group in self._groups])
        self._bits_by_camera: dict[complex, Bits] = {}

        mesh = hypotheses[0].mesh
        cell_size = 1.001 * mesh.size / GRID_RESOLUTION
        counts = np.maximum(np.ceil(np.ptp(mesh.bounds, axis=0) / cell_size), 1)
        grid = grid or Grid(mesh.center - cell_size * counts / 2, cell_size * np.eye(3))
        cells = grid.locate_cells(self._groups[0].points)
        _, first_indices, block_indices = np.unique(encode_cells(cells), return_index=True, return_inverse=True)
        missed = (self._sample_weights * np.where(self._is_seen, 0.5, 1))[: len(cells)]
        self.blocks = Blocks(
            grid, cells[first_indices], 100 * np.bincount(block_indices, missed) / hypotheses[0].probability
        )
        """A weight is the percentage of the surface that the reference view misses; a grazing view counts half."""
        self._block_indices = np.concatenate(
            [block_indices, *(self._find_nearest_blocks(group.points) for group in self._groups[1:])]
        )

    def _find_nearest_blocks(self, points: Floats) -> Ints:
        centers = self.blocks.centers - self.reference_view.center
        if not len(centers):
            return np.zeros(len(points), int)
        return (compute_dot(centers, centers) - 2 * (points - self.reference_view.center) @ centers.T).argmin(axis=1)

    def compute_gains(self, blocks: Blocks | None = None) -> Floats:
        """Return the gain of each visibility bit, as a fraction of the surface. `blocks` reweight their samples."""
        weights = self._sample_weights
        if blocks is not None:
            factors = np.append(blocks.get_cell_weights(self.blocks.cells) / self.blocks.weights, 1)[
                self._block_indices
            ]
            # The total stays the same, so that "within 0.1 points" keeps its meaning.
            weights = weights * factors * weights.sum() / max(weights @ factors, 1e-30)
        return np.concatenate([weights * ~self._is_seen, weights]) / 2

    def get_visibility_bits(self, elevations: Floats, azimuths: Floats) -> Bits:
        """Return (camera_count, byte_count) bits for the cameras at these angles, casting rays for uncached ones."""
        keys = (np.round(elevations, 6) + 1j * np.round(azimuths % 360, 6)).tolist()
        missing = np.array([key for key in dict.fromkeys(keys) if key not in self._bits_by_camera])

        def cast_batch(batch: Array) -> None:
            cosines = np.hstack([group.compute_cosines(batch.real, batch.imag) for group in self._groups])
            self._bits_by_camera.update(
                zip(
                    batch.tolist(),
                    np.packbits(np.hstack([cosines > 0, cosines >= WELL_SEEN_COSINE]), axis=1),
                    strict=True,
                )
            )

        batch_size = max(1, _RAYS_PER_BATCH // max(len(self._sample_weights), 1))
        map_in_threads(
            cast_batch, [missing[first : first + batch_size] for first in range(0, len(missing), batch_size)]
        )
        return np.array([self._bits_by_camera[key] for key in keys])

    def compute_orbit_visibility(self, elevations: Floats, azimuths: Floats, blocks: Blocks) -> OrbitVisibility:
        """Return the visibility of the first hypothesis. The first camera must be the reference view."""
        group, count = self._groups[0], len(self._sample_weights)
        bits = np.unpackbits(self.get_visibility_bits(elevations, azimuths), axis=1, count=2 * count)
        sample_bits_by_camera = bits.reshape(len(bits), 2, count)[..., : len(group.points)]
        coverage = (
            group.well_seen_weight + group.sample_weight * np.maximum.accumulate(sample_bits_by_camera).sum(axis=2).T
        )
        cells = blocks.grid.locate_cells(group.points)
        seen = [
            Blocks(blocks.grid, cells, sample_bits.astype(float)).get_cell_weights(blocks.cells) > 0
            for sample_bits in sample_bits_by_camera[:, 0]
        ]
        return OrbitVisibility(
            coverage / (group.well_seen_weight + group.sample_weight * len(group.points)), np.array(seen)
        )

    def score_cameras(self, elevations: Floats, azimuths: Floats) -> float:
        """Return the mean of the percentages of the surface that these cameras see, and see well."""
        gains = self.compute_gains()
        seen = np.unpackbits(np.bitwise_or.reduce(self.get_visibility_bits(elevations, azimuths)), count=len(gains))
        reference_score = (
            sum(group.well_seen_weight for group in self._groups) + self._sample_weights @ self._is_seen / 2
        )
        return float(100 * (reference_score + seen @ gains))
