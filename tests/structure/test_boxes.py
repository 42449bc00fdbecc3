import numpy as np
import pytest

from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import CUBE_CORNERS, CUBE_QUADS, Mesh, triangulate_quads
from actr.structure.boxes import compute_point_distances, compute_ray_distances

BOX = np.array([0.1, -0.2, 0.3, 0.4, 0.2, 0.5, 0.3, -0.2])
CORNERS = BOX[:3] + ((2 * CUBE_CORNERS - 1) * BOX[3:6]) @ np.array([[1, 0, 0], [0, 1, 0], [*BOX[6:], 1]])


def test_corners_of_sheared_box_have_zero_distance():
    assert compute_point_distances(BOX, CORNERS) == pytest.approx(0, abs=1e-12)
    assert compute_point_distances(BOX, BOX[:3]) == pytest.approx(-0.2)


def test_ray_distance_is_negative_exactly_where_ray_caster_hits():
    origin = np.array([1.0, -3, 2])
    directions = BOX[:3] + np.random.default_rng(0).uniform(-1, 1, (2000, 3)) - origin
    is_hit = RayCaster(Mesh(CORNERS, triangulate_quads(CUBE_QUADS))).cast_rays(origin, directions).hit
    assert 200 < is_hit.sum() < 1800
    assert np.array_equal(compute_ray_distances(BOX, origin, directions) < 0, is_hit)
