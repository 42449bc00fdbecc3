"""Child processes whose output goes to a private log file, so that waiting on them never blocks."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from actr.core.errors import ActrError

MAX_SUMMARY_LENGTH = 300


class ChildProcess:
    """Its stdin is a pipe that closes when this process ends. See `lifetime.exit_with_parent`."""

    def __init__(
        self,
        command: Sequence[str],
        directory: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Start `command` in `directory` with extra environment `variables`."""
        # Blender points these at its own Python.
        environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONHOME", "PYTHONPATH")}
        # Python on Windows would otherwise write the log in a legacy code page.
        environment["PYTHONIOENCODING"] = "utf-8:backslashreplace"
        self._log_directory = tempfile.TemporaryDirectory(prefix="actr-", ignore_cleanup_errors=True)
        self._log_path = Path(self._log_directory.name) / "log"
        try:
            with self._log_path.open("ab") as log:
                self.popen = subprocess.Popen(
                    command,
                    cwd=directory,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=environment | dict(variables or {}),
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            self._log_directory.cleanup()
            raise ActrError(f"{command[0]} cannot be run: {error.strerror}.") from error

    @property
    def is_alive(self) -> bool:
        return self.popen.poll() is None

    def read_log(self) -> str:
        return self._log_path.read_text(encoding="utf-8", errors="replace")

    def get_error_summary(self) -> str:
        """Return the log from its last line that reports an error, or else its last line, as one line."""
        lines = self.read_log().strip().splitlines()[-30:]
        start = max((index for index, line in enumerate(lines) if re.search(r"(?i)error\b|×", line)), default=-1)
        summary = " ".join(" ".join(lines[start:]).split())
        return summary[:MAX_SUMMARY_LENGTH] or f"it ended with status {self.popen.returncode}"

    def wait_for_exit(self, title: str) -> Iterator[None]:
        """Yield until the process ends. Raises `ActrError`, which names `title`, for a nonzero exit status."""
        while self.is_alive:
            yield
        if self.popen.returncode:
            raise ActrError(f"{title} failed: {self.get_error_summary()}")

    def kill_process(self) -> None:
        self.popen.kill()
        self.popen.communicate()
        self._log_directory.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_process()
