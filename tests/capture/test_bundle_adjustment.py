from dataclasses import replace

import numpy as np
import pytest

from actr.capture.bundle_adjustment import refine_poses
from actr.core.cameras import look_at
from actr.core.orbits import Viewpoint
from actr.core.progress import discard_progress
from support import shapes
from support.captures import PROP, compute_angle_errors, get_angles, render_orbit


@pytest.fixture(scope="module")
def views():
    return render_orbit(PROP, 15 + shapes.WAVE, 320).items


def test_refine_poses_keeps_exact_cameras(views):
    assert compute_angle_errors(refine_poses(views, discard_progress).items, views).max() == 0


def test_refine_poses_corrects_perturbed_cameras(views):
    errors = np.random.default_rng(0).uniform(-3, 3, (21, 2))
    distance = Viewpoint.from_mesh(PROP).distance
    poses = [look_at(PROP.center, distance, *angles) for angles in get_angles(views) + errors - errors.mean(axis=0)]
    perturbed = [replace(view, camera=replace(view.camera, pose=pose)) for view, pose in zip(views, poses, strict=True)]
    assert compute_angle_errors(refine_poses(perturbed, discard_progress).items, views).mean() < 0.25
