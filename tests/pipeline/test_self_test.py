from dataclasses import replace

import pytest
import torch

from actr.core.errors import ActrError
from actr.core.geometry.views import render_slices
from actr.core.io.sources import read_source
from actr.core.jobs import Job, Settings
from actr.core.mesh import Mesh
from actr.core.progress import discard_progress
from actr.doctor.model_checks import check_model
from actr.generate import sv3d
from actr.models import store
from actr.models.builtin import backbone
from actr.pipeline import self_test
from actr.pipeline.checkpoints import require_tested_checkpoint
from actr.pipeline.routes import run_job
from actr.predict import slice3d
from actr.reconstruct import instantmesh
from support.commands import EXAMPLE

TEST_MESH = self_test.build_test_mesh()


@pytest.fixture(autouse=True)
def small_renders(monkeypatch):
    render_view = self_test.ReferenceScene.render_view
    monkeypatch.setattr(
        self_test.ReferenceScene, "render_view", lambda scene, azimuth=0, size=96: render_view(scene, azimuth, size)
    )


@pytest.fixture
def checkpoint_path(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTR_HOME", str(tmp_path))
    (path := tmp_path / "weights.ckpt").write_bytes(b"weights")
    store.add_model("instantmesh", path)
    return path


def test_job_refuses_reconstructor_that_mirrors_its_mesh(checkpoint_path, monkeypatch):
    mirrored = Mesh(TEST_MESH.vertices * [-1, 1, 1], TEST_MESH.faces)
    monkeypatch.setattr(instantmesh, "reconstruct_surface", lambda *_: mirrored)
    source = replace(read_source(EXAMPLE)[0], kind="video")
    with pytest.raises(ActrError, match=r"instantmesh .* failed its self-test: CD"):
        run_job(Job(source, Settings(reconstructor="instantmesh")))


def test_self_test_runs_once_for_each_version_of_the_weights(checkpoint_path, monkeypatch):
    calls = []
    monkeypatch.setattr(self_test, "run_self_test", lambda *_: calls.append(1) or self_test.SelfTestResult(True, ""))
    for _ in range(2):
        require_tested_checkpoint("instantmesh", discard_progress)
    assert len(calls) == 1
    checkpoint_path.write_bytes(b"other weights")
    require_tested_checkpoint("instantmesh", discard_progress)
    assert len(calls) == 2


def test_trusted_checkpoint_skips_self_test_and_says_so(checkpoint_path):
    store.trust_model("instantmesh")
    assert require_tested_checkpoint("instantmesh", discard_progress).origin.endswith("no self-test")


@pytest.mark.parametrize("step", [1, -1])
def test_generator_passes_only_in_the_right_direction(step, monkeypatch):
    views = self_test.ReferenceScene().views
    monkeypatch.setattr(sv3d, "generate_views", lambda *_: replace(views, items=views.items[::step]))
    assert self_test.run_self_test("sv3d", discard_progress).passed == (step == 1)


@pytest.mark.parametrize("step", [1, -1])
def test_slices_pass_only_nearest_first(step, monkeypatch):
    scene = self_test.ReferenceScene()
    slices = render_slices(scene.ray_caster, scene.render_view().camera)[::step]
    monkeypatch.setattr(slice3d, "refine_prediction", lambda _, initial, __: replace(initial, slices=slices))
    assert self_test.run_self_test("slice3d", discard_progress).passed == (step == 1)


def test_encoder_passes_with_published_weights():
    assert self_test.run_self_test("dinov2", discard_progress).passed


def test_encoder_fails_with_untrained_weights(monkeypatch):
    torch.manual_seed(0)
    untrained = backbone.Vit(384, 2, backbone.DINOV2)
    for parameter in (untrained.cls_token, untrained.position_embeddings):
        torch.nn.init.normal_(parameter, std=0.02)
    monkeypatch.setattr(backbone, "load_dinov2", lambda: untrained)
    assert not self_test.run_self_test("dinov2", discard_progress).passed


def test_doctor_passes_builtin_model(monkeypatch):
    monkeypatch.undo()
    assert [finding.state for finding in check_model("builtin", discard_progress)] == ["ok"]
