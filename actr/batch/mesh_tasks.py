"""`actr render` and `actr coverage` over many meshes."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from actr.batch import cluster
from actr.batch.asset_bundle import AssetBundle
from actr.batch.messages import BLENDER_SERVICE, CoverageTask, RenderTask, TaskResult
from actr.core.errors import ActrError
from actr.core.io.result_directory import ResultDirectory, read_manifest
from actr.core.io.sources import hash_mesh_file


@dataclass(frozen=True)
class _WorkerOutput:
    result: TaskResult
    provenance: dict[str, str]
    files: dict[str, bytes]
    """The result directory's contents, from a remote worker. Empty if the worker wrote them itself."""


def _run_task(task: RenderTask | CoverageTask, bundle: AssetBundle, timeout: float) -> _WorkerOutput:
    blender = cluster.get_service_process(*BLENDER_SERVICE)
    if bundle.files is None:
        return _WorkerOutput(blender.send_request(task, TaskResult, timeout), {}, {})
    with bundle.extract_files() as path, tempfile.TemporaryDirectory(prefix="actr-") as directory:
        remote_task = replace(task, path=path, output_directory=task.output_directory and directory, camera_file=None)
        try:
            result = blender.send_request(remote_task, TaskResult, timeout)
        except ActrError as error:
            raise ActrError(str(error).replace(path, task.path)) from None
        manifest = read_manifest(Path(directory)) if task.output_directory else {"made_by": {}, "files": {}}
        files = {name: Path(directory, name).read_bytes() for name in manifest["files"]}
        return _WorkerOutput(result, manifest["made_by"], files)


def _publish_output(task: RenderTask | CoverageTask, output: _WorkerOutput) -> TaskResult | Exception:
    if not output.files or not task.output_directory:
        return output.result
    input_paths = [Path(path) for path in (task.path, task.camera_file) if path]
    try:
        directory = ResultDirectory(
            Path(task.output_directory), hash_mesh_file(input_paths[0]), output.result.output_names, input_paths
        )
        with directory.publish_files(output.provenance) as write_file:
            for name, content in output.files.items():
                write_file(name, content)
    except (OSError, ActrError) as error:
        return error
    return replace(output.result, warnings=output.result.warnings + directory.warnings)


def _discard_pending_files(task: RenderTask | CoverageTask) -> None:
    """Remove what a killed worker had staged, which opening the directory does."""
    if task.output_directory:
        with suppress(OSError, ActrError):
            ResultDirectory(Path(task.output_directory), "", ())


def run_mesh_tasks(
    tasks: Sequence[RenderTask | CoverageTask],
    scheduler: str | None,
    worker_count: int | None,
    timeout: float | None = None,
) -> Generator[TaskResult | Exception, None, None]:
    """Yield each task's result or error, in the order of `tasks`. A task fails after `timeout` seconds."""
    outcomes: dict[int, TaskResult | Exception] = {}
    unfinished_indices, next_index = set(), 0
    try:
        with cluster.connect_cluster(scheduler, worker_count, len(tasks)) as workers:

            def prepare_task(index: int) -> Callable[[], _WorkerOutput]:
                unfinished_indices.add(index)
                bundle = AssetBundle.from_file(Path(tasks[index].path), workers.is_remote)
                return partial(_run_task, tasks[index], bundle, timeout or cluster.DEFAULT_TIMEOUT)

            for index, output in workers.map_unordered(prepare_task, range(len(tasks))):
                if isinstance(output, Exception):
                    outcomes[index] = output
                else:
                    outcomes[index] = _publish_output(tasks[index], output)
                    unfinished_indices.remove(index)
                while next_index in outcomes:
                    yield outcomes.pop(next_index)
                    next_index += 1
    finally:
        for index in unfinished_indices:
            _discard_pending_files(tasks[index])
