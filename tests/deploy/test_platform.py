"""Behavior that differs between operating systems. `make.py windows` runs this file in a Windows Python."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest
import trimesh

from actr.core.errors import ActrError
from actr.core.io.result_directory import ResultDirectory, read_manifest
from actr.core.io.sources import read_source
from actr.core.jobs import Job, Settings
from actr.core.rpc import messages
from actr.core.rpc.client import WorkerClient
from actr.core.rpc.launcher import LocalWorker
from actr.core.runtime.processes import ChildProcess
from support.commands import EXAMPLE
from support.worker import PLAN_JOB, request_reply, wait_until

NON_ASCII_NAME = "my 急須 результат é"


def run_python(*arguments, status=0):
    """Return (stdout, stderr), as a program that reads UTF-8 sees them."""
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], input="", capture_output=True, encoding="utf-8", check=False
    )
    assert process.returncode == status, process.stderr
    return process.stdout, process.stderr


def publish_mesh(directory, content):
    with ResultDirectory(directory, "source", ["mesh.glb"]).publish_files({}) as write_file:
        write_file("mesh.glb", content)


@pytest.fixture(scope="module")
def worker():
    with LocalWorker(sys.executable) as local_worker:
        wait_until(local_worker.poll_port)
        yield local_worker


@pytest.fixture
def client(worker):
    with closing(WorkerClient(worker.poll_port(), worker.token)) as connected_client:
        yield connected_client


def test_worker_loads_scipy_while_it_watches_stdin(client):
    reply = request_reply(client, Job(read_source(EXAMPLE)[0], Settings(), "cutout"))
    assert reply.get_png("picture").startswith(b"\x89PNG")


def test_worker_cancels_job_and_runs_next(client):
    client.send_request(Job(read_source(EXAMPLE)[0]))
    assert request_reply(client, messages.Cancel()) == messages.Stopped()
    assert len(request_reply(client, PLAN_JOB).cameras) == 21


def test_worker_exits_when_its_stdin_closes(worker):
    assert worker.is_alive
    worker.popen.stdin.close()
    assert worker.popen.wait(30) == 0
    worker.popen.stdin = None


def test_idle_worker_stops_on_interrupt():
    """The signal is raised in another thread, as Windows delivers Ctrl-C."""
    program = f"""
import builtins, signal, sys, threading
from actr.cli import main
def print_and_interrupt(text, **options):
    if text.startswith({messages.READY!r}):
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
builtins.print, sys.argv = print_and_interrupt, ["actr", "serve"]
main()
"""
    with ChildProcess([sys.executable, "-c", program]) as process:
        assert process.popen.wait(60) == 128 + signal.SIGINT, process.read_log()


def test_suppressed_output_never_writes_to_console_object():
    """Like a Windows console's, this stream fails once its descriptor points elsewhere."""
    program = """
import io, os, sys
from actr.cli.console import show_progress
class Console(io.RawIOBase):
    copy = os.dup(1)
    def writable(self): return True
    def write(self, data):
        if os.fstat(1).st_mode != os.fstat(self.copy).st_mode: raise OSError("The handle is invalid")
        return os.write(1, data)
sys.stdout = io.TextIOWrapper(io.BufferedWriter(Console()))
with show_progress(True):
    print("from Python")
    os.write(1, b"from C")
print("result")
"""
    assert run_python("-c", program)[0] == "result\n"


def test_child_process_log_keeps_non_ascii_text():
    with ChildProcess([sys.executable, "-c", f"raise SystemExit({NON_ASCII_NAME!a})"]) as process:
        process.popen.wait()
        assert process.get_error_summary() == NON_ASCII_NAME


def test_plan_takes_and_prints_non_ascii_paths(tmp_path):
    trimesh.creation.box().export(mesh_path := tmp_path / f"{NON_ASCII_NAME}.stl")
    stdout, _ = run_python("-m", "actr", "plan", mesh_path, "-o", output_directory := tmp_path / NON_ASCII_NAME)
    assert str(output_directory) in stdout
    assert len(json.loads((output_directory / "transforms.json").read_bytes())["frames"]) == 21


def test_result_directory_may_exceed_260_characters(tmp_path):
    directory = tmp_path.joinpath(*["x" * 60] * 5)
    try:
        directory.mkdir(parents=True)
        directory.resolve()
    except OSError as error:
        pytest.skip(f"Python cannot use long paths on this system: {error.strerror}")
    publish_mesh(directory, b"mesh")
    assert (directory / "mesh.glb").read_bytes() == b"mesh"


def test_result_is_consistent_after_writing_over_open_file(tmp_path):
    """Windows refuses to replace an open file. The error must name it, and the next run must succeed."""
    publish_mesh(tmp_path, b"first")
    with (tmp_path / "mesh.glb").open("rb"):
        if os.name == "nt":
            with pytest.raises((OSError, ActrError), match=r"mesh\.glb"):
                publish_mesh(tmp_path, b"second")
        else:
            publish_mesh(tmp_path, b"second")
    publish_mesh(tmp_path, b"third")
    assert (tmp_path / "mesh.glb").read_bytes() == b"third"
    assert {path.name for path in tmp_path.iterdir()} == {"result.json", *read_manifest(tmp_path)["files"]}
