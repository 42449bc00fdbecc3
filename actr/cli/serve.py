"""`actr serve`."""

import os
import secrets
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from actr.core.errors import ActrError
from actr.core.runtime.extras import require_extra

MIN_TOKEN_LENGTH = 16


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. Default: one that the system picks.")] = 0,
    until_stdin_closes: Annotated[
        bool, Option("--until-stdin-closes", help="End with the program that started it.")
    ] = False,
) -> None:
    """Run the worker that Blender talks to. Its token is $ACTR_TOKEN, or else a new one in a private file."""
    require_extra("worker")
    from actr.core.rpc import messages
    from actr.core.runtime.lifetime import exit_with_parent
    from actr.deploy.server import WorkerServer

    if until_stdin_closes:
        exit_with_parent()
    with ExitStack() as stack:
        token = os.environ.pop(messages.TOKEN_VARIABLE, None)
        if token is None:
            token_path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="actr-"))) / "token"
            token_path.write_text(token := secrets.token_urlsafe(32))
            print(f"The token is in {token_path}")
        elif len(token) < MIN_TOKEN_LENGTH or not token.isascii() or not token.isprintable():
            raise ActrError(f"{messages.TOKEN_VARIABLE} must be {MIN_TOKEN_LENGTH} or more printable ASCII characters.")
        server = stack.enter_context(WorkerServer(token).open_socket(port))
        # On Windows, Ctrl-C interrupts a sleep but not the server's wait for a connection (python/cpython#79115).
        thread = threading.Thread(target=server.serve_forever, daemon=True)
        thread.start()
        print(f"{messages.READY}{server.socket.getsockname()[1]}", flush=True)
        while thread.is_alive():
            time.sleep(0.5)
