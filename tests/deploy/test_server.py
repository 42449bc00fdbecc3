import socket
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from actr.core.errors import ActrError
from actr.core.io.sources import InputFile, Source, read_source
from actr.core.jobs import Job, MeshJob, Settings
from actr.core.rpc import messages
from actr.core.rpc.client import WorkerClient
from actr.core.rpc.launcher import LocalWorker
from actr.imaging.codecs import encode_png
from support import shapes
from support.commands import EXAMPLE
from support.worker import PLAN_JOB, request_reply, wait_for_reply, wait_until


@pytest.fixture(scope="module")
def worker():
    local_worker = LocalWorker(sys.executable)
    wait_until(local_worker.poll_port)
    yield local_worker
    local_worker.kill_process()


@pytest.fixture
def client(worker):
    with closing(WorkerClient(worker.poll_port(), worker.token)) as connected:
        yield connected


def connect_raw(worker, **options):
    defaults = {"additional_headers": {"Authorization": f"Bearer {worker.token}"}, "subprotocols": [messages.PROTOCOL]}
    return connect(f"ws://127.0.0.1:{worker.poll_port()}", proxy=None, **defaults | options)


def test_image_job_returns_mesh_after_ordered_progress_updates(client, model):
    stages = []
    result = request_reply(
        client, Job(read_source(EXAMPLE)[0], Settings(faces=2000)), lambda update: stages.append(update.stage)
    )
    assert (result.is_draft, len(result.mesh.faces), len(result.cameras)) == (True, 2000, 21)
    assert dict(result.provenance)["pose and shape"] == model.label
    assert (
        stages.index("Predicting the shape") < stages.index("Planning the orbit") < stages.index("Baking the texture")
    )


def test_cancel_stops_job_and_next_job_succeeds(client):
    stages = []

    def send_cancel(update):
        stages.append(update.stage)
        client.send_request(messages.Cancel())

    assert request_reply(client, Job(read_source(EXAMPLE)[0], Settings(elevation=5)), send_cancel) == messages.Stopped()
    assert "Baking the texture" not in stages
    assert isinstance(request_reply(client, PLAN_JOB), messages.JobReply)


def test_disconnecting_client_releases_worker(worker, client):
    with closing(WorkerClient(worker.poll_port(), worker.token)) as other:
        other.send_request(Job(read_source(EXAMPLE)[0], Settings(elevation=6, texture_size=4096)))
        wait_until(other.poll_replies)
    assert isinstance(request_reply(client, PLAN_JOB), messages.JobReply)


def test_failure_names_stage_and_never_opens_file_label(client):
    reply = request_reply(client, Job(Source("picture", (InputFile(str(EXAMPLE), b"not an image"),))))
    assert reply.reason.startswith("Cutting out failed: ")
    assert "is not an image" in reply.reason


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"additional_headers": {}}, 401),
        ({"additional_headers": {"Authorization": "Bearer wrong"}}, 401),
        ({"origin": "http://127.0.0.1"}, 403),
        ({"subprotocols": ["actr.0"]}, 426),
    ],
)
def test_handshake_without_valid_credentials_is_refused(worker, options, status):
    with pytest.raises(InvalidStatus, match=str(status)), connect_raw(worker, **options):
        pass


def test_malformed_messages_and_stalled_clients_do_not_block_worker(worker, client):
    with socket.create_connection(("127.0.0.1", worker.poll_port())), connect_raw(worker) as connection:
        for message in ("text", b"bytes"):
            connection.send(message)
            assert isinstance(messages.read_reply(connection.recv(timeout=30)), messages.Failed)
        assert isinstance(request_reply(client, PLAN_JOB), messages.JobReply)


def test_oversized_frame_is_rejected_from_its_header(worker, client):
    with connect_raw(worker) as connection:
        connection.socket.sendall(b"\x82\xff" + (messages.MAX_BYTES + 1).to_bytes(8, "big") + bytes(4))
        assert wait_until(lambda: connection.close_code) == 1009
    assert isinstance(request_reply(client, PLAN_JOB), messages.JobReply)


def test_token_is_absent_from_command_and_log(worker):
    assert worker.token not in " ".join(worker.popen.args) + worker.read_log()


def test_client_reports_wrong_token(worker):
    with (
        closing(WorkerClient(worker.poll_port(), "wrong")) as client,
        pytest.raises(ActrError, match="token is missing or wrong"),
    ):
        request_reply(client, PLAN_JOB)


def test_client_reports_protocol_mismatch(worker, monkeypatch):
    monkeypatch.setattr(messages, "PROTOCOL", "actr.0")
    with (
        closing(WorkerClient(worker.poll_port(), worker.token)) as client,
        pytest.raises(ActrError, match=r"protocol is actr\.\w{8}.*actr\.0"),
    ):
        request_reply(client, PLAN_JOB)


def test_client_reports_stage_in_which_worker_died():
    worker = LocalWorker(sys.executable)
    with (
        closing(WorkerClient(wait_until(worker.poll_port), worker.token)) as client,
        pytest.raises(ActrError, match=r"stopped in the middle of the job \(\w.*\)"),
    ):
        request_reply(client, Job(read_source(EXAMPLE)[0]), lambda update: worker.popen.kill())
    worker.kill_process()


def test_launcher_reports_missing_python():
    with pytest.raises(ActrError, match="cannot be run"):
        LocalWorker("no-such-python")


def test_repeated_jobs_and_cancels_leak_no_memory_or_connections(worker):
    process, sizes, reply_types = psutil.Process(worker.popen.pid), [], set()
    image = np.zeros((200, 200, 4), np.uint8)
    for index in range(200):
        image[50:100, 40:90] = (index, 0, 0, 255)
        with closing(WorkerClient(worker.poll_port(), worker.token)) as client:
            job = Job(
                Source("picture", (InputFile("square", encode_png(image)),)),
                goal="mesh" if index % 5 == 4 else "cutout",
            )
            client.send_request(job)
            if job.goal == "mesh":
                client.send_request(messages.Cancel())
            reply_types.add(type(wait_for_reply(client)))
        sizes.append(process.memory_info().rss)
    assert reply_types == {messages.JobReply, messages.Stopped}
    assert np.median(sizes[150:]) - np.median(sizes[25:75]) < 30e6
    assert not process.children()
    assert wait_until(lambda: len(process.net_connections()) == 1)


def test_mesh_with_out_of_range_face_indices_is_refused(worker):
    mesh = shapes.join_parts(shapes.build_box())
    mesh.faces[0, 0] = 10**6
    with closing(WorkerClient(worker.poll_port(), worker.token)) as client:
        assert "triangles of its own vertices" in request_reply(client, MeshJob(mesh, None)).reason
