import os

import pytest

from support.commands import ROOT, run_actr

# By default a GPU convolves with ten bits, which is too few to compare with references to 1e-4.
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Torch on all cores beside another busy process is several times slower than on its share of them.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(os.cpu_count() // 2, 1)))


@pytest.fixture(scope="session")
def shared():
    directory = ROOT.parent / "shared"
    if not (directory / "referee.py").exists():
        pytest.skip("needs ../shared, with the referee and the scans")
    return directory


@pytest.fixture(scope="session")
def model():
    from actr.models.builtin.model import BuiltinModel

    return BuiltinModel()


@pytest.fixture
def scene():
    """An empty scene in the bpy module."""
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return bpy.context.scene


@pytest.fixture(autouse=True, scope="session")
def isolated_home(tmp_path_factory):
    """The user's added models are neither seen nor changed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTR_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def add_model(tmp_path, monkeypatch):
    """Registers a small seeded checkpoint, wrapped as the published one is."""
    monkeypatch.setenv("ACTR_HOME", str(tmp_path / "home"))

    def register_checkpoint(name, weights=None):
        import torch

        from actr.models import store
        from support import seeded

        weights, wrapper = (
            weights or seeded.generate_weights(name),
            {"instantmesh": "state_dict", "slice3d": "model"}.get(name),
        )
        torch.save({wrapper: weights} if wrapper else weights, path := tmp_path / f"small-{name}.ckpt")
        store.add_model(name, path)
        store.trust_model(name)  # Seeded weights would fail the self-test.
        return path

    return register_checkpoint


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_actr("addon", "-o", directory)
    (archive_path,) = directory.glob("*.zip")
    return archive_path
