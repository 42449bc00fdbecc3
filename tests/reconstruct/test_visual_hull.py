from dataclasses import replace

import numpy as np
import pytest

from actr.core.geometry.views import Views
from actr.core.progress import discard_progress
from actr.imaging.view_selection import crop_view
from actr.reconstruct.visual_hull import VisualHull, reconstruct_surface
from support import shapes
from support.captures import PROP, render_orbit


@pytest.fixture(scope="module")
def views():
    return render_orbit(PROP, 15 + shapes.WAVE, 160).items


def test_hull_of_sphere_from_level_ring_is_its_tangent_cones():
    sphere_views = render_orbit(shapes.join_parts(shapes.build_ball(subdivisions=5)), np.zeros(21), 256)
    mesh = VisualHull(sphere_views.items).carve_volume(cells=96).extract_surface()
    assert mesh.bounds[1] == pytest.approx([1, 1, 1 / np.cos(np.radians(0.9 * 16.8))], abs=0.015)


def test_hull_keeps_leg_that_one_view_lacks(views):
    knee_row = int(views[5].camera.project_points(np.array([-0.25, 0.2, -0.75]))[0][1])
    legless = replace(views[5], image=views[5].image * (np.arange(160) < knee_row)[:, None, None])
    mesh = reconstruct_surface(Views((*views[:5], legless, *views[6:])), 0, discard_progress)
    assert mesh.bounds[0, 2] == pytest.approx(PROP.bounds[0, 2], abs=0.06)


def test_hull_is_not_carved_outside_frame_of_cropped_view(views):
    cropped = [crop_view(view, (60, 90, 160, 160), 1) for view in views[1::2]]
    hull = VisualHull([*views[::2], *cropped])
    assert hull.noise == 0
    assert hull.compute_distances(PROP.vertices, 1).max() < 0.03


def test_hull_ends_at_floor(views):
    mesh = VisualHull(views, floor_height=-0.4).carve_volume(cells=48).extract_surface()
    assert mesh.bounds[0, 2] == pytest.approx(-0.4, abs=0.01)
