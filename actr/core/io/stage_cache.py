"""Caches of stage outputs, which make stepping, changing a setting and resuming one mechanism."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from platformdirs import user_cache_path

from actr.core.errors import ActrError
from actr.core.io.atomic import write_atomically
from actr.core.io.serialization import deserialize_record, serialize_record
from actr.core.runtime.environment import HOME_VARIABLE

MAX_CACHE_BYTES = 1_000_000_000

Output = TypeVar("Output")


class StageCache(Protocol):
    def get_or_compute(self, name: str, key: str, output_type: type[Output], compute: Callable[[], Output]) -> Output:
        """Return the output of stage `name` for `key`, and call `compute` only if it is not cached."""
        ...


class MemoryStageCache:
    """Keeps the latest output of each stage."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, Any]] = {}

    def get_or_compute(self, name: str, key: str, output_type: type[Output], compute: Callable[[], Output]) -> Output:
        if name not in self._latest or self._latest[name][0] != key:
            self._latest[name] = key, compute()
        output: Output = self._latest[name][1]
        return output


class DiskStageCache:
    """Keeps outputs in the user's private cache directory, and evicts the least recently used past `max_bytes`.

    Entries hold the user's whole images, so they never go in a result directory. Processes may share the cache.
    """

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.directory = Path(os.environ.get(HOME_VARIABLE) or user_cache_path("actr", appauthor=False)) / "stages"
        self._max_bytes = max_bytes

    def get_or_compute(self, name: str, key: str, output_type: type[Output], compute: Callable[[], Output]) -> Output:
        path = self.directory / f"{name}-{key}.npz"
        with suppress(OSError, ActrError):  # A damaged entry is computed again.
            os.utime(path)
            return deserialize_record(path.read_bytes(), output_type)
        output = compute()
        with suppress(OSError):  # A full or read-only cache must not cost the user a finished stage.
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, serialize_record(output))
            self._evict_entries()
        return output

    def _evict_entries(self) -> None:
        entries = sorted((entry.stat().st_mtime_ns, entry.stat().st_size, entry) for entry in self.directory.iterdir())
        excess_bytes = sum(size for _, size, _ in entries) - self._max_bytes
        for _, size, entry in entries[:-1]:
            if excess_bytes <= 0:
                break
            entry.unlink(missing_ok=True)
            excess_bytes -= size
