"""Ending a child process together with its parent.

This module imports only the standard library, because TRELLIS's interpreter also runs it.
"""

import ctypes
import os
import sys
import threading
import time

POLL_INTERVAL_SECONDS = 0.1


def _wait_for_stdin_eof() -> None:
    if sys.platform == "win32":
        import msvcrt

        # A pending read locks the pipe, and loading a DLL that inspects stdin, as SciPy's does, then deadlocks
        # (numpy/numpy#24290). Peeking does not block, and fails once the writer has closed the pipe.
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(0))
        while ctypes.windll.kernel32.PeekNamedPipe(handle, None, 0, None, None, None):
            time.sleep(POLL_INTERVAL_SECONDS)
    else:
        while os.read(0, 4096):
            pass


def exit_with_parent(exit_status: int = 0) -> None:
    """Exit with `exit_status` when the stdin pipe closes, which it does however the parent ends. Returns at once."""

    def watch_stdin() -> None:
        _wait_for_stdin_eof()
        os._exit(exit_status)

    threading.Thread(target=watch_stdin, daemon=True).start()
