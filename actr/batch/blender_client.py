"""Single requests about mesh files, handled by Blender in a process of its own."""

from __future__ import annotations

from contextlib import closing
from typing import TypeVar

from actr.batch.messages import BLENDER_SERVICE, ReadMeshReply, ReadMeshRequest
from actr.batch.process_pool import ServiceProcess
from actr.core.runtime.extras import require_extra

Reply = TypeVar("Reply")


def send_blender_request(module: str, request: object, reply_type: type[Reply]) -> Reply:
    """Return the reply of `module.handle_request` to `request`, from a Blender process that then ends."""
    require_extra("render")
    with closing(ServiceProcess(module, "Blender")) as blender:
        return blender.send_request(request, reply_type)


def read_mesh(request: ReadMeshRequest) -> ReadMeshReply:
    return send_blender_request(BLENDER_SERVICE[0], request, ReadMeshReply)
