import numpy as np
import pytest

from actr.core.geometry.ray_casting import RayCaster
from actr.models.builtin.heads import IMAGE_SIZE
from actr.train.data.materials import SampleRenderer, TextureBank
from actr.train.data.shape_samples import find_longest_gaps, render_shape_sample, sample_camera
from support import shapes

RAY_ORIGIN, RAYS = np.array([0, -5, 1.0]), np.array([[0.001, 1, 0]])


def test_depth_labels_lie_on_sphere():
    rng = np.random.default_rng(0)
    renderer = SampleRenderer(shapes.join_parts(shapes.build_ball(subdivisions=5)), TextureBank([], rng, 2))
    camera = sample_camera(renderer.mesh, rng)
    sample = render_shape_sample(renderer, camera, renderer.ray_caster.cast_camera_rays(camera), rng)
    rays = camera.compute_rays((sample.positions + 1) * IMAGE_SIZE / 2)
    # A ray's two intersections with a sphere are symmetric about its point nearest the center.
    mean_depth = (-(rays @ camera.position) / (rays**2).sum(axis=1)).mean()
    depths = mean_depth * (1 + np.exp(sample.log_tangent) * sample.depths)
    assert np.linalg.norm(camera.position + depths[..., None] * rays[:, None], axis=-1) == pytest.approx(1, abs=0.003)


def test_gap_spans_interior_of_cup():
    gaps = find_longest_gaps(RayCaster(shapes.join_parts(shapes.build_cup())), RAY_ORIGIN, RAYS)
    assert gaps[0] == pytest.approx([4.08, 5.92], abs=0.01)


def test_overlapping_parts_have_no_gap():
    mesh = shapes.join_parts(
        shapes.build_box((3, 4, 3)), shapes.build_box((3, 1, 3), (0, -1, 0)), shapes.build_box((3, 1, 3), (0, 1, 0))
    )
    assert find_longest_gaps(RayCaster(mesh), RAY_ORIGIN, RAYS).tolist() == [[0, 0]]
