import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from actr.core.geometry.orientation import estimate_squaring_rotation
from actr.core.mesh import Mesh
from support import shapes


def rotate_mesh(mesh, yaw, tilt=0):
    rotation = Rotation.from_euler("zx", [yaw, tilt], degrees=True).as_matrix()
    return Mesh(mesh.vertices @ rotation.T, mesh.faces), rotation


@pytest.mark.parametrize(("yaw", "tilt"), [(0, 0), (31, 0), (-40, 6)])
def test_squaring_rotation_restores_box(yaw, tilt):
    mesh, rotation = rotate_mesh(shapes.join_parts(shapes.build_box((2, 1, 1))), yaw, tilt)
    assert estimate_squaring_rotation(mesh) @ rotation == pytest.approx(np.eye(3), abs=1e-3)


def test_squaring_rotation_aligns_spout_of_round_body():
    mesh, rotation = rotate_mesh(
        shapes.join_parts(shapes.build_ball(1, subdivisions=3), shapes.build_ball(0.4, (1.3, 0, 0), 3)), 25
    )
    assert estimate_squaring_rotation(mesh) @ rotation == pytest.approx(np.eye(3), abs=0.01)


def test_squaring_rotation_keeps_round_prop():
    assert estimate_squaring_rotation(rotate_mesh(shapes.join_parts(shapes.build_cup()), 20)[0]) == pytest.approx(
        np.eye(3), abs=1e-6
    )
