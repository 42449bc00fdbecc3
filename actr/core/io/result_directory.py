"""Result directories: the files of one input, published together under a manifest and a lock."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from actr import __version__
from actr.core.errors import ActrError
from actr.core.io import transforms
from actr.core.io.atomic import write_atomically
from actr.core.io.hashing import hash_values

FORMAT_VERSION = 1
MANIFEST_NAME = "result.json"
MISMATCH_NAME = "mismatch.png"
PLAN_PREVIEW_NAMES = ("input.png", "blocks.glb", "preview.png")
"""Outputs that describe the cameras and are quick to make again."""
PLAN_OUTPUT_NAMES = (transforms.FILE_NAME, *PLAN_PREVIEW_NAMES)
MESH_OUTPUT_NAMES = (*PLAN_OUTPUT_NAMES, "mesh.glb", "seen.png", "origin.png", "views", "export")
POSED_OUTPUT_NAMES = ("mesh.glb", "views")
"""Outputs that are meaningless beside other cameras."""
LOCK_TIMEOUT_SECONDS = 3
_SYSTEM_FILE_NAMES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r")
_STAGE_FILE_PATTERN = r"(cutout|prediction|refined|differences|plan|views|posed|surface|mesh)-[0-9a-f]{20}\.npz"

FileWriter = Callable[[str, bytes], None]
"""Takes a path relative to the result directory, and the file's content."""


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return the validated `result.json` of `directory`."""
    path = directory / MANIFEST_NAME
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise ActrError(f"{directory} has format {manifest['format']}, from a newer ACT-R. Upgrade to open it.")
        for name in manifest["files"].keys():  # noqa: SIM118 - anything but a mapping must fail
            if not name or not (directory / name).resolve().is_relative_to(directory.resolve()):
                raise ValueError(name)
        made_by, outputs = dict(manifest["made_by"]), dict(manifest.get("stage_outputs", {}))
        outputs = {stage: sorted(outputs.get(stage, _get_output_names(manifest["files"]))) for stage in made_by}
        return manifest | {"source": manifest["source"], "made_by": made_by, "stage_outputs": outputs}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ActrError(f"{path} is damaged or was not written by ACT-R. Choose another directory.") from error


def _get_output_name(file_name: str) -> str:
    return file_name.partition("/")[0]


def _get_output_names(file_names: Iterable[str]) -> set[str]:
    return set(map(_get_output_name, file_names))


def _has_same_poses(first: Path, second: Path) -> bool:
    poses = [[camera.pose for camera in transforms.read_cameras(path)] for path in (first, second)]
    return len(poses[0]) == len(poses[1]) and np.allclose(poses[0], poses[1])


class ResultDirectory:
    """A directory that one input's results are written to, whole or not at all.

    Files that ACT-R did not write, files changed since, and the command's inputs are never replaced.
    """

    def __init__(
        self, path: Path, source_key: str, output_names: Iterable[str], input_paths: Iterable[Path] = ()
    ) -> None:
        """`source_key` is a hash of the input. `output_names` are the top-level files and directories to replace."""
        self.path, self._source_key, self._input_paths = path, source_key, list(input_paths)
        self._output_names, self._pending_path = {*output_names, MISMATCH_NAME}, path / ".actr-pending"
        self.warnings: tuple[str, ...] = ()
        """What the last publication removed or replaced, for the user."""
        if path.exists() and not path.is_dir():
            raise ActrError(f"{path} is a file; the output must be a directory.")
        if self._pending_path.exists():
            with self._lock_directory():
                self._commit_pending()
        self._initial_manifest = self._load_manifest()
        self._check_outputs(self._initial_manifest)

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock_path = self.path / ".actr-lock"
        try:
            lock = FileLock(lock_path).acquire(LOCK_TIMEOUT_SECONDS)
        except Timeout as error:
            raise ActrError(f"Another command is writing to {self.path}. Wait, or choose another directory.") from error
        try:
            with lock:
                try:
                    yield
                finally:
                    # A waiting process notices and opens a new file. On Windows, the release deletes it instead.
                    with suppress(OSError):
                        lock_path.unlink()
        finally:
            if is_new:
                with suppress(OSError):
                    self.path.rmdir()  # Succeeds only if nothing was published.

    def _load_manifest(self) -> dict[str, Any]:
        if (self.path / MANIFEST_NAME).exists():
            return read_manifest(self.path)
        return {"source": self._source_key, "made_by": {}, "stage_outputs": {}, "files": {}}

    def _list_retained_files(self, manifest: Mapping[str, Any]) -> dict[str, str]:
        return {
            name: key
            for name, key in manifest["files"].items()
            if _get_output_name(name) not in self._output_names and (self.path / name).exists()
        }

    def _check_replaceable(self, manifest: Mapping[str, Any], output_names: Iterable[str]) -> None:
        input_paths = {path.resolve() for path in self._input_paths}
        for name in sorted(output_names):
            for file in filter(Path.is_file, [self.path / name, *(self.path / name).rglob("[!.]*")]):
                if file.resolve() in input_paths:
                    raise ActrError(f"{file} is an input and would be overwritten. Choose another output directory.")
                key = manifest["files"].get(file.relative_to(self.path).as_posix())
                if file.name.lower() not in _SYSTEM_FILE_NAMES and key != hash_values(file.read_bytes()):
                    raise ActrError(
                        f"{file} is not as ACT-R wrote it and would be lost. Move it, or choose another directory."
                    )

    def _check_outputs(self, manifest: Mapping[str, Any]) -> None:
        self._check_replaceable(manifest, self._output_names)
        if manifest["source"] != self._source_key and (retained := self._list_retained_files(manifest)):
            raise ActrError(f"{self.path} holds {min(retained)} from another input. Choose another output directory.")

    def _commit_pending(self) -> None:
        """Finish a publication that got as far as its manifest, and discard one that did not. Needs the lock."""
        if (self._pending_path / MANIFEST_NAME).exists():
            files = read_manifest(self._pending_path)["files"]
            # Directories of the first release hold a stage cache, with the user's whole photo in it.
            cached = [path for path in self.path.glob("stages/*") if re.fullmatch(_STAGE_FILE_PATTERN, path.name)]
            for path in [*cached, *(self.path / name for name in self._load_manifest()["files"].keys() - files.keys())]:
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()
            for name in [*files, MANIFEST_NAME]:
                if (self._pending_path / name).exists():
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    os.replace(self._pending_path / name, self.path / name)
        shutil.rmtree(self._pending_path, ignore_errors=True)

    def _reconcile_cameras(self, previous: Mapping[str, Any], files: dict[str, str]) -> dict[str, str]:
        """Return the earlier files that stay beside the pending `files`, so that all describe one set of cameras."""
        retained, name = self._list_retained_files(previous), transforms.FILE_NAME
        retained_names = _get_output_names(retained)
        posed, previews = (sorted(retained_names & {*names}) for names in (POSED_OUTPUT_NAMES, PLAN_PREVIEW_NAMES))
        if name not in files or not (posed or previews) or not (self.path / name).exists():
            return retained
        if _has_same_poses(self.path / name, self._pending_path / name):
            if posed:  # The earlier file also names the views.
                (self._pending_path / name).unlink()
                files[name] = previous["files"][name]
            return retained
        if posed:
            raise ActrError(f"{self.path} holds {posed[0]} for other cameras. Choose another output directory.")
        self._check_replaceable(previous, previews)
        return {name: key for name, key in retained.items() if name not in previews}

    def _write_manifest(self, manifest: Mapping[str, Any]) -> None:
        document = {**manifest, "format": FORMAT_VERSION, "actr": __version__}
        write_atomically(self._pending_path / MANIFEST_NAME, json.dumps(document, indent=1).encode())

    @contextmanager
    def _open_transaction(self) -> Iterator[dict[str, Any]]:
        with self._lock_directory():
            self._commit_pending()
            try:
                yield self._load_manifest()
            finally:
                self._commit_pending()

    @contextmanager
    def publish_files(self, made_by: Mapping[str, str], fit: Mapping[str, float] | None = None) -> Iterator[FileWriter]:
        """Yield a function that stages a file. All files appear at the end, or none on an error.

        `made_by` names the model or method of each stage, and `fit` says how well the mesh matches its views.
        """
        files: dict[str, str] = {}

        def write_file(name: str, content: bytes) -> None:
            assert _get_output_name(name) in self._output_names, name
            write_atomically(self._pending_path / name, content)
            files[name] = hash_values(content)

        with self._open_transaction() as previous:
            if previous["source"] not in (self._source_key, self._initial_manifest["source"]):
                raise ActrError(f"Another command wrote its result to {self.path} meanwhile. Choose another directory.")
            yield write_file
            self._check_outputs(previous)
            retained = self._reconcile_cameras(previous, files)
            retained_names, new_names = _get_output_names(retained), _get_output_names(files)
            kept_stages = {
                stage: sorted(kept)
                for stage, names in previous["stage_outputs"].items()
                if (kept := retained_names.intersection(names))
            }
            fit = fit or (previous.get("fit") if "mesh.glb" in retained else None)
            self._write_manifest(
                {
                    "source": self._source_key,
                    "made_by": {stage: previous["made_by"][stage] for stage in kept_stages} | dict(made_by),
                    "stage_outputs": kept_stages | dict.fromkeys(made_by, sorted(new_names)),
                    **({"fit": dict(fit)} if fit else {}),
                    "files": retained | files,
                }
            )
            self.warnings = tuple(self._describe_removals(previous, {*retained, *files}))

    def _describe_removals(self, previous: Mapping[str, Any], file_names: set[str]) -> Iterator[str]:
        existing = [name for name in previous["files"] if name != MISMATCH_NAME and (self.path / name).exists()]
        if existing and previous["source"] != self._source_key:
            yield f"The result of another input in {self.path} was replaced."
        # Fewer numbered views than last time are not news.
        missing = [name for name in existing if name not in file_names]
        output_names = _get_output_names(file_names)
        removed = sorted({name for name in missing if name.startswith("export/")})
        removed += sorted(_get_output_names(missing) - output_names - {"export"})
        if removed:
            yield f"Removed from {self.path}, as they belonged to the earlier run: {', '.join(removed)}."

    def publish_mismatch(self, overlay_png: bytes) -> Path:
        """Add the overlay of a failed reconstruction, leave any earlier result as it is, and return its path."""
        with self._open_transaction() as previous:
            self._check_replaceable(previous, [MISMATCH_NAME])
            write_atomically(self._pending_path / MISMATCH_NAME, overlay_png)
            self._write_manifest(previous | {"files": previous["files"] | {MISMATCH_NAME: hash_values(overlay_png)}})
        return self.path / MISMATCH_NAME
