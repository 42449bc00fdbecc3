"""The worker's client. It never blocks and uses no thread, so Blender can poll it from a timer."""

from __future__ import annotations

import socket
import time

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from actr.core.errors import ActrError
from actr.core.io.serialization import serialize_record
from actr.core.rpc import messages

CONNECT_TIMEOUT_SECONDS = 5.0
"""For a server that has sent no frame yet. A worker sends a ping every `messages.HEARTBEAT_SECONDS`."""
IDLE_TIMEOUT_SECONDS = 120.0
"""For a worker that has answered. A library call that holds its interpreter lock also stops its pings."""
MAX_POLL_SECONDS = 0.02
_FRAGMENT_BYTES = 2**18


class WorkerClient:
    """One connection to a worker on this machine, or at the local end of a tunnel."""

    def __init__(self, port: int, token: str) -> None:
        self._port, self._timeout_seconds = port, CONNECT_TIMEOUT_SECONDS
        if not (token.isascii() and token.isprintable()):
            raise ActrError("The worker's token has characters other than printable ASCII. Copy it again.")
        try:
            self._socket = socket.create_connection((messages.HOST, port), timeout=2)
        except OSError as error:
            raise ActrError(
                f"No worker answers on port {port}. Start one with `actr serve`, or check the tunnel."
            ) from error
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._protocol = ClientProtocol(
            parse_uri(f"ws://{messages.HOST}:{port}"),
            subprotocols=[Subprotocol(messages.PROTOCOL)],
            max_size=messages.MAX_BYTES,
        )
        request = self._protocol.connect()
        request.headers["Authorization"] = f"Bearer {token}"
        self._protocol.send_request(request)
        self._queued_messages: list[memoryview] = []
        self._is_mid_message = False
        self._send_buffer, self._receive_buffer = bytearray(), bytearray()
        self._last_activity_time = time.monotonic()
        self._stage = ""

    def send_request(self, request: messages.Request) -> None:
        """Queue `request`, which `poll_replies` sends. Raises `ActrError` if it is over the size limit."""
        data = serialize_record(request)
        if len(data) > messages.MAX_BYTES:
            raise ActrError(describe_oversized_message("job", len(data)))
        self._queued_messages.append(memoryview(data))

    def _write_socket(self) -> bool:
        """Return whether any bytes were sent. Messages are fragmented, so that no call takes long."""
        if self._queued_messages and not self._send_buffer and self._protocol.state is State.OPEN:
            fragment, rest = self._queued_messages[0][:_FRAGMENT_BYTES], self._queued_messages[0][_FRAGMENT_BYTES:]
            send = self._protocol.send_continuation if self._is_mid_message else self._protocol.send_binary
            send(bytes(fragment), fin=not rest)
            self._is_mid_message, self._queued_messages[:1] = bool(rest), [rest] if rest else []
        self._send_buffer += b"".join(self._protocol.data_to_send())
        try:
            byte_count = self._socket.send(self._send_buffer) if self._send_buffer else 0
        except BlockingIOError:
            return False
        del self._send_buffer[:byte_count]
        return byte_count > 0

    def _read_socket(self) -> bool:
        """Return whether any bytes were received."""
        try:
            data = self._socket.recv(_FRAGMENT_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        return bool(data)

    @property
    def _is_foreign_server(self) -> bool:
        return self._protocol.state is State.OPEN and self._protocol.subprotocol is None

    def _describe_disconnection(self) -> str:
        refusal = self._protocol.handshake_exc
        if isinstance(refusal, InvalidStatus) and refusal.response.headers.get("Server", "").startswith("actr"):
            return f"The worker refused the connection: {bytes(refusal.response.body).decode(errors='replace')}"
        if refusal or self._is_foreign_server:
            return f"Something other than an ACT-R worker answers on port {self._port}. Check the port."
        for subject, close in (("job", self._protocol.close_rcvd), ("reply", self._protocol.close_sent)):
            if close and close.code == CloseCode.MESSAGE_TOO_BIG:
                return describe_oversized_message(subject)
        stage = f" ({self._stage})" if self._stage else ""
        return f"The worker stopped in the middle of the job{stage}. It may have run out of memory; try again."

    def _parse_replies(self) -> list[messages.Reply]:
        replies = []
        for frame in self._protocol.events_received():
            if not isinstance(frame, Frame):
                continue
            self._timeout_seconds = IDLE_TIMEOUT_SECONDS
            if frame.opcode in (Opcode.BINARY, Opcode.CONT):
                self._receive_buffer += frame.data
                if frame.fin:
                    replies.append(reply := messages.read_reply(bytes(self._receive_buffer)))
                    self._receive_buffer.clear()
                    self._stage = reply.stage if isinstance(reply, messages.ProgressUpdate) else ""
        return replies

    def poll_replies(self) -> list[messages.Reply]:
        """Return the replies that have arrived. Raises `ActrError` once the connection is lost or has timed out."""
        deadline, is_closed = time.monotonic() + MAX_POLL_SECONDS, False
        try:
            while self._protocol.state is not State.CLOSED and (self._read_socket() | self._write_socket()):
                self._last_activity_time = time.monotonic()
                if self._last_activity_time > deadline:
                    break
        except OSError:
            is_closed = True
        replies = self._parse_replies()
        is_closed |= self._protocol.state > State.OPEN or self._protocol.handshake_exc is not None
        if not replies and (is_closed or self._is_foreign_server):
            raise ActrError(self._describe_disconnection())
        if time.monotonic() - self._last_activity_time > self._timeout_seconds:
            raise ActrError(
                f"The worker on port {self._port} has been silent for {self._timeout_seconds:g} seconds. "
                "Check the port, or restart the worker."
            )
        return replies

    def close(self) -> None:
        """Close the connection, which also cancels a running job."""
        self._socket.close()


def describe_oversized_message(subject: str, byte_count: int | None = None) -> str:
    """Return the error text for a `subject`, "job" or "reply", that is larger than `messages.MAX_BYTES`."""
    size = f" ({byte_count / 1e6:.0f} MB)" if byte_count else ""
    return (
        f"The {subject} is too large to send{size}: the limit for a message is {messages.MAX_BYTES / 1e6:.0f} MB. "
        "Use a smaller input, face budget or texture size."
    )
