"""The client's timeouts and size limits, against servers in this process."""

import socket
import threading
import time
from contextlib import closing

import pytest

from actr.core.errors import ActrError
from actr.core.io.sources import InputFile
from actr.core.rpc import client as client_module
from actr.core.rpc import messages
from actr.core.rpc.client import WorkerClient
from actr.deploy import server
from support.worker import PLAN_JOB, request_reply


@pytest.fixture
def start_server():
    servers = []

    def listen_in_thread():
        servers.append(server.WorkerServer("token").open_socket())
        threading.Thread(target=servers[0].serve_forever, daemon=True).start()
        return servers[0].socket.getsockname()[1]

    yield listen_in_thread
    servers[0].shutdown()


@pytest.mark.parametrize(
    ("response", "cause"), [(b"SSH-2.0-other\r\n\r\n", "other than an ACT-R worker"), (b"", "silent for 5 seconds")]
)
def test_foreign_or_silent_server_is_reported(response, cause):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        closing(WorkerClient(listener.getsockname()[1], "")) as client,
        listener.accept()[0] as peer,
    ):
        peer.sendall(response)
        with pytest.raises(ActrError, match=cause):
            request_reply(client, PLAN_JOB)


def test_busy_worker_outlasts_connect_timeout(start_server, monkeypatch):
    def run_silent_job(job, cache, progress):
        progress("Unwrapping", 0)
        time.sleep(2)
        raise ActrError("Finished.")

    monkeypatch.setattr(server, "run_job", run_silent_job)
    monkeypatch.setattr(messages, "HEARTBEAT_SECONDS", None)  # As when a library holds the interpreter lock.
    monkeypatch.setattr(client_module, "CONNECT_TIMEOUT_SECONDS", 1)
    with closing(WorkerClient(start_server(), "token")) as client:
        assert request_reply(client, PLAN_JOB) == messages.Failed("Unwrapping failed: Finished.")


def test_oversized_job_is_refused_before_sending(start_server, monkeypatch):
    with closing(WorkerClient(start_server(), "token")) as client, pytest.raises(ActrError, match="job is too large"):
        monkeypatch.setattr(messages, "MAX_BYTES", 1000)
        client.send_request(PLAN_JOB)


def test_job_over_server_limit_is_called_too_large(start_server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(messages, "MAX_BYTES", 1000)
        port = start_server()
    with closing(WorkerClient(port, "token")) as client, pytest.raises(ActrError, match="job is too large"):
        request_reply(client, PLAN_JOB)


def test_oversized_reply_is_called_too_large(start_server, monkeypatch):
    monkeypatch.setattr(messages, "MAX_BYTES", 100_000)
    monkeypatch.setattr(server, "run_job", lambda *_: None)
    monkeypatch.setattr(server, "build_reply", lambda _: messages.JobReply(pngs=(InputFile("", bytes(100_000)),)))
    with closing(WorkerClient(start_server(), "token")) as client:
        assert "reply is too large" in request_reply(client, PLAN_JOB).reason
