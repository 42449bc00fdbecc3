import numpy as np
import pytest

from actr.core.geometry.distortion import distort_coordinates, undistort_coordinates


@pytest.mark.parametrize("coefficients", [(-0.2, 0, 0, 0, 0), (0.3, -0.1, 0.02, 0.01, -0.02)])
def test_undistort_coordinates_inverts_distortion(coefficients):
    points = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 500))
    restored = undistort_coordinates(*distort_coordinates(*points, coefficients), coefficients)
    assert np.array(restored) == pytest.approx(points, abs=1e-6)


def test_distort_coordinates_does_not_fold_far_points_into_image():
    # x - 0.2 x^3 is 0 again at x = sqrt(5).
    x, _ = distort_coordinates(np.sqrt([5.0]), np.zeros(1), (-0.2, 0, 0, 0, 0))
    assert x[0] > 100
