"""Finding the objects, running what is not yet stored, and writing the tables and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from actr.batch import cluster
from actr.batch.asset_bundle import AssetBundle, hash_asset
from actr.bench import report, statistics
from actr.bench.config import BenchConfig, ObjectResults, ObjectTask, Trial, TrialResult, Versions, VersionsRequest
from actr.core.errors import ActrError, format_error
from actr.core.io.atomic import write_atomically
from actr.core.io.hashing import hash_values
from actr.core.io.result_directory import MANIFEST_NAME, ResultDirectory
from actr.core.io.selection import Selection
from actr.core.io.serialization import deserialize_record, serialize_record
from actr.core.io.sources import MESH_SUFFIXES
from actr.core.progress import Progress, discard_progress

OUTPUT_NAMES = ("records.csv", "records.json", "report.html")
EXPERIMENT_SERVICE = "actr.bench.experiments", "The experiment"


def find_objects(directory: Path) -> list[Path]:
    """Return the mesh files under `directory`, except those in ACT-R result directories."""
    if not directory.is_dir():
        raise ActrError(f"{directory} is not a directory.")
    result_directories = [
        manifest.parent for manifest in directory.rglob(MANIFEST_NAME) if manifest.parent != directory
    ]
    paths = sorted(
        path
        for path in directory.rglob("[!.]*")
        if path.suffix.lower() in MESH_SUFFIXES
        and path.is_file()
        and not any(map(path.is_relative_to, result_directories))
    )
    if not paths:
        raise ActrError(f"{directory} holds no meshes ({', '.join(MESH_SUFFIXES)}).")
    return paths


def _run_task(task: ObjectTask, bundle: AssetBundle, timeout: float) -> ObjectResults:
    with bundle.extract_files() as path:
        try:
            return cluster.get_service_process(*EXPERIMENT_SERVICE).send_request(
                replace(task, path=path), ObjectResults, timeout
            )
        except ActrError as error:
            raise ActrError(str(error).replace(path, Path(path).name)) from None


def _request_versions() -> Versions:
    return cluster.get_service_process(*EXPERIMENT_SERVICE).send_request(VersionsRequest(), Versions)


@dataclass(frozen=True)
class _BenchObject:
    name: str
    task: ObjectTask
    cache_path: Path

    def load_results(self) -> ObjectResults:
        try:
            return deserialize_record(self.cache_path.read_bytes(), ObjectResults)
        except (FileNotFoundError, ActrError):
            return ObjectResults(())

    def list_missing_trials(self) -> tuple[Trial, ...]:
        done = {result.trial for result in self.load_results().trial_results if result.status == "ok"}
        return tuple(trial for trial in self.task.trials if trial not in done)

    def store_results(self, outcome: ObjectResults | Exception) -> None:
        previous = self.load_results()
        if isinstance(outcome, Exception):
            outcome = replace(
                previous,
                trial_results=tuple(
                    TrialResult(trial, "failed", format_error(outcome)) for trial in self.list_missing_trials()
                ),
            )
        by_trial = {result.trial: result for result in (*previous.trial_results, *outcome.trial_results)}
        write_atomically(self.cache_path, serialize_record(replace(outcome, trial_results=tuple(by_trial.values()))))


def _create_object(
    path: Path, directory: Path, output_directory: Path, config: BenchConfig, selection: Selection, versions: object
) -> _BenchObject:
    name = path.relative_to(directory).as_posix()
    name_hash = int(hash_values(name, config.seed), 16)
    trials = tuple(trial for experiment in config.experiments for trial in config.list_trials(experiment))
    settings = config.elevations[name_hash % len(config.elevations)], name_hash % 2**31, config.resolution
    try:
        content_hash = hash_asset(path)
    except (OSError, ActrError):
        content_hash = ""  # The task will fail and report the cause.
    key = hash_values(name, content_hash, selection, settings, versions)
    return _BenchObject(
        name, ObjectTask(str(path), selection, trials, *settings), output_directory / "stages" / f"object-{key}.npz"
    )


def run_bench(
    directory: Path,
    output_directory: Path,
    config: BenchConfig | None = None,
    selection: Selection | None = None,
    stride: int = 1,
    scheduler: str | None = None,
    worker_count: int | None = None,
    progress: Progress = discard_progress,
    timeout: float | None = None,
) -> list[statistics.Record]:
    """Return and write one record for each method and every `stride`-th mesh under `directory`.

    Trials that an earlier run stored in `output_directory` are not repeated. An object fails after `timeout`
    seconds, by default `cluster.DEFAULT_TIMEOUT` for each of its trials that makes a mesh, and at least that once.
    """
    config, paths, result_directory = (
        config or BenchConfig(),
        find_objects(directory)[::stride],
        ResultDirectory(output_directory, "bench", OUTPUT_NAMES),
    )
    progress("Starting the workers", 0)
    with cluster.connect_cluster(scheduler, worker_count, len(paths)) as dask:
        versions = sorted({repr(reply): reply for reply in dask.run_on_all_workers(_request_versions)}.items())
        objects = [
            _create_object(path, directory, output_directory, config, selection or Selection(), versions)
            for path in paths
        ]
        pending = [bench_object for bench_object in objects if bench_object.list_missing_trials()]

        def prepare_task(bench_object: _BenchObject) -> Callable[[], ObjectResults]:
            bundle = AssetBundle.from_file(Path(bench_object.task.path), dask.is_remote)
            trials = bench_object.list_missing_trials()
            default_timeout = cluster.DEFAULT_TIMEOUT * max(sum(bool(trial.generator) for trial in trials), 1)
            return partial(_run_task, replace(bench_object.task, trials=trials), bundle, timeout or default_timeout)

        for done, (bench_object, outcome) in enumerate(
            dask.map_unordered(prepare_task, pending), len(objects) - len(pending) + 1
        ):
            bench_object.store_results(outcome)
            progress(f"Measuring: {done} of {len(objects)} objects", done / len(objects))

    def iter_results() -> Iterator[tuple[str, ObjectTask, ObjectResults]]:
        for bench_object in objects:
            results = bench_object.load_results()
            by_trial = {result.trial: result for result in results.trial_results}
            yield (
                bench_object.name,
                bench_object.task,
                replace(results, trial_results=tuple(by_trial[trial] for trial in bench_object.task.trials)),
            )

    software = " or ".join(sorted({reply.libraries for _, reply in versions}))
    records = [record for item in iter_results() for record in statistics.iter_records(*item, software)]
    with result_directory.publish_files({"bench": software}) as write_file:
        write_file("records.csv", statistics.encode_csv(records))
        write_file("records.json", statistics.encode_json(records))
        write_file("report.html", report.render_report(records, iter_results(), config, software))
    return records
