import shutil

import pytest

from actr.core.errors import ActrError
from actr.models.builtin.model import SHIPPED_WEIGHTS_DIRECTORY, BuiltinModel


@pytest.fixture
def weights_directory(tmp_path):
    return shutil.copytree(SHIPPED_WEIGHTS_DIRECTORY, tmp_path / "weights")


def test_shipped_weights_are_under_25_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED_WEIGHTS_DIRECTORY.iterdir()) < 25e6


def test_missing_weights_file_is_named(weights_directory):
    (weights_directory / "pose.safetensors").unlink()
    with pytest.raises(ActrError, match=r"has no pose\.safetensors"):
        BuiltinModel(weights_directory)


def test_weights_of_another_head_are_rejected(weights_directory):
    shutil.copy(weights_directory / "cutout.safetensors", weights_directory / "shape.safetensors")
    with pytest.raises(ActrError, match=r"shape\.safetensors is damaged: expected the shape head's weights"):
        _ = BuiltinModel(weights_directory).shape


def test_label_changes_with_weights(weights_directory):
    label = BuiltinModel(weights_directory).label
    shutil.copy(weights_directory / "cutout.safetensors", weights_directory / "pose.safetensors")
    assert BuiltinModel(weights_directory).label != label
