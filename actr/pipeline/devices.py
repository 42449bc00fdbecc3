"""Running a route on the selected device, and recording in its result which devices computed it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from actr.core.io.hashing import hash_values
from actr.core.io.stage_cache import StageCache
from actr.core.jobs import Result
from actr.models.device import AUTO, CPU, DeviceInfo, DeviceSelection, select_device, summarize_error

Output = TypeVar("Output")


@dataclass(frozen=True)
class _StageDevice:
    label: str = ""
    """Empty for a stage that did not use torch."""
    warning: str = ""


@dataclass
class _DeviceRecordingCache:
    """Caches each stage's device beside its output, so that a cached stage still names the device that computed it."""

    cache: StageCache
    requested: str
    selection: DeviceSelection
    devices: list[_StageDevice] = field(default_factory=list)

    def get_or_compute(self, name: str, key: str, output_type: type[Output], compute: Callable[[], Output]) -> Output:
        key, use_count = hash_values(key, self.requested), self.selection.use_count
        output = self.cache.get_or_compute(name, key, output_type, compute)
        info = self.selection.info
        device = _StageDevice(info.label, info.warning) if info and self.selection.use_count > use_count else None
        cached = self.cache.get_or_compute(f"{name}-device", key, _StageDevice, lambda: device or _StageDevice())
        self.devices.append(device or cached)
        return output

    def annotate_result(self, result: Result) -> Result:
        labels = dict.fromkeys(device.label for device in self.devices if device.label)
        warnings = dict.fromkeys(device.warning for device in self.devices if device.warning)
        provenance = (("device", ", ".join(labels) or CPU),)
        return replace(result, made_by=result.made_by + provenance, notes=result.notes + tuple(warnings))


def run_on_device(requested: str, cache: StageCache, run_route: Callable[[StageCache], Result]) -> Result:
    """Return the result of `run_route` on device `requested`.

    With "auto", a route that fails on a GPU, for lack of memory or of an operator, resumes on the CPU with a warning.
    """
    with select_device(requested) as selection:
        recorder = _DeviceRecordingCache(cache, requested, selection)
        try:
            return recorder.annotate_result(run_route(recorder))
        except (RuntimeError, TypeError) as error:  # MPS raises TypeError for float64.
            if requested != AUTO or selection.info is None or selection.info.type == CPU:
                raise
            warning = f"The device {selection.info.label} failed ({summarize_error(error)}), so the CPU was used."
    with select_device(CPU) as selection:
        selection.info = DeviceInfo(CPU, CPU, warning)
        recorder = _DeviceRecordingCache(cache, requested, selection)
        return recorder.annotate_result(run_route(recorder))
