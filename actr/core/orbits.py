"""Orbits: cameras without roll at equal azimuth steps from 0° to 360°, aimed at one center from one distance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Array, Bools, Floats
from actr.core.cameras import FIELD_OF_VIEW, Camera, compute_framing_distance, look_at
from actr.core.defaults import ELEVATION_STEP, MAX_ELEVATION, MAX_VIEW_COUNT, START_ELEVATION, VIEW_COUNT
from actr.core.errors import ActrError
from actr.core.mesh import Mesh

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Limits:
    """The constraints on a feasible orbit, which must also end where it starts. Angles are in degrees."""

    views: int = VIEW_COUNT
    step: float = ELEVATION_STEP
    """The largest change of elevation from one camera to the next."""
    lowest: float = -MAX_ELEVATION
    highest: float = MAX_ELEVATION

    def __post_init__(self) -> None:
        if not 3 <= self.views <= MAX_VIEW_COUNT:
            raise ActrError(f"An orbit needs from 3 to {MAX_VIEW_COUNT} views, not {self.views}.")
        if not 0 <= self.step <= 180:
            raise ActrError(f"The step limit must be from 0° to 180°, not {self.step:g}°.")
        if not -90 < self.lowest <= self.highest < 90:
            raise ActrError(
                f"No orbit fits elevations from {self.lowest:g}° to {self.highest:g}°: "
                "the lowest must not exceed the highest, and both must lie between -90° and 90°."
            )

    def check_start_elevation(self, start_elevation: float) -> None:
        """Raise `ActrError` if `start_elevation` is outside the elevation range."""
        if not self.lowest <= start_elevation <= self.highest:
            raise ActrError(
                f"The orbit starts at {start_elevation:.1f}°, "
                f"outside the allowed {self.lowest:g}° to {self.highest:g}°. "
                "Change the elevation or widen the range."
            )

    def describe_violation(self, elevations: Floats, start_elevation: float) -> str:
        """Return the constraint that the (view_count,) `elevations` violate, or an empty string."""
        steps = np.abs(np.diff(elevations))
        if max(abs(elevations[0] - start_elevation), abs(elevations[-1] - start_elevation)) > TOLERANCE:
            return f"it must begin and end at {start_elevation:.1f}°"
        if steps.max() > self.step + TOLERANCE:
            return f"it moves {steps.max():.1f}° after view {steps.argmax() + 1}, past the limit of {self.step:g}°"
        return "" if self.is_feasible(elevations) else f"it leaves the range from {self.lowest:g}° to {self.highest:g}°"

    def is_feasible(self, elevations: Floats) -> Bools:
        """Return which of the (..., view_count) `elevations` satisfy the constraints."""
        within_step = np.abs(np.diff(elevations)).max(axis=-1) <= self.step + TOLERANCE
        within_range = (elevations.min(axis=-1) >= self.lowest - TOLERANCE) & (
            elevations.max(axis=-1) <= self.highest + TOLERANCE
        )
        return within_step & within_range & (np.abs(elevations[..., -1] - elevations[..., 0]) <= TOLERANCE)


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """The reference camera of an orbit, at azimuth 0. Angles are in degrees."""

    center: Floats
    distance: float
    elevation: float
    fov: float = FIELD_OF_VIEW

    @classmethod
    def from_mesh(cls, mesh: Mesh, elevation: float | None = None) -> Viewpoint:
        return cls(
            mesh.center, compute_framing_distance(mesh.radius), START_ELEVATION if elevation is None else elevation
        )

    def get_camera(self, elevation: float | None = None, azimuth: float = 0.0) -> Camera:
        """Return the camera at these angles. `elevation` defaults to that of the reference view."""
        elevation = self.elevation if elevation is None else elevation
        return Camera.from_fov(look_at(self.center, self.distance, elevation, azimuth), self.fov)

    def offset_elevation(self, degrees: float) -> Viewpoint:
        return replace(self, elevation=self.elevation + degrees)


@dataclass(frozen=True, eq=False)
class Orbit:
    reference_view: Viewpoint
    elevations: Floats
    """(view_count,) in degrees."""

    @property
    def azimuths(self) -> Floats:
        return compute_azimuths(len(self.elevations))

    def cameras(self) -> list[Camera]:
        return [self.reference_view.get_camera(*angles) for angles in zip(self.elevations, self.azimuths, strict=True)]


def compute_azimuths(view_count: int) -> Floats:
    return np.linspace(0, 360, view_count)


def build_static_elevations(start_elevation: float, limits: Limits) -> Floats:
    return np.full(limits.views, start_elevation, dtype=np.float64)


def build_random_elevations(start_elevation: float, limits: Limits, seed: int) -> Floats:
    """Return (view_count,) elevations: uniform random steps for half the orbit, reversed in the second half."""
    first_half = [start_elevation]
    for step in np.random.default_rng(seed).uniform(-limits.step, limits.step, (limits.views - 1) // 2):
        first_half.append(float(np.clip(first_half[-1] + step, limits.lowest, limits.highest)))
    return np.array(first_half + first_half[::-1][limits.views % 2 :])


def build_paper_candidates(start_elevation: float, limits: Limits) -> Floats:
    """Return (candidate_count, view_count) elevations whose quarters step by (a, b, -b, -a) whole degrees.

    These are the paper's 121 under the default `limits`, with a in the outer loop, less any that are infeasible.
    """
    quarter_length, remainder = divmod(limits.views - 1, 4)
    if remainder:
        raise ActrError(f"The paper's orbits have four equal quarters, so 5, 9, 13, ... views, not {limits.views}.")
    steps = np.arange(-int(limits.step), int(limits.step) + 1)
    a, b = (grid.ravel() for grid in np.meshgrid(steps, steps, indexing="ij"))
    offsets = np.repeat(np.column_stack([a, b, -b, -a]), quarter_length, axis=1).cumsum(axis=1)
    candidates = start_elevation + np.pad(offsets, ((0, 0), (1, 0))).astype(np.float64)
    return candidates[limits.is_feasible(candidates)]


def find_unique_cameras(candidates: Floats) -> tuple[Floats, Floats, Array]:
    """Return the unique elevations and azimuths of (candidate_count, view_count) `candidates`, and their indices."""
    angles = np.round(candidates, 9) + 1j * (compute_azimuths(candidates.shape[1]) % 360)
    unique_angles, indices = np.unique(angles.ravel(), return_inverse=True)
    return unique_angles.real, unique_angles.imag, indices.reshape(candidates.shape)
