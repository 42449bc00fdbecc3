"""`actr doctor NAME`: one model's self-test, on request."""

from __future__ import annotations

from actr.core.errors import ActrError, require_choice
from actr.core.io.sources import InputFile, Source
from actr.core.jobs import Job, Settings
from actr.core.progress import Progress
from actr.core.registry.backends import BUILTIN, POSE_ESTIMATORS
from actr.core.registry.checkpoints import CHECKPOINTS
from actr.doctor import Finding
from actr.imaging.codecs import encode_png
from actr.models import store
from actr.pipeline.routes import run_job
from actr.pipeline.self_test import ELEVATION, ReferenceScene, SelfTestResult, run_self_test


def _check_image_route(settings: Settings, progress: Progress) -> SelfTestResult:
    scene = ReferenceScene()
    source = Source("picture", (InputFile("self-test", encode_png(scene.render_view().image)),))
    mesh = run_job(Job(source, settings, "shape"), progress=progress).mesh
    assert mesh is not None
    return scene.check_shape(mesh)


def check_model(name: str, progress: Progress) -> list[Finding]:
    """Test `name`: "builtin", a published checkpoint, or a directory from `actr train` that the user added."""
    require_choice("model", name, [BUILTIN, *CHECKPOINTS, *store.list_custom_models()])
    if name in POSE_ESTIMATORS:
        result = _check_image_route(Settings(ELEVATION, pose=name), progress)
    elif name not in CHECKPOINTS:
        result = _check_image_route(Settings(ELEVATION, predictor=name), progress)
    else:
        checkpoint = store.require_checkpoint(name, progress)
        if (backend_result := run_self_test(name, progress)) is None:
            raise ActrError(f"The model {name} has no self-test.")
        if (result := backend_result).passed:
            store.record_self_test_pass(name, checkpoint)
    return [Finding("ok" if result.passed else "FAILED", f"{name}: {result.summary}")]
