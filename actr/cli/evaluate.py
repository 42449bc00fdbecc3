"""`actr render`, `coverage` and `compare`."""

import json
from collections import Counter
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from actr.cli import options
from actr.cli.console import EXIT_FAILURE, EXIT_UNDER_THRESHOLD, print_error, print_warnings, show_progress
from actr.core import defaults
from actr.core.errors import format_error
from actr.core.runtime.extras import require_extra

if TYPE_CHECKING:
    from actr.batch.messages import CoverageTask, RenderTask, TaskResult
    from actr.core.cameras import Camera

Meshes = Annotated[list[Path], Argument(metavar="MESH...", help="glTF, OBJ, FBX, USD, PLY, STL or .blend files.")]


def _get_output_directories(mesh_paths: list[Path], root: Path) -> list[Path]:
    """One mesh gets `root` itself; several get a subdirectory each, numbered where names clash."""
    if len(mesh_paths) == 1:
        return [root]
    name_counts = Counter(path.name.lower() for path in mesh_paths)
    return [
        root / (path.name if name_counts[path.name.lower()] == 1 else f"{path.name}-{number}")
        for number, path in enumerate(mesh_paths, 1)
    ]


def _run_tasks(
    tasks: "list[RenderTask | CoverageTask]", scheduler: str | None, worker_count: int | None, timeout: float | None
) -> "Generator[TaskResult | Exception, None, None]":
    """Yield each task's result or error, in order. A single mesh without a `timeout` runs in this process."""
    if len(tasks) > 1 or scheduler or timeout:
        from actr.batch.mesh_tasks import run_mesh_tasks

        yield from run_mesh_tasks(tasks, scheduler, worker_count, timeout)
        return
    from actr.batch.blender_service import run_mesh_task

    outcome: TaskResult | Exception
    try:
        with show_progress(True) as progress:
            outcome = run_mesh_task(tasks[0], progress)
    except Exception as error:
        outcome = error
    yield outcome


def _read_cameras(path: Path | None) -> "tuple[tuple[Camera, ...], str | None]":
    """Return the `cameras` and the `camera_file` of a MeshTask."""
    from actr.core.io import transforms

    return (tuple(transforms.read_cameras(path)), str(transforms.locate_file(path))) if path else ((), None)


def render(
    meshes: Meshes,
    out: options.Out,
    cameras: options.Cameras = None,
    flat: Annotated[bool, Option("--flat", help="Base color, without light.")] = False,
    passes: Annotated[
        list[str] | None, Option("--pass", help="Also write depth, normals, masks or slices. Repeatable.")
    ] = None,
    size: Annotated[int | None, Option(help="Width in pixels. Default: the cameras' own, or 576.")] = None,
    samples: Annotated[float | None, Option(help="Light paths a pixel. Default: as many as the prop needs.")] = None,
    device: Annotated[
        str, Option(help="auto for the GPU that Cycles is set up for, or cpu, gpu, optix, cuda, hip, metal or oneapi.")
    ] = "auto",
    objects: options.Objects = None,
    exclude: options.Exclude = None,
    all_objects: options.AllObjects = False,
    up: options.Up = None,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
) -> None:
    """Render ground-truth views with headless Blender."""
    require_extra("render")
    from actr.batch.messages import RenderTask
    from actr.core.io.selection import Selection

    selection = Selection(tuple(objects or ()), tuple(exclude or ()), up, keep_all=all_objects)
    camera_fields = _read_cameras(cameras)
    tasks: list[RenderTask | CoverageTask] = [
        RenderTask(
            str(mesh), selection, str(directory), *camera_fields, flat, tuple(passes or ()), samples, size, device
        )
        for mesh, directory in zip(meshes, _get_output_directories(meshes, out), strict=True)
    ]
    has_failed = False
    for outcome, task in zip(_run_tasks(tasks, scheduler, workers, timeout), tasks, strict=True):
        if isinstance(outcome, Exception):
            has_failed = True
            print_error(outcome, task.path)
        else:
            print_warnings(outcome.warnings)
            print(f"Wrote {task.output_directory}", flush=True)
    if has_failed:
        raise Exit(EXIT_FAILURE)


def coverage(
    meshes: Meshes,
    cameras: options.Cameras = None,
    as_json: options.Json = False,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Write heat maps, and the mesh with them on it, here.")
    ] = None,
    by_camera: Annotated[bool, Option("--by-camera", help="Show how coverage grows with each camera.")] = False,
    fail_under: Annotated[
        float | None, Option(min=0, max=1, help="Exit with 3 if a coverage is under this fraction.")
    ] = None,
    resolution: Annotated[int, Option(help="Texels a side.")] = defaults.COVERAGE_RESOLUTION,
    uv_map: Annotated[str | None, Option(help="Default: the one that renders.")] = None,
    objects: options.Objects = None,
    exclude: options.Exclude = None,
    all_objects: options.AllObjects = False,
    up: options.Up = None,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
) -> None:
    """Measure how much of a mesh's UV area the cameras see."""
    require_extra("render")
    from actr.batch.messages import CoverageTask
    from actr.core.io.selection import Selection

    selection = Selection(tuple(objects or ()), tuple(exclude or ()), up, uv_map, all_objects)
    camera_fields = _read_cameras(cameras)
    tasks: list[RenderTask | CoverageTask] = [
        CoverageTask(str(mesh), selection, str(directory) if out else None, *camera_fields, resolution)
        for mesh, directory in zip(meshes, _get_output_directories(meshes, out or Path()), strict=True)
    ]
    totals = []
    for outcome, mesh in zip(_run_tasks(tasks, scheduler, workers, timeout), meshes, strict=True):
        if isinstance(outcome, Exception):
            print_error(outcome, mesh)
            if as_json:
                print(json.dumps({"mesh": str(mesh), "error": format_error(outcome)}), flush=True)
            continue
        result = outcome.coverage
        assert result is not None
        totals.append(result.total)
        if as_json:
            print(json.dumps({"mesh": str(mesh), **result.figures(), "notes": result.notes}), flush=True)
            continue
        print_warnings(result.notes)
        print(f"{mesh}: {'. '.join(result.format_summary())}", flush=True)
        for index, (seen, well_seen) in enumerate(result.fractions.T if by_camera else ()):
            print(f"  up to camera {index}: {seen:.1%} seen, {well_seen:.1%} well")
    if len(totals) < len(meshes):
        raise Exit(EXIT_FAILURE)
    if fail_under is not None and min(totals) < fail_under:
        print_warnings([f"Coverage {min(totals):.4f} is under {fail_under:g}."])
        raise Exit(EXIT_UNDER_THRESHOLD)


def compare(
    mesh: Path,
    truth: Path,
    fit: Annotated[
        bool, Option("--fit", help="Center and scale MESH to TRUTH first, as for a mesh from one image.")
    ] = False,
    up: Annotated[str | None, Option(help="MESH's up axis. Default: its format's.")] = None,
    truth_up: Annotated[str | None, Option(help="TRUTH's up axis. Default: its format's.")] = None,
    as_json: options.Json = False,
) -> None:
    """Measure CD, F1 and HD between a mesh and the true one."""
    from actr.batch.blender_client import read_mesh
    from actr.batch.messages import ReadMeshRequest
    from actr.core.io.selection import Selection
    from actr.core.runtime.threads import map_in_threads
    from actr.meshing.metrics import compare_meshes

    with show_progress() as progress:
        progress("Reading the meshes", 0)
        candidate, reference = map_in_threads(
            read_mesh,
            [ReadMeshRequest(str(path), Selection(up=axis)) for path, axis in ((mesh, up), (truth, truth_up))],
        )
        progress("Comparing", 0.5)
        distances = compare_meshes(candidate.mesh, reference.mesh, fit)
    print_warnings(candidate.warnings + reference.warnings)
    print(
        json.dumps(asdict(distances))
        if as_json
        else f"CD {distances.cd:.3f}  F1 {distances.f1:.1f}  HD {distances.hd:.2f}"
    )
