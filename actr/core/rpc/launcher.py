"""Starting a private worker that ends with this process."""

from __future__ import annotations

import re
import secrets
import time

from actr.core.errors import ActrError
from actr.core.rpc import messages
from actr.core.runtime.processes import ChildProcess

START_TIMEOUT_SECONDS = 120


class LocalWorker(ChildProcess):
    def __init__(self, python: str, online: bool = True) -> None:
        """Start `actr serve` in `python`, which has the worker extra. Unless `online`, it downloads no model."""
        self.token, self._start_time = secrets.token_urlsafe(32), time.monotonic()
        variables = {messages.TOKEN_VARIABLE: self.token} | ({} if online else {"HF_HUB_OFFLINE": "1"})
        super().__init__([python, "-P", "-m", "actr", "serve", "--until-stdin-closes"], variables=variables)

    def poll_port(self) -> int | None:
        """Return the worker's port, or None while it is starting. Raises `ActrError` if it failed to start."""
        if not self.is_alive:
            raise ActrError(f"The worker did not start: {self.get_error_summary()}")
        if match := re.search(rf"{messages.READY}(\d+)\s", self.read_log()):
            return int(match[1])
        if time.monotonic() - self._start_time > START_TIMEOUT_SECONDS:
            raise ActrError(f"The worker did not start within {START_TIMEOUT_SECONDS} seconds.")
        return None
