"""A mesh file with the materials, buffers and textures that it refers to, packed for a machine that lacks them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from actr.batch import cluster
from actr.batch.messages import BLENDER_SERVICE, ListFilesRequest
from actr.core.io.gltf import GLTF_SUFFIXES, GltfFile
from actr.core.io.hashing import hash_file, hash_values
from actr.core.io.sources import check_mesh_file

_SELF_CONTAINED_SUFFIXES = (".ply", ".stl", ".usdz")


def list_asset_files(mesh_path: Path) -> list[Path]:
    """Return the absolute paths of the mesh file and then of the existing files that it refers to.

    A glTF lists them in its JSON. For other formats, Blender lists what its importer loaded.
    """
    mesh_path, suffix = Path(os.path.abspath(check_mesh_file(mesh_path))), mesh_path.suffix.lower()
    if suffix in _SELF_CONTAINED_SUFFIXES:
        return [mesh_path]
    if suffix in GLTF_SUFFIXES:
        paths = GltfFile.from_file(mesh_path).list_external_files()
    else:
        blender = cluster.get_service_process(*BLENDER_SERVICE)
        paths = blender.send_request(ListFilesRequest(str(mesh_path)), list, cluster.DEFAULT_TIMEOUT)
    return [mesh_path, *sorted({Path(os.path.abspath(path)) for path in paths if path.is_file()} - {mesh_path})]


def hash_asset(mesh_path: Path) -> str:
    return hash_values(*map(hash_file, list_asset_files(mesh_path)))


@dataclass(frozen=True)
class AssetBundle:
    path: str
    """As the user gave it."""
    files: dict[str, bytes] | None
    """Contents by relative path, the mesh first. None if the worker shares this machine's disk."""

    @classmethod
    def from_file(cls, mesh_path: Path, is_remote: bool) -> AssetBundle:
        if not is_remote:
            return cls(str(mesh_path), None)
        paths = list_asset_files(mesh_path)
        root = os.path.commonpath([path.parent for path in paths])
        return cls(str(mesh_path), {path.relative_to(root).as_posix(): path.read_bytes() for path in paths})

    @contextmanager
    def extract_files(self) -> Iterator[str]:
        """Yield the mesh file's path on this machine."""
        if self.files is None:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="actr-") as directory:
            for name, content in self.files.items():
                Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, name).write_bytes(content)
            yield str(Path(directory, next(iter(self.files))))
