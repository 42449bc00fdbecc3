"""`actr serve`: the pipeline behind a WebSocket on the loopback address."""

from __future__ import annotations

import hmac
import logging
import sys
import threading
import time
from contextlib import suppress
from http import HTTPStatus

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve
from websockets.typing import Subprotocol

from actr import __version__
from actr.core.errors import ActrError, Cancelled, format_error
from actr.core.io.serialization import serialize_record
from actr.core.io.stage_cache import DiskStageCache
from actr.core.rpc import messages
from actr.core.rpc.client import describe_oversized_message
from actr.deploy.replies import build_reply
from actr.models import store
from actr.models.download import remove_partial_downloads
from actr.pipeline.routes import run_job

UPDATE_INTERVAL_SECONDS = 0.05
PING_TIMEOUT_SECONDS = 120


def _parse_request(data: str | bytes) -> messages.Request:
    if isinstance(data, str):
        raise ActrError("Messages must be binary, not text.")
    return messages.read_request(data)


class _ProgressReporter:
    """A request's progress callback. Each call checks for a cancel, and sends a rate-limited update."""

    def __init__(self, connection: ServerConnection) -> None:
        self._connection, self._last_send_time = connection, 0.0
        self.stage = ""

    def __call__(self, stage: str, fraction: float) -> None:
        with suppress(TimeoutError):
            if isinstance(_parse_request(self._connection.recv(timeout=0)), messages.Cancel):
                raise Cancelled
            raise ActrError("A job is already running on this connection.")
        if stage != self.stage or time.monotonic() - self._last_send_time > UPDATE_INTERVAL_SECONDS:
            self.stage, self._last_send_time = stage, time.monotonic()
            self._connection.send(serialize_record(messages.ProgressUpdate(stage, fraction)))


class WorkerServer:
    """Runs one job at a time, with a stage cache, so that a changed setting recomputes only what it affects."""

    def __init__(self, token: str) -> None:
        self._authorization = f"Bearer {token}".encode()
        self._stage_cache, self._job_lock = DiskStageCache(), threading.Lock()
        remove_partial_downloads()

    def _authorize_request(self, connection: ServerConnection, request: Request) -> Response | None:
        """Return the refusal of an opening handshake, or None to accept it."""
        if request.headers.get_all("Origin"):
            return connection.respond(HTTPStatus.FORBIDDEN, "web pages may not use the worker.")
        authorization = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if not hmac.compare_digest(authorization, self._authorization):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong.")
        protocol = ",".join(request.headers.get_all("Sec-WebSocket-Protocol"))
        if protocol != messages.PROTOCOL:
            return connection.respond(
                HTTPStatus.UPGRADE_REQUIRED,
                f"its protocol is {messages.PROTOCOL} (ACT-R {__version__}) and the client's is "
                f"{protocol[:40] or 'missing'}. Install the same version of both.",
            )
        return None

    def _handle_request(self, request: messages.Request, progress: _ProgressReporter) -> messages.Reply | None:
        if isinstance(request, messages.Cancel):
            return None  # It was sent before the job's last reply arrived.
        if isinstance(request, messages.DownloadModel):
            store.fetch_checkpoint(request.name, progress, request.token)
        if isinstance(request, messages.ListModels | messages.DownloadModel):
            return messages.Models(store.list_available_models())
        while not self._job_lock.acquire(timeout=UPDATE_INTERVAL_SECONDS):
            progress("Waiting for another job", 0)
        try:
            progress.stage = ""
            return build_reply(run_job(request, self._stage_cache, progress))
        finally:
            try:
                _release_gpu_memory()
            finally:
                self._job_lock.release()

    def _handle_connection(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            for data in connection:
                progress = _ProgressReporter(connection)
                try:
                    reply = self._handle_request(_parse_request(data), progress)
                except Cancelled:
                    reply = messages.Stopped()
                except ConnectionClosed:
                    raise
                except Exception as error:
                    reason = format_error(error)
                    reply = messages.Failed(f"{progress.stage} failed: {reason}" if progress.stage else reason)
                if reply:
                    connection.send(_serialize_reply(reply))

    def open_socket(self, port: int = 0) -> Server:
        """Listen on `port` of the loopback address. With 0 the system picks one."""
        # The library's debug log would hold the token, and its error log a traceback for each refused client.
        logger = logging.getLogger("actr.socket")
        logger.setLevel(logging.CRITICAL)
        return serve(
            self._handle_connection,
            messages.HOST,
            port,
            subprotocols=[Subprotocol(messages.PROTOCOL)],
            process_request=self._authorize_request,
            server_header=f"actr/{__version__}",
            compression=None,
            max_size=messages.MAX_BYTES,
            ping_interval=messages.HEARTBEAT_SECONDS,
            ping_timeout=PING_TIMEOUT_SECONDS,
            logger=logger,
        )


def _serialize_reply(reply: messages.Reply) -> bytes:
    if len(data := serialize_record(reply)) > messages.MAX_BYTES:
        return serialize_record(messages.Failed(describe_oversized_message("reply", len(data))))
    return data


def _release_gpu_memory() -> None:
    """Blender's renderer needs the memory between jobs. Nothing is imported if no job has used torch."""
    if "torch" in sys.modules:
        from actr.models.loading import release_gpu_memory

        release_gpu_memory()
