"""The socket's protocol: one record a binary WebSocket message.

The client sends a job. The worker answers with any number of `ProgressUpdate`s and then one `JobReply`,
`Failed` or `Stopped`. `Cancel`, or closing the connection, stops the job. `ListModels` gets `Models`,
and so does `DownloadModel`, after its `ProgressUpdate`s.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from actr.core.cameras import Camera
from actr.core.geometry.symmetry import Symmetry
from actr.core.io import sources
from actr.core.io.hashing import hash_values
from actr.core.io.serialization import describe_schema, deserialize_record
from actr.core.jobs import Job, MeshJob
from actr.core.mesh import Mesh
from actr.core.planning.plans import Plan, Uncertainty
from actr.core.planning.visibility import OrbitVisibility

HOST = "127.0.0.1"
TOKEN_VARIABLE = "ACTR_TOKEN"
READY = "Listening on port "
"""Starts the line that a worker prints when it takes connections."""
MAX_BYTES = sources.MAX_BYTES + 30_000_000
HEARTBEAT_SECONDS = 1


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class ProgressUpdate:
    stage: str
    fraction: float


@dataclass(frozen=True)
class Failed:
    reason: str


@dataclass(frozen=True)
class Stopped:
    pass


@dataclass(frozen=True)
class ListModels:
    pass


@dataclass(frozen=True)
class DownloadModel:
    name: str
    token: str = field(default="", repr=False)
    """A huggingface.co access token for a gated model. The worker does not store it."""


@dataclass(frozen=True)
class Models:
    present: tuple[str, ...]


@dataclass(frozen=True)
class Metric:
    name: str
    value: float


@dataclass(frozen=True, eq=False)
class JobReply:
    """The parts of a job's `Result` that Blender shows."""

    provenance: tuple[tuple[str, str], ...] = ()
    warnings: tuple[str, ...] = ()
    plan: Plan | None = None
    visibility: OrbitVisibility | None = None
    uncertainty: Uncertainty | None = None
    cameras: tuple[Camera, ...] = ()
    mesh: Mesh | None = None
    """Without its material, whose maps are in `pngs`."""
    is_draft: bool = False
    metrics: tuple[Metric, ...] = ()
    symmetry: Symmetry | None = None
    pngs: tuple[sources.InputFile, ...] = ()
    """Encoded by the worker, so that Blender does not stall to compress them."""

    def get_png(self, label: str) -> bytes | None:
        return next((png.data for png in self.pngs if png.label == label), None)


Request = Job | MeshJob | Cancel | ListModels | DownloadModel
Reply = ProgressUpdate | JobReply | Failed | Stopped | Models
PROTOCOL = f"actr.{hash_values(describe_schema(Request), describe_schema(Reply))[:8]}"
"""The WebSocket subprotocol. It is a hash of the message schema, so peers with other fields refuse each other."""


def read_request(data: bytes) -> Request:
    request: Request = deserialize_record(data, *Request.__args__)
    return request


def read_reply(data: bytes) -> Reply:
    reply: Reply = deserialize_record(data, *Reply.__args__)
    return reply
