"""A back end's checkpoint, which must pass its self-test before its first use."""

from __future__ import annotations

from dataclasses import replace

from actr.core.errors import ActrError
from actr.core.progress import Progress
from actr.models import store


def require_tested_checkpoint(name: str, progress: Progress) -> store.LocalCheckpoint:
    """Return checkpoint `name`, after its self-test if these weights have not passed it with this code."""
    checkpoint = store.require_checkpoint(name, progress)
    if store.has_self_test_status(name, checkpoint, "passed"):
        return checkpoint
    if store.has_self_test_status(name, checkpoint, "trusted"):
        return replace(checkpoint, origin=f"{checkpoint.origin}, no self-test")
    from actr.pipeline.self_test import run_self_test

    result = run_self_test(name, progress)
    if result and not result.passed:
        raise ActrError(
            f"The model {name} ({checkpoint.origin}) failed its self-test: {result.summary}. Its weights or their "
            f"loader are wrong, so it was not used. To use it regardless, run `actr models trust {name}`."
        )
    store.record_self_test_pass(name, checkpoint)
    return checkpoint
