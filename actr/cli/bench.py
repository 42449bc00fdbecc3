"""`actr bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from actr.cli import options
from actr.cli.console import EXIT_FAILURE, print_warnings, show_progress
from actr.core.runtime.extras import require_extra


def _create_list_option(flag: str, text: str) -> Any:
    return Option(flag, help=f"{text} Repeatable.")


def bench(
    directory: Annotated[
        Path,
        Argument(
            metavar="DIRECTORY", help="Meshes in any subdirectories, or Google Scanned Objects as it is downloaded."
        ),
    ],
    out: options.Out,
    experiments: Annotated[
        list[str] | None, _create_list_option("--experiment", "coverage (default), meshes, robustness or trellis.")
    ] = None,
    sources: Annotated[
        list[str] | None,
        _create_list_option("--from", "What to plan from: mesh, or picture for its image. Default: both."),
    ] = None,
    orbits: Annotated[
        list[str] | None, _create_list_option("--orbit", "static, random, greedy, adaptive or paper-ENCODER.")
    ] = None,
    generators: Annotated[
        list[str] | None, _create_list_option("--generator", "render, draft or sv3d. Default: all.")
    ] = None,
    reconstructors: Annotated[list[str] | None, _create_list_option("--reconstructor", "Default: all.")] = None,
    elevations: Annotated[
        list[float] | None, _create_list_option("--elevation", "Start elevations to draw from. Default: 0, 15 and 30.")
    ] = None,
    seed: Annotated[int, Option(help="For each object's start, random orbit and generator.")] = 0,
    every: Annotated[int, Option(min=1, help="Take every Nth object.")] = 1,
    exclude: options.Exclude = None,
    up: options.Up = None,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
) -> None:
    """Run the paper's experiments on a directory of meshes, and write tables and a report."""
    require_extra("render")
    from actr.bench import report, statistics
    from actr.bench.config import BenchConfig
    from actr.bench.runner import run_bench
    from actr.core.io.selection import Selection

    list_options = {
        "experiments": experiments,
        "sources": sources,
        "orbits": orbits,
        "generators": generators,
        "reconstructors": reconstructors,
        "elevations": elevations,
    }
    overrides: dict[str, Any] = {name: tuple(dict.fromkeys(values)) for name, values in list_options.items() if values}
    config, selection = BenchConfig(**overrides, seed=seed), Selection((), tuple(exclude or ()), up)
    with show_progress() as progress:
        records = run_bench(directory, out, config, selection, every, scheduler, workers, progress, timeout)
    for method in statistics.group_methods(records):
        means = [
            (key, method.estimate_mean(key), format_spec)
            for key, _, format_spec in report.COLUMNS[method.trial.experiment]
        ]
        summary = "; ".join(f"{key} {mean:{format_spec}}" for key, mean, format_spec in means if mean)
        print(f"{method.trial.experiment}: {method.trial.title}: {summary or next(iter(method.failure_counts))[0]}")
    print(f"Wrote {out / 'report.html'}")
    failures = dict.fromkeys(
        f"{record['object']}: {record['reason']}" for record in records if record["status"] == "failed"
    )
    print_warnings(failures)
    if failures:
        raise Exit(EXIT_FAILURE)
