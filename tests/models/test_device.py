"""Device selection, with GPUs that are simulated on the CPU."""

import pytest
import torch

from actr.core.errors import ActrError
from actr.core.io.stage_cache import MemoryStageCache
from actr.core.jobs import Result, Settings
from actr.models import device
from actr.pipeline.devices import run_on_device

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider..."


@pytest.fixture
def simulate_gpu(monkeypatch):
    """Makes `device_type` the only available GPU, whose probe gives `transform` of the right values."""
    run_probe = device._run_probe

    def install_gpu(device_type, transform=lambda values: values):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: device_type == "cuda")
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: device_type == "mps")
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Test Card")
        monkeypatch.setattr(
            device, "_run_probe", lambda name: run_probe("cpu") if name == "cpu" else transform(run_probe("cpu"))
        )

    device._probe_device.cache_clear()
    yield install_gpu
    device._probe_device.cache_clear()


def raise_no_kernel(values):
    raise RuntimeError(NO_KERNEL)


def run_route(cache, compute=lambda: device.get_device().type):
    return Result((("stage", cache.get_or_compute("stage", "key", str, compute)),))


def run_out_of_gpu_memory():
    if device.get_device().type != "cpu":
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return "cpu"


@pytest.mark.parametrize(("device_type", "label"), [("cuda", "cuda (Test Card)"), ("mps", "mps"), (None, "cpu")])
def test_auto_selects_working_gpu_and_result_names_it(simulate_gpu, device_type, label):
    simulate_gpu(device_type)
    result = run_on_device("auto", MemoryStageCache(), run_route)
    assert (dict(result.made_by), result.notes) == ({"stage": device_type or "cpu", "device": label}, ())


@pytest.mark.parametrize(("transform", "cause"), [(raise_no_kernel, "no kernel image"), (torch.zeros_like, "values")])
def test_auto_falls_back_with_warning_when_probe_fails(simulate_gpu, transform, cause):
    simulate_gpu("cuda", transform)
    result = run_on_device("auto", MemoryStageCache(), run_route)
    assert dict(result.made_by) == {"stage": "cpu", "device": "cpu"}
    assert cause in result.notes[0]


def test_auto_resumes_on_cpu_when_stage_fails_on_gpu(simulate_gpu):
    simulate_gpu("cuda")
    result = run_on_device("auto", MemoryStageCache(), lambda cache: run_route(cache, run_out_of_gpu_memory))
    assert dict(result.made_by)["device"] == "cpu"
    assert "out of memory" in result.notes[0]


def test_named_device_never_falls_back(simulate_gpu):
    simulate_gpu("cuda")
    with pytest.raises(torch.OutOfMemoryError):
        run_on_device("cuda", MemoryStageCache(), lambda cache: run_route(cache, run_out_of_gpu_memory))


@pytest.mark.parametrize(("requested", "cause"), [("cuda", "no kernel image"), ("mps", "no such device")])
def test_unusable_named_device_is_an_error(simulate_gpu, requested, cause):
    simulate_gpu("cuda", raise_no_kernel)
    with pytest.raises(ActrError, match=f"{requested} cannot be used: .*{cause}"):
        run_on_device(requested, MemoryStageCache(), run_route)


def test_cached_stage_names_device_that_computed_it(simulate_gpu):
    simulate_gpu("cuda")
    expected = run_on_device("auto", cache := MemoryStageCache(), run_route).made_by
    assert run_on_device("auto", cache, lambda cache: run_route(cache, pytest.fail)).made_by == expected


def test_cpu_request_does_not_reuse_gpu_output(simulate_gpu):
    simulate_gpu("cuda")
    run_on_device("auto", cache := MemoryStageCache(), run_route)
    assert dict(run_on_device("cpu", cache, run_route).made_by) == {"stage": "cpu", "device": "cpu"}


def test_settings_reject_unknown_device():
    with pytest.raises(ActrError, match="auto, cpu, cuda, mps"):
        Settings(device="gpu")
