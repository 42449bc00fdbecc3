"""Ctrl-C during calls into Blender.

Blender prints and discards an exception that is raised in a Python callback, such as those of Cycles and of the
importers. That is where a KeyboardInterrupt lands during an operator, so the work would go on.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def forward_interrupts(defer: bool = True) -> Iterator[None]:
    """Deliver a SIGINT that arrives inside the block at its end, where Blender cannot discard it.

    With `defer=False` it is also delivered at once, which stops a long Python operator early.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    is_interrupted = False

    def record_interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        if not defer:
            handler(number, frame)

    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if is_interrupted:
            signal.raise_signal(signal.SIGINT)
