"""The device that Cycles renders on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy

from actr.core.errors import ActrError

GPU_BACKENDS = ("optix", "cuda", "hip", "metal", "oneapi")
"""In order of preference."""
DEVICES = ("auto", "cpu", "gpu", *GPU_BACKENDS)


def _get_preferences() -> Any:
    context: Any = bpy.context
    return context.preferences.addons["cycles"].preferences


def find_backend(device: str) -> str:
    """Return the Cycles device type for one of `DEVICES`, such as `CPU` or `OPTIX`.

    `auto` is the GPU in Cycles' preferences, or else the CPU. `gpu` is that one, or else the first that is found.
    """
    preferences = _get_preferences()
    if device in ("auto", "gpu") and preferences.has_active_device():
        return preferences.compute_device_type
    if device in ("auto", "cpu"):
        return "CPU"
    supported = {item[0] for item in preferences.get_device_types(bpy.context)}
    for backend in map(str.upper, GPU_BACKENDS if device == "gpu" else (device,)):
        if backend in supported and any(item.type == backend for item in preferences.get_devices_for_type(backend)):
            return backend
    raise ActrError(f"device is {device!r}, but Cycles finds no such GPU. Check the driver, or use --device cpu.")


@contextmanager
def use_backend(scene: Any, backend: str) -> Iterator[None]:
    """Render `scene` on `backend` inside the block, and restore the user's preferences afterward."""
    preferences = _get_preferences()
    previous = preferences.compute_device_type
    if scene.cycles.device != (device := "CPU" if backend == "CPU" else "GPU"):
        scene.cycles.device = device
    if backend in ("CPU", previous):
        yield
        return
    preferences.compute_device_type = backend
    try:
        yield
    finally:
        preferences.compute_device_type = previous
