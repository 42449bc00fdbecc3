import numpy as np
import pytest

from actr.core.errors import ActrError
from actr.core.orbits import Limits, Viewpoint, build_paper_candidates, build_random_elevations
from actr.core.planning import paper
from actr.core.planning.plans import plan_as_paper
from support import paper_reference

STEPS = [(a, b) for a in range(-5, 6) for b in range(-5, 6)]


def test_paper_candidates_match_reference():
    paths = build_paper_candidates(10, Limits())
    assert paths.tolist() == [paper_reference.build_elevations(10, a, b) for a, b in STEPS]
    expected = [10, 12, 14, 16, 18, 20, 17, 14, 11, 8, 5, 8, 11, 14, 17, 20, 18, 16, 14, 12, 10]
    assert paths[STEPS.index((2, -3))].tolist() == expected


def test_paper_candidates_respect_elevation_range():
    assert build_paper_candidates(10, Limits(lowest=0)).min() == 0


def test_paper_candidates_reject_unequal_quarters():
    with pytest.raises(ActrError, match="four equal quarters"):
        build_paper_candidates(10, Limits(views=20))


@pytest.mark.parametrize("seed", range(12))
def test_score_candidates_matches_reference_on_random_grids(seed):
    random = np.random.default_rng(seed)
    shape = (4, *random.integers(1, 6, 2))
    maps = random.random(shape) * (random.random(shape) < random.uniform(0.2, 1.1))
    # Square cells seen head on make segments pass exactly through edges.
    box = random.uniform(0.3, 1.2, 3) if seed % 3 else np.array([0.3 * shape[2], 0.3 * shape[1], 4.0])
    distance, elevation = random.uniform(1.3, 3) if seed % 3 else 2.6, float(random.integers(-20, 25))
    reference_view = Viewpoint(random.normal(size=3), distance, elevation)
    steps = [(0, 0), STEPS[random.integers(121)]]
    paths = np.array([paper_reference.build_elevations(elevation, *pair) for pair in steps])
    expected = [paper_reference.score_orbit(maps, box, distance, elevation, *pair) for pair in steps]
    assert paper.score_candidates(paper.lift_blocks(maps, reference_view, box), reference_view, paths) == pytest.approx(
        expected, rel=1e-9
    )


def test_plan_as_paper_selects_same_orbit_as_reference():
    random = np.random.default_rng(1)
    maps, box = random.random((4, 2, 2)) * (random.random((4, 2, 2)) < 0.6), np.array([1, 0.8, 0.6])
    reference_view = Viewpoint(np.zeros(3), 2.2, 15.0)
    scores = np.round([paper_reference.score_orbit(maps, box, 2.2, 15.0, *pair) for pair in STEPS], 9)
    plan = plan_as_paper(paper.lift_blocks(maps, reference_view, box), reference_view, Limits())
    assert plan.orbit.elevations.tolist() == paper_reference.build_elevations(15, *STEPS[scores.argmax()])
    assert (plan.score, plan.static_score) == pytest.approx((scores.max(), scores[STEPS.index((0, 0))]))


def test_lift_blocks_preserves_image_orientation():
    maps = np.zeros((4, 2, 2))
    maps[0, 0, 0] = 1
    blocks = paper.lift_blocks(maps, Viewpoint(np.zeros(3), 3, 0), np.array([2.0, 2, 4]))
    assert blocks.centers[0] == pytest.approx([-0.5, -1.5, 0.5])


def test_crop_to_object_keeps_foreground_cells():
    image = np.zeros((70, 70, 4), np.uint8)
    image[25:38, 12:50] = 255
    maps = np.arange(4 * 49.0).reshape(4, 7, 7)
    assert np.array_equal(paper.crop_to_object(maps, image), maps[:, 2:4, 1:6])


def test_plan_as_paper_is_static_without_blocks():
    reference_view = Viewpoint(np.zeros(3), 3, 12)
    plan = plan_as_paper(paper.lift_blocks(np.zeros((4, 7, 7)), reference_view, np.ones(3)), reference_view, Limits())
    assert (set(plan.orbit.elevations), plan.score) == ({12}, 0)


@pytest.mark.parametrize("views", [3, 20, 21])
def test_random_elevations_are_feasible_mirrored_and_seeded(views):
    limits = Limits(views, lowest=13)
    paths = np.array([build_random_elevations(15, limits, seed) for seed in range(20)])
    assert paths.shape[1] == views
    assert limits.is_feasible(paths).all()
    assert np.array_equal(paths, paths[:, ::-1])
    assert np.array_equal(paths[3], build_random_elevations(15, limits, 3))
    assert not np.array_equal(paths[4], paths[5])
