"""The device that torch computes on. It is resolved at first use, so a job that needs no torch imports none."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from actr.core.errors import ActrError

if TYPE_CHECKING:
    import torch

AUTO, CPU = "auto", "cpu"
PROBE_TOLERANCE = 0.02
"""Relative to the largest output. It allows for the TF32 convolutions of CUDA."""


@dataclass(frozen=True)
class DeviceInfo:
    type: str
    """One of "cpu", "cuda" and "mps"."""
    label: str
    """For a result's provenance, such as "cuda (NVIDIA T4)"."""
    warning: str = ""
    """Why a GPU that is present is not used."""


@dataclass
class DeviceSelection:
    requested: str = AUTO
    info: DeviceInfo | None = None
    """None until `get_device` is first called."""
    use_count: int = 0


# Not a context variable, because stages call `get_device` from their own threads.
_selection = DeviceSelection()
_probe_lock = threading.Lock()


def summarize_error(error: BaseException) -> str:
    """Return the first line of a torch error, whose other lines are debugging advice."""
    return str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__


def _is_available(device_type: str) -> bool:
    import torch

    return torch.cuda.is_available() if device_type == "cuda" else torch.backends.mps.is_available()


def _run_probe(device_type: str) -> torch.Tensor:
    """Return the result, on the CPU, of a few small kernels of the kinds that the networks use."""
    import torch
    from torch.nn import functional

    values = torch.linspace(0, 99, 8 * 8 * 3 * 3).sin().view(8, 8, 3, 3).to(device_type)
    tokens = functional.conv2d(values, values, padding=1).flatten(2)[None] / 8
    return (functional.scaled_dot_product_attention(tokens, tokens, tokens) @ tokens.mT).cpu()


@cache
def _probe_device(device_type: str) -> str:
    """Return why `device_type` cannot compute, or "". Torch calls a card available that it has no kernels for."""
    try:
        actual, expected = _run_probe(device_type), _run_probe(CPU)
    except Exception as error:  # Torch raises several types, AssertionError among them.
        return summarize_error(error)
    is_correct = (actual - expected).abs().max() <= PROBE_TOLERANCE * expected.abs().max()
    return "" if is_correct else "a test kernel gave other values than the CPU"


def _describe_gpu(device_type: str) -> DeviceInfo:
    import torch

    return DeviceInfo(device_type, f"cuda ({torch.cuda.get_device_name()})" if device_type == "cuda" else device_type)


def resolve_device(requested: str) -> DeviceInfo:
    """Return the device for `requested`. "auto" falls back to the CPU; a GPU that was named raises `ActrError`."""
    if requested == CPU:
        return DeviceInfo(CPU, CPU)
    if requested != AUTO:
        if cause := _probe_device(requested) if _is_available(requested) else "PyTorch finds no such device":
            raise ActrError(f"The device {requested} cannot be used: {cause}. Choose auto or cpu.")
        return _describe_gpu(requested)
    for device_type in filter(_is_available, ("cuda", "mps")):
        if cause := _probe_device(device_type):
            return DeviceInfo(CPU, CPU, f"The device {device_type} cannot be used ({cause}), so the CPU was used.")
        return _describe_gpu(device_type)
    return DeviceInfo(CPU, CPU)


@contextmanager
def select_device(requested: str) -> Iterator[DeviceSelection]:
    """Make `get_device` follow `requested`, in every thread, until the block ends."""
    global _selection
    # Torch reads this when it is imported, and then runs on the CPU the operators that MPS lacks.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    previous, _selection = _selection, DeviceSelection(requested)
    try:
        yield _selection
    finally:
        _selection = previous


def get_device() -> torch.device:
    import torch

    with _probe_lock:
        _selection.info = _selection.info or resolve_device(_selection.requested)
        _selection.use_count += 1
        return torch.device(_selection.info.type)
