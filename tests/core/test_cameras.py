import numpy as np
import pytest

from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import render_slices
from actr.core.orbits import Viewpoint
from support import shapes


def test_azimuth_starts_at_front_view_and_increases_counterclockwise():
    assert shapes.create_camera(0, 0).position == pytest.approx([0, -4, 0])
    assert shapes.create_camera(0, 90).position == pytest.approx([4, 0, 0])
    assert shapes.create_camera(30, 180).position == pytest.approx([0, 12**0.5, 2])
    right, up = shapes.create_camera(0, 0, fov=90).project_points(np.array([[2.0, 0, 0], [0, 0, 4]]))[0]
    assert (*right, *up) == pytest.approx((48, 32, 32, 0))


@pytest.mark.parametrize("seed", range(10))
def test_project_points_inverts_compute_rays_in_any_crop(seed):
    rng = np.random.default_rng(seed)
    elevation, azimuth = rng.uniform([-89, 0], [89, 360])
    whole = shapes.create_camera(elevation, azimuth)
    camera = whole.crop_window((5, -3, 50, 40), 90, 129)
    pixels, depths = rng.uniform(0, 90, (5, 2)), rng.uniform(1, 9, 5)
    points = camera.position + depths[:, None] * camera.compute_rays(pixels)
    assert camera.project_points(points)[0] == pytest.approx(pixels)
    assert camera.project_points(points)[1] == pytest.approx(depths)
    assert whole.project_points(points)[0] == pytest.approx(pixels / [2, 3] + [5, -3])
    assert (camera.elevation, camera.azimuth) == pytest.approx((elevation, azimuth))


def test_bounding_sphere_fills_nine_tenths_of_fov():
    mesh = shapes.join_parts(shapes.build_ball(3, (100, 5, -7)))
    across = RayCaster(mesh).cast_camera_rays(Viewpoint.from_mesh(mesh).get_camera()).hit.any(axis=0).sum()
    assert across == pytest.approx(576 * np.tan(np.radians(0.9 * 16.8)) / np.tan(np.radians(16.8)), abs=2)


def test_render_slices_orders_slabs_nearest_first():
    centers = [(x, x, 0) for x in (-1.5, -0.5, 0.5, 1.5)]
    mesh = shapes.join_parts(*(shapes.build_box((0.4, 0.4, 0.4), center) for center in centers))
    camera = shapes.create_camera(0, 0, distance=20, fov=15, size=128)
    for image, center in zip(render_slices(RayCaster(mesh), camera), centers, strict=True):
        columns = np.nonzero(image[..., 3])[1] + 0.5
        assert columns.mean() == pytest.approx(camera.project_points(np.array(center))[0][0], abs=1)
