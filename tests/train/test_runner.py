import pytest

from actr.core.errors import ActrError
from actr.models.builtin.model import BuiltinModel
from actr.train.runner import train_model
from support.commands import EXAMPLE, run_actr


def test_trained_model_is_evaluated_and_usable_by_name(props_directory, tmp_path, add_model):
    stdout = run_actr("train", props_directory, "-o", tmp_path / "model", "--examples", 2, "--epochs", 1).stdout
    assert "resnet50 pose, on held-out props: elevation error" in stdout
    run_actr("models", "add", "mine", tmp_path / "model")
    label = BuiltinModel(tmp_path / "model").label
    stdout = run_actr("plan", EXAMPLE, "-o", tmp_path / "plan", "--predictor", "mine", "--pose", "resnet50").stdout
    assert label.startswith("own model")
    assert f"{label}, with pose and box from its ResNet50" in stdout


def raise_interrupt(stage, fraction):
    raise InterruptedError


def test_resuming_with_other_settings_is_rejected(props_directory, tmp_path):
    with pytest.raises(InterruptedError):
        train_model(props_directory, tmp_path, sample_count=2, progress=raise_interrupt)
    with pytest.raises(ActrError, match="examples is 2 there and 3 now"):
        train_model(props_directory, tmp_path, sample_count=3)


def test_damaged_settings_file_is_named(props_directory, tmp_path):
    (tmp_path / "training.json").write_text("{")
    with pytest.raises(ActrError, match=r"training\.json is damaged"):
        train_model(props_directory, tmp_path)


def test_output_directory_with_other_files_is_rejected(props_directory, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ActrError, match="is not empty"):
        train_model(props_directory, tmp_path)
