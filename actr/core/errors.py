"""The errors that users are meant to see."""

import re
from collections.abc import Collection


class ActrError(Exception):
    """Bad input or a missing requirement. The message is one line that names the cause."""


class FitError(ActrError):
    """A reconstruction contradicts its own views. `overlay_png` is an image that shows the mismatch."""

    def __init__(self, message: str, overlay_png: bytes = b"") -> None:
        super().__init__(message)
        self.overlay_png = overlay_png


class Cancelled(Exception):
    """The user stopped the job. A progress callback raises it to unwind the work."""


def format_error(error: BaseException) -> str:
    """Return one line for the shell or the panel."""
    if isinstance(error, ActrError):
        message = str(error)
    elif isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", str(error)):
        message = "Out of memory. Close other programs, or use a smaller input or texture size."
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        message = f"Unexpected {type(error).__name__}: {error}"
    return " ".join(message.split())


def require_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    """Raise `ActrError`, naming `parameter`, unless `value` is one of `choices`."""
    if value not in choices:
        raise ActrError(f"Unknown {parameter} {value[:40]!r}. Choose one of: {', '.join(choices)}.")
