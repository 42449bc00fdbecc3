"""Ctrl-C is deferred until a running import ends. A library that is interrupted there swallows it, or crashes."""

from __future__ import annotations

import importlib
import signal
import sys
import traceback
from types import FrameType


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    callers = (caller for caller, _ in traceback.walk_stack(frame))
    import_frames = [caller for caller in callers if caller.f_globals.get("__package__") == importlib.__name__]
    # A profile function is set only while an interrupt is pending, so a second Ctrl-C is not deferred.
    if not import_frames or sys.getprofile():
        sys.setprofile(None)
        raise KeyboardInterrupt

    def raise_after_import(current_frame: FrameType, event: str, _: object) -> None:
        if event == "return" and current_frame is import_frames[-1]:
            raise KeyboardInterrupt

    sys.setprofile(raise_after_import)


def install_interrupt_handler() -> None:
    """Replace Python's default SIGINT handler. A process that ignores the signal keeps ignoring it."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_interrupt)
