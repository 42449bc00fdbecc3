"""Plans: blocks and an orbit, from any of the planners."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from actr.core import orbits
from actr.core.arrays import Floats
from actr.core.errors import ActrError, require_choice
from actr.core.geometry.views import compute_slab_depths
from actr.core.mesh import CUBE_QUADS, Mesh, triangulate_quads
from actr.core.orbits import Limits, Orbit, Viewpoint
from actr.core.planning import adaptive, paper
from actr.core.planning.blocks import Blocks
from actr.core.planning.visibility import OrbitVisibility, ShapeHypothesis, VisibilityCache

PLANNERS = ("adaptive", "paper", "static", "random", "greedy")
FAMILIES = ("any", "paper")


@dataclass(frozen=True)
class OrbitSettings:
    planner: str = "adaptive"
    limits: Limits = field(default_factory=Limits)
    family: str = "any"
    """The orbits that `adaptive` may choose among: all feasible ones, or the paper's candidates."""
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("orbit", self.planner, PLANNERS)
        require_choice("orbit family", self.family, FAMILIES)
        if self.seed < 0:
            raise ActrError(f"The seed is {self.seed}, but must not be negative.")


@dataclass(frozen=True, eq=False)
class Plan:
    planner: str
    orbit: Orbit
    blocks: Blocks
    score: float
    """The paper's visibility score for its planner. For the others, the mean of the percentages seen and well seen."""
    static_score: float

    def format_summary(self) -> str:
        score_name = "visibility score" if self.planner == "paper" else "surface score"
        low, high = self.orbit.elevations.min(), self.orbit.elevations.max()
        description = (
            f"{self.planner} orbit from {self.orbit.reference_view.elevation:.1f}°, between {low:.0f}° and {high:.0f}°"
        )
        return f"{description}: {score_name} {self.score:.1f} (static {self.static_score:.1f})"


@dataclass(frozen=True)
class Uncertainty:
    """The expected errors of a prediction."""

    depth: float
    """The expected error of the surface, as a fraction of the prop's size."""
    elevation: float
    """The expected error of the camera elevation, in degrees."""


MAX_DEPTH_ERROR = 0.25
"""At this depth error the predicted shape has the minimum probability."""


def build_hypotheses(
    mesh: Mesh, uncertainty: Uncertainty | None = None, importance: Floats | None = None
) -> list[ShapeHypothesis]:
    """Return the shapes to plan for. Greater `uncertainty` moves probability from `mesh` to its bounding box.

    importance: (face_count,) weights from 0 to 1.
    """
    if importance is not None and not importance.max() > 0:
        raise ActrError("No part of the mesh has any weight, so there is nothing to plan for.")
    if uncertainty is None:
        return [ShapeHypothesis(mesh, importance=importance)]
    probability = float(np.clip(1 - (uncertainty.depth / MAX_DEPTH_ERROR) ** 2, 0.05, 0.92))
    elevation_errors = (-uncertainty.elevation, 0.0, uncertainty.elevation)
    box = Mesh(mesh.box_corners, triangulate_quads(CUBE_QUADS))
    return [
        ShapeHypothesis(mesh, probability, elevation_errors, importance),
        ShapeHypothesis(box, 1 - probability, elevation_errors),
    ]


def reweight_blocks(blocks: Blocks, difference_maps: Floats, mesh: Mesh, reference_view: Viewpoint) -> Blocks:
    """Scale each block weight by 0.5 (no difference) to 1 (maximum).

    difference_maps: (slab_count, height, width) cosine distances, nearest slab first.
    mesh: world frame. Its depth range in `reference_view` defines the slabs.
    """
    camera = reference_view.get_camera().with_size(difference_maps.shape[2], difference_maps.shape[1])
    pixels, depths = camera.project_points(blocks.centers)
    columns, rows = np.clip(pixels.astype(int), 0, np.array(difference_maps.shape[:0:-1]) - 1).T
    slabs = np.searchsorted(compute_slab_depths(mesh, camera)[1:-1], depths)
    return replace(
        blocks,
        weights=blocks.weights * (1 + difference_maps[slabs, rows, columns] / max(difference_maps.max(), 1e-9)) / 2,
    )


def plan_on_surface(visibility: VisibilityCache, settings: OrbitSettings, blocks: Blocks | None = None) -> Plan:
    """Run any planner but the paper's. `blocks` is a reweighted subset of `visibility.blocks`."""
    start_elevation, limits, gains = (
        visibility.reference_view.elevation,
        settings.limits,
        visibility.compute_gains(blocks),
    )
    limits.check_start_elevation(start_elevation)
    static_elevations = orbits.build_static_elevations(start_elevation, limits)
    if settings.planner == "paper":
        raise ActrError("The paper's planner needs difference maps, which the worker makes.")
    if settings.planner == "random":
        elevations = orbits.build_random_elevations(start_elevation, limits, settings.seed)
    elif settings.planner == "static" or not gains.any():
        elevations = static_elevations
    elif settings.planner == "greedy":
        elevations = adaptive.search_greedy_elevations(visibility, gains, limits)
    elif settings.family == "paper":
        elevations = adaptive.select_candidate(
            visibility, gains, orbits.build_paper_candidates(start_elevation, limits)
        )
    else:
        elevations = adaptive.search_elevations(visibility, gains, limits)
    return score_elevations(visibility, elevations, blocks, settings.planner)


def plan_as_paper(blocks: Blocks, reference_view: Viewpoint, limits: Limits) -> Plan:
    """Run the paper's planner. If no block has weight, the orbit is static."""
    limits.check_start_elevation(reference_view.elevation)
    static_elevations, candidates = (
        orbits.build_static_elevations(reference_view.elevation, limits),
        orbits.build_paper_candidates(reference_view.elevation, limits),
    )
    elevations = (
        paper.select_candidate(blocks, reference_view, candidates) if blocks.weights.any() else static_elevations
    )
    score, static_score = paper.score_candidates(blocks, reference_view, np.stack([elevations, static_elevations]))
    return Plan("paper", Orbit(reference_view, elevations), blocks, float(score), float(static_score))


def score_elevations(
    visibility: VisibilityCache, elevations: Floats, blocks: Blocks | None = None, planner: str = "own"
) -> Plan:
    """Return a plan with the (view_count,) `elevations` and their surface score."""
    azimuths, static_elevations = (
        orbits.compute_azimuths(len(elevations)),
        np.full(len(elevations), visibility.reference_view.elevation),
    )
    score, static_score = (
        visibility.score_cameras(candidate, azimuths) for candidate in (elevations, static_elevations)
    )
    return Plan(planner, Orbit(visibility.reference_view, elevations), blocks or visibility.blocks, score, static_score)


def compute_orbit_visibility(visibility: VisibilityCache, plan: Plan) -> OrbitVisibility:
    """Return what each camera of `plan` sees. Blocks of the paper's planner use the paper's visibility rule."""
    angles = plan.orbit.elevations, plan.orbit.azimuths
    orbit_visibility = visibility.compute_orbit_visibility(*angles, plan.blocks)
    if plan.planner == "paper":
        return replace(
            orbit_visibility,
            blocks_seen=paper.compute_block_visibility(plan.blocks, plan.orbit.reference_view, *angles),
        )
    return orbit_visibility


def plan_mesh(mesh: Mesh, elevation: float | None = None, settings: OrbitSettings | None = None) -> Plan:
    """Plan an orbit around a known `mesh`, starting at `elevation` degrees. No network is used."""
    reference_view, settings = Viewpoint.from_mesh(mesh, elevation), settings or OrbitSettings()
    settings.limits.check_start_elevation(reference_view.elevation)
    return plan_on_surface(VisibilityCache(build_hypotheses(mesh), reference_view), settings)
