import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from actr.capture.scene_layout import estimate_layout
from actr.core.cameras import Camera, look_at
from actr.core.errors import ActrError

ROTATION = Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix()
GENERATOR = np.random.default_rng(0)
FLOOR = GENERATOR.uniform([-3, -3, -0.502], [3, 3, -0.498], (600, 3))
BOX_TOP = GENERATOR.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.1], (800, 3))
BOX_SIDE = GENERATOR.uniform([0.4, -0.4, -0.5], [0.4, 0.4, 0.1], (300, 3))


def create_cameras(roll=0.0):
    """In an arbitrary world frame, as structure from motion gives."""
    to_world, rolled = np.eye(4), np.eye(4)
    to_world[:3, :3], rolled[:3, :3] = ROTATION, Rotation.from_euler("z", roll, degrees=True).as_matrix()
    return [Camera.from_fov(to_world @ look_at(np.zeros(3), 4, 30, azimuth) @ rolled) for azimuth in range(0, 200, 20)]


def test_estimate_layout_takes_up_from_floor_despite_rolled_cameras():
    layout = estimate_layout(create_cameras(roll=8), np.vstack([FLOOR, BOX_TOP, BOX_SIDE]) @ ROTATION.T)
    assert layout.up == pytest.approx(ROTATION[:, 2], abs=0.003)
    assert layout.floor_offset == pytest.approx(-0.5, abs=0.01)
    assert (layout.seeds @ layout.up).min() > -0.47


def test_estimate_layout_does_not_take_top_of_object_for_floor():
    layout = estimate_layout(create_cameras(), np.vstack([BOX_TOP, BOX_SIDE]) @ ROTATION.T)
    assert layout.floor_offset is None
    assert layout.up == pytest.approx(ROTATION[:, 2], abs=0.02)


def test_estimate_layout_rejects_parallel_cameras():
    cameras = [Camera.from_fov(look_at(np.array([x, 0, 0]), 4, 0, 0)) for x in range(5)]
    with pytest.raises(ActrError, match="do not aim at one object"):
        estimate_layout(cameras, FLOOR)
