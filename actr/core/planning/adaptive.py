"""The adaptive planner: the feasible orbit that sees the most surface at least once, and at a good angle."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from actr.core.arrays import Array, Floats, Ints
from actr.core.orbits import Limits, compute_azimuths, find_unique_cameras
from actr.core.planning.visibility import Bits, VisibilityCache

GAIN_TOLERANCE = 0.001
"""Orbits within 0.1 points of the best count as equal, and the smoothest of them is selected."""
ELEVATION_SPACING = 2.5
"""Rays are cast from elevations this many degrees apart, counted from the start."""
MAX_KNOTS = 25
"""Longer orbits are planned on this many of their cameras, and interpolated linearly between them."""
START_COUNT = 6
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)


class _PathScorer:
    """Computes the exact gain of many paths at once, from the bits that are neither always nor never set."""

    def __init__(self, bits: Bits, gains: Floats, always_set: Bits) -> None:
        ever_set = np.unpackbits(np.bitwise_or.reduce(bits) & ~always_set, count=len(gains))
        variable_bits = np.flatnonzero(ever_set * gains)
        padding = 64 - len(variable_bits) % 64
        selected_bits = np.unpackbits(bits, axis=1).take(variable_bits, axis=1)
        self._words = np.packbits(np.pad(selected_bits, ((0, 0), (0, padding))), axis=1).view(np.uint64)
        self._byte_gains = (
            np.pad(gains[variable_bits], (0, padding)).reshape(-1, 8).astype(np.float32) @ _BYTE_BITS.T
        ).ravel()
        self._offsets = np.arange(0, len(self._byte_gains), 256, dtype=np.intp)

    def __call__(self, cameras: Ints) -> Floats:
        """Return the (path_count,) gains of (path_count, view_count) `cameras`, which index the bits."""
        seen = self._words.take(cameras[:, 0], axis=0)
        for column in cameras.T[1:]:
            seen |= self._words.take(column, axis=0)
        return self._byte_gains.take(seen.view(np.uint8) + self._offsets).sum(axis=1, dtype=np.float64)


def compute_roughness(paths: Array) -> Floats:
    """Return the sum of the squared first and second differences of the (..., view_count) elevations `paths`."""
    steps = np.diff(paths)
    return (steps**2).sum(axis=-1) + (np.diff(steps) ** 2).sum(axis=-1)


def _select_smoothest(paths: Array, gains: Floats) -> int:
    return int(np.argmin(np.where(gains >= gains.max() - GAIN_TOLERANCE, compute_roughness(paths) - gains, np.inf)))


def select_candidate(visibility: VisibilityCache, gains: Floats, paths: Floats) -> Floats:
    """Return the smoothest near-optimal row of the (candidate_count, view_count) elevations `paths`."""
    elevations, azimuths, cameras = find_unique_cameras(paths)
    bits = visibility.get_visibility_bits(elevations, azimuths)
    return paths[_select_smoothest(paths, _PathScorer(bits, gains, bits[cameras[0, 0]])(cameras))]


def _select_knots(view_count: int) -> Ints:
    return np.append(np.arange(0, view_count - 1, -(-(view_count - 1) // (MAX_KNOTS - 1))), view_count - 1)


class _Lattice:
    """Feasible paths as integer elevation levels relative to the start, one for each knot."""

    def __init__(self, visibility: VisibilityCache, limits: Limits) -> None:
        start_elevation = visibility.reference_view.elevation
        self.knots = _select_knots(limits.views)
        stride = int(self.knots[1])
        # Whole levels must add up to a full step, or the steepest orbits would be lost.
        max_change = limits.step * stride
        self.levels_per_step = max(int(np.ceil(max_change / ELEVATION_SPACING - 1e-9)), 1)
        self.level_spacing = max_change / self.levels_per_step
        self.max_difference = np.abs(self.knots[:, None] - self.knots) * self.levels_per_step // stride
        """(knot_count, knot_count): how many levels apart two knots may be."""
        max_offset = np.minimum(self.max_difference[0], self.max_difference[-1])
        self.low = np.maximum(-max_offset, int(np.ceil((limits.lowest - start_elevation) / self.level_spacing - 1e-9)))
        self.high = np.minimum(
            max_offset, int(np.floor((limits.highest - start_elevation) / self.level_spacing + 1e-9))
        )
        counts = self.high - self.low + 1
        self.first_camera = np.cumsum(counts) - counts
        self.knot_of = np.repeat(np.arange(len(counts)), counts)
        self.level_of = np.arange(counts.sum()) - (self.first_camera - self.low)[self.knot_of]
        rounded = start_elevation + ELEVATION_SPACING * np.round(self.level_of * self.level_spacing / ELEVATION_SPACING)
        self.bits = visibility.get_visibility_bits(rounded, compute_azimuths(limits.views)[self.knots][self.knot_of])

    def get_camera_indices(self, paths: Ints) -> Ints:
        return paths + (self.first_camera - self.low)

    def build_knot_moves(self, path: Ints) -> Ints:
        """Return every variant of `path` with one knot moved and its neighbors clamped to stay feasible."""
        level, max_difference = self.level_of[:, None], self.max_difference[self.knot_of]
        return np.clip(path, level - max_difference, level + max_difference)

    def build_waves(self) -> Ints:
        """Return initial paths that go to one extreme and then the other, crossing level 0 at each knot in turn."""
        side = np.sign(np.arange(len(self.knots)) - np.arange(len(self.knots))[:, None])
        return np.clip(np.concatenate([side * self.max_difference, -side * self.max_difference]), self.low, self.high)

    def build_smoothing_moves(self, path: Ints) -> Ints:
        """Return feasible variants of `path`: scaled down, or with a run of knots moved by one level."""
        knots = np.arange(len(path))
        first_knots, last_knots = np.triu_indices(len(path))
        runs = ((knots >= first_knots[:, None]) & (knots <= last_knots[:, None])).astype(int)
        scaled = np.round(path * np.linspace(0, 1, 12)[:, None]).astype(int)
        paths = np.concatenate([path + runs, path - runs, scaled])
        within_step = (np.abs(np.diff(paths)) <= np.diagonal(self.max_difference, 1)).all(axis=1)
        return paths[within_step & ((paths >= self.low) & (paths <= self.high)).all(axis=1)]


def _maximize_gain(lattice: _Lattice, scorer: _PathScorer, path: Ints, visited: set[bytes]) -> tuple[float, Ints]:
    gain = float(scorer(lattice.get_camera_indices(path[None]))[0])
    while path.tobytes() not in visited:
        visited.add(path.tobytes())
        paths = lattice.build_knot_moves(path)
        gains = scorer(lattice.get_camera_indices(paths))
        if gains.max() > gain + 1e-7:
            gain, path = float(gains.max()), paths[gains.argmax()]
    return gain, path


def _smooth_path(lattice: _Lattice, scorer: _PathScorer, path: Ints, min_gain: float) -> Ints:
    """Trade gain above `min_gain` for smoothness, taking the move with the best ratio first."""
    while True:
        paths = lattice.build_smoothing_moves(path)
        paths = np.concatenate([path[None], paths[compute_roughness(paths) < compute_roughness(path)]])
        gains = scorer(lattice.get_camera_indices(paths))
        benefit_ratios = (compute_roughness(path) - compute_roughness(paths)) / (
            np.maximum(gains[0] - gains, 0) + GAIN_TOLERANCE / 20
        )
        best_index = np.argmax(benefit_ratios * (gains >= min_gain))
        if not best_index:
            return path
        path = paths[best_index]


def search_elevations(visibility: VisibilityCache, gains: Floats, limits: Limits) -> Floats:
    """Return (view_count,) elevations in degrees, by multistart local search over all feasible orbits."""
    if limits.step < 0.01:
        return np.full(limits.views, visibility.reference_view.elevation)
    lattice = _Lattice(visibility, limits)
    always_set = np.bitwise_or.reduce(np.bitwise_and.reduceat(lattice.bits, lattice.first_camera))
    scorer = _PathScorer(lattice.bits, gains, always_set)
    waves = lattice.build_waves()
    wave_gains = scorer(lattice.get_camera_indices(waves))
    # The best of each run of similar waves, so that the searches start in different basins.
    starts = [run[wave_gains[run].argmax()] for run in np.array_split(np.arange(len(waves)), START_COUNT)]
    visited: set[bytes] = set()
    local_maxima = [_maximize_gain(lattice, scorer, waves[start_elevation], visited) for start_elevation in starts]
    min_gain = max(gain for gain, _ in local_maxima) - GAIN_TOLERANCE
    near_optimal = {path.tobytes(): path for gain, path in local_maxima if gain >= min_gain}
    path = min(
        (_smooth_path(lattice, scorer, path, min_gain) for path in near_optimal.values()),
        key=lambda path: int(compute_roughness(path)),
    )
    return visibility.reference_view.elevation + lattice.level_spacing * np.interp(
        np.arange(limits.views), lattice.knots, path
    )


def prepare_visibility(visibility: VisibilityCache, view_count: int) -> Iterator[None]:
    """Cast the rays that any step limit or range could need, so that later plans cast none. Yields after each batch."""
    levels = visibility.reference_view.elevation + ELEVATION_SPACING * np.arange(-72, 73)
    for azimuth in compute_azimuths(view_count)[_select_knots(view_count)[1:-1]]:
        for batch in np.array_split(levels[np.abs(levels) < 90], 4):
            visibility.get_visibility_bits(batch, np.full(len(batch), azimuth))
            yield


def search_greedy_elevations(visibility: VisibilityCache, gains: Floats, limits: Limits) -> Floats:
    """Give each camera in turn the elevation that sees the most unseen surface, ignoring the step limit."""
    start_elevation = visibility.reference_view.elevation
    offsets = 2 * ELEVATION_SPACING * np.array(sorted(range(-36, 37), key=abs))
    levels = (
        start_elevation
        + offsets[(start_elevation + offsets >= limits.lowest) & (start_elevation + offsets <= limits.highest)]
    )
    path, remaining_gains = np.full(limits.views, start_elevation), gains.copy()
    for index, azimuth in enumerate(compute_azimuths(limits.views)[1:-1], 1):
        seen = np.unpackbits(
            visibility.get_visibility_bits(levels, np.full(len(levels), azimuth)), axis=1, count=len(gains)
        )
        best_index = np.argmax(seen @ remaining_gains)
        path[index], remaining_gains = levels[best_index], remaining_gains * (1 - seen[best_index])
    return path
