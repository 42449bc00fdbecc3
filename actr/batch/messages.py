"""Requests about a mesh file for a Blender subprocess, and their replies. They never go over the worker's socket."""

from __future__ import annotations

from dataclasses import dataclass, field

from actr.core.arrays import Pixels
from actr.core.cameras import Camera
from actr.core.coverage import Coverage, UvLayouts
from actr.core.defaults import COVERAGE_RESOLUTION
from actr.core.io.selection import Selection
from actr.core.mesh import Mesh

BLENDER_SERVICE = "actr.batch.blender_service", "Blender"
"""The module that handles them, and the process's title in error messages."""


@dataclass(frozen=True)
class ListFilesRequest:
    """The reply lists the paths of the files that the mesh file refers to."""

    path: str


@dataclass(frozen=True)
class ReadMeshRequest:
    path: str
    selection: Selection = field(default_factory=Selection)
    elevation: float | None = None
    with_image: bool = False
    with_uv: bool = False


@dataclass(frozen=True, eq=False)
class ReadMeshReply:
    mesh: Mesh
    layouts: UvLayouts | None
    image: Pixels | None
    """RGBA from the first camera."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class MeshTask:
    path: str
    selection: Selection
    output_directory: str | None
    cameras: tuple[Camera, ...]
    """If empty, the mesh's adaptive orbit."""
    camera_file: str | None = None
    """The file that `cameras` were read from, which must not be overwritten."""


@dataclass(frozen=True)
class RenderTask(MeshTask):
    flat: bool = False
    passes: tuple[str, ...] = ()
    samples: float | None = None
    size: int | None = None
    device: str = "auto"


@dataclass(frozen=True)
class CoverageTask(MeshTask):
    resolution: int = COVERAGE_RESOLUTION


@dataclass(frozen=True)
class TaskResult:
    warnings: tuple[str, ...]
    output_names: tuple[str, ...]
    """The top-level names that such a result replaces."""
    coverage: Coverage | None = None
