"""The add-on's worker: set up by a button, started at the first job, and kept until Blender or the add-on ends."""

import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy

from actr.core.errors import ActrError

from . import modal_operator
from .modal_operator import ModalOperator, Steps
from .preferences import get_preferences, get_worker_python

if TYPE_CHECKING:
    from actr.core.jobs import Job, MeshJob
    from actr.core.rpc.client import WorkerClient
    from actr.core.rpc.launcher import LocalWorker
    from actr.core.rpc.messages import JobReply, Request

CANCEL_TIMEOUT_SECONDS = 0.7
"""A worker that has not acknowledged a cancel by then is inside a long library call, and is killed."""
EXTENSION_DIRECTORY = Path(__file__).parent

_running: "dict[tuple[str, bool], LocalWorker]" = {}
"""At most one, by its Python and whether it may go online."""
_cancelled: "dict[WorkerClient, float]" = {}
"""The connection of a job that is being stopped, and its deadline."""
available_models: set[str] = set()
"""The models that the worker had when it was last asked."""


def _stop_worker() -> None:
    while _running:
        _running.popitem()[1].kill_process()


def stop_client() -> None:
    modal_operator.close_steps()
    _stop_worker()
    if bpy.app.timers.is_registered(_poll_cancelled_requests):
        bpy.app.timers.unregister(_poll_cancelled_requests)
    while _cancelled:
        _cancelled.popitem()[0].close()


def _poll_cancelled_requests() -> float | None:
    """A timer: return the seconds until the next poll, or None once every cancelled request has ended."""
    from actr.core.rpc.messages import ProgressUpdate

    for client, deadline in list(_cancelled.items()):
        with suppress(ActrError):
            if all(isinstance(reply, ProgressUpdate) for reply in client.poll_replies()):
                if time.monotonic() < deadline:
                    return modal_operator.TICK_SECONDS
                _stop_worker()
        client.close()
        del _cancelled[client]
    return None


def _connect_worker() -> Generator[tuple[str, float], None, tuple[int, str]]:
    """Return the port and the token of a listening worker, after updating and starting a local one if need be."""
    from actr.core.rpc.launcher import LocalWorker
    from actr.core.runtime import environment

    if environment.needs_restart():
        raise ActrError("ACT-R has been updated. Restart Blender to use the new version.")
    while _poll_cancelled_requests():
        yield "Stopping the last job", 0.0
    preferences = get_preferences(bpy.context)
    if preferences.port:
        return preferences.port, preferences.token.strip()
    if not preferences.python and environment.is_worker_outdated(EXTENSION_DIRECTORY):
        _stop_worker()
        yield from environment.install_worker(EXTENSION_DIRECTORY, preferences.torch_build, bpy.app.online_access)
    key = get_worker_python(bpy.context), bpy.app.online_access
    if not key[0]:
        raise ActrError(
            environment.describe_unsupported_platform()
            or "There is no worker yet. Press Set Up, or name a Worker Python in the add-on's preferences."
        )
    if key not in _running or not _running[key].is_alive:
        _stop_worker()
        _running[key] = LocalWorker(*key)
    worker = _running[key]
    while (port := worker.poll_port()) is None:
        yield "Starting the worker", 0.0
    return port, worker.token


def _exchange_messages(client: "WorkerClient", request: "Request") -> Generator[tuple[str, float], None, Any]:
    from actr.core.rpc import messages

    client.send_request(request)
    reply: messages.Reply = messages.ProgressUpdate("Sending", 0.0)
    while isinstance(reply, messages.ProgressUpdate):
        yield reply.stage, reply.fraction
        *_, reply = reply, *client.poll_replies()
    if isinstance(reply, messages.Models):
        available_models.clear()
        available_models.update(reply.present)
    return reply


def send_request(
    request: "Request | None", cancel_timeout_seconds: float = CANCEL_TIMEOUT_SECONDS
) -> Generator[tuple[str, float], None, "JobReply"]:
    """Yield (stage, fraction) until the worker has answered `request`, and refresh `available_models`.

    Closing the generator cancels the request. A local worker that has not stopped after the timeout is killed.
    """
    from actr.core.rpc import messages
    from actr.core.rpc.client import WorkerClient

    client = None
    try:
        client = WorkerClient(*(yield from _connect_worker()))
        reply = yield from _exchange_messages(client, messages.ListModels())
        if request and isinstance(reply, messages.Models):
            reply = yield from _exchange_messages(client, request)
    except ActrError:
        # A worker that is lost or silent would fail the next job too.
        _stop_worker()
        raise
    except GeneratorExit:
        if client:
            client.send_request(messages.Cancel())
            _cancelled[client], client = time.monotonic() + cancel_timeout_seconds, None
            bpy.app.timers.register(_poll_cancelled_requests, persistent=True)
        raise
    finally:
        if client:
            client.close()
    if isinstance(reply, messages.Failed | messages.Stopped):
        raise ActrError(reply.reason if isinstance(reply, messages.Failed) else "The worker stopped the job.")
    return reply if isinstance(reply, messages.JobReply) else messages.JobReply()


def run_job(job: "Job | MeshJob | None") -> Generator[tuple[str, float], None, "JobReply"]:
    """Run `job` on the device of the preferences. With None, only `available_models` is refreshed."""
    if job:
        job = replace(job, settings=replace(job.settings, device=get_preferences(bpy.context).device))
    return (yield from send_request(job))


class SetUp(ModalOperator, bpy.types.Operator):
    """Download PyTorch and the worker into a private directory. Blender's own Python is not changed"""

    bl_idname, bl_label, bl_options = "actr.set_up", "Set Up", {"INTERNAL"}

    def iter_steps(self) -> Steps:
        from actr.core.runtime.environment import install_worker

        if not bpy.app.online_access:
            raise ActrError("Set Up needs to download. Turn on Allow Online Access.")
        _stop_worker()
        yield from install_worker(EXTENSION_DIRECTORY, get_preferences(bpy.context).torch_build)
        self.report({"INFO"}, "The worker is set up")


class CheckWorker(ModalOperator, bpy.types.Operator):
    """Connect to the worker, and ask which models it has"""

    bl_idname, bl_label, bl_options = "actr.check_worker", "Check Worker", {"INTERNAL"}

    def iter_steps(self) -> Steps:
        yield from run_job(None)
        self.report({"INFO"}, f"The worker answers. Its models: {', '.join(sorted(available_models)) or 'none yet'}")


class Cancel(bpy.types.Operator):
    """Stop the running job"""

    bl_idname, bl_label = "actr.cancel", "Cancel"

    def execute(self, context: Any) -> Any:
        modal_operator.status.cancelling = True
        return {"FINISHED"}


CLASSES = [SetUp, CheckWorker, Cancel]
