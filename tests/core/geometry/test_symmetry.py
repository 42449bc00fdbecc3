import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from actr.core.errors import ActrError
from actr.core.geometry.symmetry import Symmetry
from actr.core.io.serialization import deserialize_record, serialize_record


def test_mirror_transform_reflects_across_offset_plane():
    (matrix,) = Symmetry("mirror", (1, 0, 0), (2, 0, 0)).compute_transforms()
    assert matrix @ [3, 4, 5, 1] == pytest.approx([-1, 4, 5, 1])


@pytest.mark.parametrize(("order", "step_count"), [(5, 5), (0, 12)])
def test_radial_transforms_match_scipy_rotations(order, step_count):
    point, axis = np.array([1.0, 2, 3]), np.array([2, -1, 2]) / 3
    matrices = Symmetry("radial", point, axis, order).compute_transforms()
    rotations = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(1, step_count) / step_count, axis))
    assert matrices[:, :3, :3] == pytest.approx(rotations.as_matrix())
    assert matrices @ [*point, 1] == pytest.approx(np.tile([*point, 1], (step_count - 1, 1)))


def test_symmetry_survives_serialization():
    symmetry = Symmetry("radial", (0, 0.5, 0), (0, 0, 1), 6)
    assert deserialize_record(serialize_record(symmetry), Symmetry) == symmetry


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("spiral", (0, 0, 0), (0, 0, 1)), "mirror, radial"),
        (("mirror", (0, 0), (0, 0, 1)), "point is"),
        (("mirror", (0, 0, 0), (0, 0, float("nan"))), "3 finite numbers"),
        (("mirror", (0, 0, 0), (0, 0, 0)), "nonzero"),
        (("radial", (0, 0, 0), (0, 0, 1), 1), "order is 1"),
    ],
)
def test_invalid_symmetry_is_rejected(arguments, message):
    with pytest.raises(ActrError, match=message):
        Symmetry(*arguments)
