"""Running a stage through the cache, and recording which model produced its output."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from actr.core.io.hashing import get_code_revision, hash_values
from actr.core.io.stage_cache import StageCache
from actr.core.progress import Progress, discard_progress
from actr.core.registry.backends import BackendSpec
from actr.pipeline.checkpoints import require_tested_checkpoint

Output = TypeVar("Output")


@dataclass(frozen=True)
class StageOutput(Generic[Output]):
    key: str
    """Hash of the code, weights, settings and inputs that `value` depends on."""
    value: Output
    provenance: tuple[tuple[str, str], ...] = ()
    """(stage, model or method) pairs."""
    warnings: tuple[str, ...] = ()
    metrics: tuple[tuple[str, float], ...] = ()
    """(name, value) pairs that say how well a mesh fits its views."""


@dataclass(frozen=True)
class StageRunner:
    cache: StageCache
    progress: Progress

    def run_stage(
        self,
        name: str,
        title: str,
        output_type: type[Output],
        inputs: tuple[object, ...],
        compute: Callable[[], Output],
    ) -> StageOutput[Output]:
        """Return the cached or computed output of stage `name`, reporting `title` as progress.

        `inputs` must hold the key or the value of everything that `compute` reads.
        """
        self.progress(title, 0)
        key = hash_values(get_code_revision(), name, *inputs)
        return StageOutput(key, self.cache.get_or_compute(name, key, output_type, compute))


def resolve_backend(spec: BackendSpec, progress: Progress = discard_progress) -> StageOutput[str]:
    """Return the label of `spec` for results, keyed by its weights. Raises `ActrError` if they are missing or wrong."""
    if spec.checkpoint is None:
        return StageOutput(spec.entry_point, spec.title)
    checkpoint = require_tested_checkpoint(spec.checkpoint, progress)
    return StageOutput(hash_values(spec.entry_point, checkpoint.key), f"{spec.title} ({checkpoint.origin})")
