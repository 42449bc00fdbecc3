"""Atomic file writes: a crash leaves the old file or the new one."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`, creating its directories. An `OSError` names `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        temporary_path.write_bytes(data)
        os.replace(temporary_path, path)
    except OSError as error:
        error.filename = str(path)  # A full disk reports no file name.
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
