import pytest
from typer.testing import CliRunner

from actr.cli import app
from actr.core.errors import ActrError
from actr.models import store


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTR_HOME", str(tmp_path / "home"))


def write_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(b"0")
    return directory


def invoke_models(*arguments):
    return CliRunner().invoke(app, ["models", *map(str, arguments)])


def test_added_symlink_keeps_its_suffix(tmp_path):
    (link := tmp_path / "model.safetensors").symlink_to(write_files(tmp_path, "blob") / "blob")
    store.add_model("vgg16", link)
    assert store.require_checkpoint("vgg16").path == link


def test_clip_directory_may_hold_only_safetensors(tmp_path):
    store.add_model("clip", write_files(tmp_path / "clip", "model.safetensors", "config.json"))
    assert store.require_checkpoint("clip").path == tmp_path / "clip" / "model.safetensors"


@pytest.mark.parametrize(
    ("name", "file_names"),
    [
        ("sv3d", ("unet/weights.safetensors", "vae/weights.bin", "image_encoder/config.json")),
        ("dinov2-giant", ("model.safetensors.index.json", "model-00001.safetensors", "config.json")),
        ("mine", ("shape.safetensors", "pose.safetensors")),
    ],
)
def test_key_changes_with_every_model_file(tmp_path, name, file_names):
    store.add_model(name, directory := write_files(tmp_path / name, *file_names))
    checkpoint = store.list_custom_models().get(name) or store.require_checkpoint(name)
    keys = {checkpoint.key}
    for file_name in file_names:
        (directory / file_name).write_bytes(b"changed")
        keys.add(checkpoint.key)
    assert len(keys) == len(file_names) + 1


def test_source_checkout_needs_its_python(tmp_path):
    with pytest.raises(ActrError, match="--python"):
        store.add_model("trellis", write_files(tmp_path, "trellis/pipelines/__init__.py"))


def test_custom_model_needs_trained_weights(tmp_path):
    with pytest.raises(ActrError, match="actr train"):
        store.add_model("mine", tmp_path)


def test_models_command_lists_added_checkpoint(tmp_path):
    invoke_models("add", "triposr", write_files(tmp_path, "small.ckpt") / "small.ckpt")
    (row,) = (line for line in invoke_models().stdout.splitlines() if line.startswith("triposr"))
    assert " ".join(row.split()) == "triposr 1.7 GB MIT no yes: the local small.ckpt"


def test_remove_command_unregisters_but_keeps_file(tmp_path):
    store.add_model("triposr", path := write_files(tmp_path, "small.ckpt") / "small.ckpt")
    invoke_models("remove", "triposr")
    assert (store.read_registry(), path.exists()) == ({}, True)


def test_fetch_command_requires_agreement_to_terms():
    result = invoke_models("fetch", "sv3d")
    assert "non-commercial" in result.stdout
    assert "Nothing was downloaded" in str(result.exception)
