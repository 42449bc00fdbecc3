from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from actr.core import coverage
from actr.core.errors import ActrError
from actr.core.mesh import Mesh
from actr.core.orbits import Limits, Viewpoint, build_paper_candidates, compute_azimuths
from actr.core.planning.adaptive import compute_roughness
from actr.core.planning.plans import (
    OrbitSettings,
    Uncertainty,
    build_hypotheses,
    plan_mesh,
    plan_on_surface,
    reweight_blocks,
)
from actr.core.planning.visibility import VisibilityCache
from support import shapes

CUP, CRATE = shapes.join_parts(shapes.build_cup()), shapes.join_parts(shapes.build_box())


def build_visibility(mesh, elevation=15.0, **options):
    return VisibilityCache(build_hypotheses(mesh, **options), Viewpoint.from_mesh(mesh, elevation))


def plan_elevations(visibility, blocks=None, **settings):
    return plan_on_surface(visibility, OrbitSettings(**settings), blocks).orbit.elevations


@pytest.fixture(scope="module")
def asymmetric_visibility():
    return build_visibility(shapes.build_asymmetric_mesh())


def test_plan_mesh_raises_elevation_for_concave_mesh():
    assert plan_mesh(CUP, 0).orbit.elevations.max() >= 40


def test_plan_mesh_lowers_elevation_to_see_underside():
    plan = plan_mesh(CRATE, 30)
    assert min(camera.position[2] for camera in plan.orbit.cameras()) < -0.5
    assert plan.score > plan.static_score + 8


def test_plan_score_matches_measured_coverage():
    plan = plan_mesh(CUP)
    assert plan.score == pytest.approx(100 * coverage.measure(CUP, plan.orbit.cameras()).surface[:, -1].mean(), abs=1)


def test_plan_is_within_tolerance_of_exhaustive_search_and_no_rougher(asymmetric_visibility):
    limits = Limits(views=7)
    paths = np.array([15 + 2.5 * np.cumsum([0, *steps]) for steps in product(range(-2, 3), repeat=6) if not sum(steps)])
    scores = np.array([asymmetric_visibility.score_cameras(path, compute_azimuths(7)) for path in paths])
    plan = plan_on_surface(asymmetric_visibility, OrbitSettings(limits=limits))
    assert scores.max() - 0.1001 <= plan.score <= scores.max() + 1e-9
    assert compute_roughness(plan.orbit.elevations) <= compute_roughness(paths[scores.argmax()])


def test_plan_mesh_is_static_when_elevation_gains_nothing():
    wall = Mesh(np.array([[-1.0, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]), np.array([[0, 1, 2], [0, 2, 3]]))
    facing, edge_on = plan_mesh(wall), plan_mesh(replace(wall, vertices=wall.vertices[:, [1, 0, 2]]))
    assert (len(facing.blocks.cells), facing.score) == (0, pytest.approx(100))
    assert set(facing.orbit.elevations) == set(edge_on.orbit.elevations) == {15}


@pytest.mark.parametrize("seed", range(25))
def test_plan_is_feasible_and_no_worse_than_static_for_any_limits(asymmetric_visibility, seed):
    random = np.random.default_rng(seed)
    views, step = random.choice([3, 4, 10, 21, 26, 50, 121]), random.choice([0, 0.3, 1, 3.7, 5, 12, 180])
    limits = Limits(int(views), float(step), 15 - random.choice([0, 7.3, 60]), 15 + random.choice([0, 4.1, 60]))
    plan = plan_on_surface(asymmetric_visibility, OrbitSettings(limits=limits))
    assert len(plan.orbit.elevations) == views
    assert plan.orbit.elevations[0] == 15
    assert limits.is_feasible(plan.orbit.elevations)
    assert plan.score >= plan.static_score - 0.15


def test_paper_family_selects_best_paper_candidate(asymmetric_visibility):
    family = build_paper_candidates(15, Limits())
    plan = plan_on_surface(asymmetric_visibility, OrbitSettings(family="paper"))
    assert plan.orbit.elevations.tolist() in family.tolist()
    assert (
        plan.score >= max(asymmetric_visibility.score_cameras(path, compute_azimuths(21)) for path in family) - 0.1001
    )


def test_greedy_planner_exceeds_step_limit_and_scores_higher():
    greedy = plan_mesh(CUP, 0, OrbitSettings("greedy"))
    assert np.abs(np.diff(greedy.orbit.elevations)).max() > 5
    assert greedy.score > plan_mesh(CUP, 0).score + 5


def test_block_weights_change_orbit():
    visibility = build_visibility(CUP, 0)
    blocks = visibility.blocks
    is_base = blocks.centers[:, 2] < 0.2
    assert plan_elevations(visibility).min() >= 0
    assert (
        plan_elevations(visibility, replace(blocks, cells=blocks.cells[is_base], weights=blocks.weights[is_base])).min()
        <= -15
    )
    assert plan_elevations(visibility, replace(blocks, weights=blocks.weights * np.where(is_base, 30, 1))).min() <= -15
    assert set(plan_elevations(visibility, replace(blocks, cells=blocks.cells[:0], weights=blocks.weights[:0]))) == {0}


def test_face_importance_changes_orbit():
    top_only = plan_elevations(build_visibility(CRATE, 0, importance=1.0 * (CRATE.normals[:, 2] > 0.9)))
    assert top_only.min() == 0
    assert 15 <= top_only.max() <= 30


def test_high_uncertainty_gives_general_orbit():
    certain, uncertain = (
        plan_elevations(build_visibility(CUP, 15, uncertainty=Uncertainty(depth, 3))) for depth in (0.005, 0.3)
    )
    assert certain.max() > 45
    assert uncertain.min() <= -15


def test_reweight_blocks_scales_by_difference_map(asymmetric_visibility):
    maps = np.zeros((4, 16, 16))
    maps[:, :, 8:] = 0.7
    blocks, mesh = asymmetric_visibility.blocks, shapes.build_asymmetric_mesh()
    factors = reweight_blocks(blocks, maps, mesh, asymmetric_visibility.reference_view).weights / blocks.weights
    right = blocks.centers[:, 0] - mesh.center[0]
    assert factors[right > 0.01] == pytest.approx(1)
    assert factors[right < -0.01] == pytest.approx(0.5)


def test_plan_score_is_invariant_to_scale_and_translation():
    transformed = replace(CUP, vertices=CUP.vertices * 0.005 + [3000, -800, 40])
    assert plan_mesh(transformed).score == pytest.approx(plan_mesh(CUP).score, abs=0.1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: plan_mesh(CUP, 15, OrbitSettings(limits=Limits(lowest=20))), "outside the allowed 20° to 75°"),
        (lambda: plan_mesh(CUP, float("nan")), "outside the allowed"),
        (lambda: Limits(lowest=30, highest=10), "No orbit fits"),
        (lambda: Limits(views=2), "views"),
        (lambda: Limits(step=-1), "step limit"),
        (lambda: OrbitSettings("spiral"), "adaptive, paper"),
        (lambda: Mesh(np.zeros((0, 3)), np.zeros((0, 3), int)), "no faces"),
        (lambda: plan_mesh(Mesh(np.arange(9.0).reshape(3, 3), np.array([[0, 1, 2]]))), "no area"),
        (lambda: Mesh(np.full((3, 3), np.nan), np.array([[0, 1, 2]])), "not finite"),
        (lambda: build_visibility(CRATE, importance=np.zeros(12)), "any weight"),
    ],
)
def test_invalid_input_raises_descriptive_error(action, message):
    with pytest.raises(ActrError, match=message):
        action()
