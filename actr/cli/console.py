"""Command output: results go to stdout; progress, warnings and errors go to stderr."""

from __future__ import annotations

import ctypes
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, redirect_stdout

from actr.core.errors import format_error
from actr.core.progress import Notice, Progress

EXIT_FAILURE = 1
EXIT_UNDER_THRESHOLD = 3


def configure_streams() -> None:
    """Let stdout and stderr take any path. On Windows a redirected stream otherwise has a legacy code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            use_utf8 = os.name == "nt" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if use_utf8 else None, errors="backslashreplace")


def print_error(error: BaseException, subject: object = None) -> None:
    """Print `error` on one line, after `subject` unless the message already names it."""
    text = format_error(error)
    print(f"actr: {subject}: {text}" if subject and str(subject) not in text else f"actr: {text}", file=sys.stderr)


def print_warnings(warnings: Iterable[str]) -> None:
    for text in warnings:
        print(f"Note: {text}", file=sys.stderr)


@contextmanager
def show_progress(suppress_output: bool = False) -> Iterator[Progress]:
    """Yield a callback that draws a bar on a terminal, and prints only each `Notice` to a pipe.

    suppress_output: also discard all other output meanwhile, such as Blender's.
    """
    is_terminal = sys.stderr.isatty()
    with (
        os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace") as stream,
        _suppress_output() if suppress_output else nullcontext(),
    ):
        printed_notices = set()

        def print_notice(stage: str, fraction: float) -> None:
            if isinstance(stage, Notice) and stage not in printed_notices:
                printed_notices.add(stage)
                print(f"Note: {stage}.", file=stream, flush=True)

        if not is_terminal:
            yield print_notice
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(
            *columns, console=Console(file=stream), transient=True, redirect_stdout=False, redirect_stderr=False
        ) as bar:
            # A task that reaches its total stops its clock.
            task = bar.add_task("Starting", total=1.001)
            yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)


def _flush_streams() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)


@contextmanager
def _suppress_output() -> Iterator[None]:
    """Point file descriptors 1 and 2, which Blender writes to from C, at the null device.

    The Python streams are replaced too: on Windows they are console objects, which raise on any other handle.
    """
    _flush_streams()
    with ExitStack() as stack:
        null_device = stack.enter_context(open(os.devnull, "w", encoding="utf-8", errors="replace"))
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(null_device.fileno(), descriptor)
        stack.enter_context(redirect_stdout(null_device))
        stack.enter_context(redirect_stderr(null_device))
        stack.callback(_flush_streams)
        yield
