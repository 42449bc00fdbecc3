"""A single-process loky pool that serves one module, so that bpy and torch never share a process.

The module defines `handle_request(request)`. Unlike `multiprocessing`, loky does not run the caller's `__main__`
again, so scripts that use the Python API need no guard.
"""

from __future__ import annotations

import multiprocessing
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from actr.core.errors import ActrError, format_error

Reply = TypeVar("Reply")

_SPAWN_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "PYTHONWARNINGS": "ignore:resource_tracker"}
"""Keeps the working directory off `sys.path`, and loky's tracker quiet when it cleans up after a killed process."""
_spawn_lock = threading.Lock()


def _exit_with_parent(parent_pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        psutil.Process(parent_pid).wait()
    os._exit(1)


def _initialize_process(log_path: str, parent_pid: int) -> None:
    """Redirect the output, which libraries also write from C, and tie this process's lifetime to its parent's."""
    sys.stdout = sys.stderr = open(log_path, "a", buffering=1, errors="replace")  # noqa: SIM115 - open until exit
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    # A parent that has imported bpy passes on Blender's script directory, whose `bpy` would shadow the module.
    sys.path[:] = [entry for entry in sys.path if not Path(entry, "bpy", "ops.py").is_file()]
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _dispatch_request(module_name: str, request: object) -> object:
    try:
        return import_module(module_name).handle_request(request)
    except Exception as error:
        raise ActrError(format_error(error)) from error


@contextmanager
def _allow_spawning() -> Iterator[None]:
    """Let a Dask worker, which is daemonic, have children, and give them `_SPAWN_ENVIRONMENT`."""
    with _spawn_lock:
        process, previous = multiprocessing.current_process(), {key: os.environ.get(key) for key in _SPAWN_ENVIRONMENT}
        was_daemon, process.daemon = process.daemon, False
        os.environ.update(_SPAWN_ENVIRONMENT)
        try:
            yield
        finally:
            process.daemon = was_daemon
            for key, value in previous.items():
                if value is None:
                    del os.environ[key]
                else:
                    os.environ[key] = value


class ServiceProcess:
    """Starts at the first request, and again after a crash or a timeout. Loky replaces a process that leaks memory."""

    def __init__(self, module_name: str, title: str, thread_count: int | None = None) -> None:
        """`title` names the process in error messages. `thread_count` limits its libraries' thread pools."""
        self._module_name, self._title = module_name, title
        self._environment = {"OMP_NUM_THREADS": str(thread_count)} if thread_count else {}
        self._pool: Any = None
        self._log_path = Path()

    def _submit_request(self, request: object) -> Any:
        import loky

        with _allow_spawning():
            if self._pool is None:
                descriptor, log_path = tempfile.mkstemp(prefix="actr-", suffix=".log")
                os.close(descriptor)
                self._log_path = Path(log_path)
                self._pool = loky.ProcessPoolExecutor(
                    1, initializer=_initialize_process, initargs=(log_path, os.getpid()), env=self._environment
                )
            return self._pool.submit(_dispatch_request, self._module_name, request)

    def _describe_crash(self, error: Exception) -> str:
        status = re.search(r"\((-?\d+)\)\}", str(error))
        log = self._log_path.read_text(errors="replace").splitlines() if self._log_path.is_file() else []
        reasons = [f": {line.strip()[:300]}" for line in log[-100:] if re.search(r"(?i)\berror\b", line)]
        return f"{self._title} crashed{f' with status {status[1]}' if status else ''}{reasons[-1] if reasons else '.'}"

    def send_request(self, request: object, reply_type: type[Reply], timeout: float | None = None) -> Reply:
        """Return the module's reply to `request`. After `timeout` seconds, kill the process and raise ActrError."""
        from loky import BrokenProcessPool

        try:
            try:
                future = self._submit_request(request)
            except BrokenProcessPool:  # It died while idle, through no fault of this request.
                self.close()
                future = self._submit_request(request)
            reply = future.result(timeout)
        except ActrError:
            raise
        except BaseException as error:
            crash = self._describe_crash(error) if isinstance(error, BrokenProcessPool) else None
            self.close()
            if isinstance(error, TimeoutError):
                raise ActrError(f"{self._title} timed out after {timeout:g} s. --timeout allows more.") from None
            if crash:
                raise ActrError(crash) from error
            raise
        assert isinstance(reply, reply_type), reply
        return reply

    def close(self) -> None:
        """Kill the process and its children. A request that another thread waits for fails."""
        with _spawn_lock:
            pool, log_path, self._pool = self._pool, self._log_path, None
        if pool is not None:
            pool.shutdown(kill_workers=True)
            with suppress(OSError):
                log_path.unlink()
