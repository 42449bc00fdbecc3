from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import render_view
from actr.core.io.stage_cache import DiskStageCache
from actr.core.jobs import Settings
from actr.core.orbits import Viewpoint
from actr.core.planning.plans import Uncertainty
from actr.core.progress import discard_progress
from actr.meshing.primitives import build_rotation, build_superquadric, transform_mesh
from actr.pipeline import prediction as stage
from actr.pipeline.runner import StageOutput, StageRunner
from actr.predict.prediction import Prediction
from actr.structure import regularization

VIEW = Viewpoint(np.zeros(3), 3.0, 25.0, 28.0)
CARTON = transform_mesh(build_superquadric(30, 30), [0.5, 0.25, 0.35], build_rotation(2, 30))
IMAGE = StageOutput("image", render_view(RayCaster(CARTON), VIEW.get_camera()))


@pytest.fixture
def run_prediction(monkeypatch, tmp_path):
    """Run the stages after a predictor that returns CARTON, through a disk cache."""
    predicted = StageOutput("predicted", Prediction(VIEW, CARTON, Uncertainty(0.03, 3.0), "test"))
    monkeypatch.setattr(stage, "_run_predictor", lambda *_: predicted)
    cache = DiskStageCache()
    cache.directory = tmp_path
    runner = StageRunner(cache, discard_progress)
    return lambda **settings: stage.run_prediction(runner, IMAGE, SimpleNamespace(), Settings(**settings))


def test_symmetry_none_keeps_prediction(run_prediction):
    output = run_prediction(symmetry="none")
    assert (output.key, output.value.shape, output.value.symmetry) == ("predicted", CARTON, None)


def test_detected_plane_can_be_passed_back_without_moving_mesh(run_prediction, monkeypatch):
    detected = run_prediction()
    assert dict(detected.provenance)["structure"] == "1 box, mirror symmetry"
    monkeypatch.setattr(regularization, "regularize_shape", pytest.fail)
    plane = replace(detected.value.symmetry, direction=-np.array(detected.value.symmetry.direction))
    imposed = run_prediction(symmetry_frame=plane)
    assert imposed.key != detected.key
    assert imposed.value.symmetry == plane
    assert imposed.value.shape.bounds == pytest.approx(detected.value.shape.bounds, abs=0.02)


@pytest.mark.parametrize(("mode", "warning_count"), [("auto", 0), ("radial", 1)])
def test_only_requested_symmetry_warns_when_nothing_fits(run_prediction, monkeypatch, mode, warning_count):
    monkeypatch.setattr(regularization, "regularize_shape", lambda *_: None)
    output = run_prediction(symmetry=mode)
    assert len(output.warnings) == warning_count
    assert dict(output.provenance)["structure"] == "none found"
    assert np.array_equal(output.value.shape.vertices, CARTON.vertices)
