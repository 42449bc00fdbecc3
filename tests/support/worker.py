"""Driving a worker's non-blocking client from tests."""

import time

import numpy as np
import trimesh

from actr.core.jobs import MeshJob
from actr.core.mesh import Mesh
from actr.core.rpc import messages

_BOX = trimesh.creation.box()
PLAN_JOB = MeshJob(Mesh(np.array(_BOX.vertices), np.array(_BOX.faces)), None)
"""Needs no torch."""


def wait_until(condition, timeout_seconds=120):
    """Return the first truthy value of `condition()`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def wait_for_reply(client, on_update=lambda update: None):
    while True:
        for reply in wait_until(client.poll_replies):
            if not isinstance(reply, messages.ProgressUpdate):
                return reply
            on_update(reply)


def request_reply(client, request, on_update=lambda update: None):
    client.send_request(request)
    return wait_for_reply(client, on_update)
