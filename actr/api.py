"""The Python API of the commands: an input path goes in, and a result directory comes out."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from actr.batch.blender_client import read_mesh, send_blender_request
from actr.batch.messages import ReadMeshRequest
from actr.core.assets import ExportReport, ExportRequest, ExportSettings
from actr.core.errors import ActrError, FitError, require_choice
from actr.core.io.result_directory import MESH_OUTPUT_NAMES, PLAN_OUTPUT_NAMES, ResultDirectory
from actr.core.io.selection import Selection
from actr.core.io.sources import MESH_SUFFIXES, hash_mesh_file, read_source
from actr.core.io.stage_cache import DiskStageCache
from actr.core.jobs import Job, MeshJob, Result, Settings
from actr.core.progress import Progress, discard_progress
from actr.core.runtime.extras import require_extra
from actr.core.texturing.requests import TextureReport, TextureRequest
from actr.pipeline.routes import run_job


def _publish_job(
    job: Job | MeshJob, directory: ResultDirectory, progress: Progress, formats: Sequence[str] = ()
) -> Result:
    from actr.export.result_files import iter_result_files

    try:
        result = run_job(job, DiskStageCache(), progress, with_views=True)
    except FitError as error:
        overlay_path = directory.publish_mismatch(error.overlay_png)
        raise FitError(f"{error} {overlay_path} shows the mismatch.", error.overlay_png) from error
    progress("Writing", 0)
    with directory.publish_files(dict(result.made_by), dict(result.metrics)) as write_file:
        for name, content in iter_result_files(result, formats):
            write_file(name, content)
    return replace(result, notes=result.notes + directory.warnings)


def plan(
    source: Path,
    out: Path,
    settings: Settings | None = None,
    *,
    mask: Path | None = None,
    selection: Selection | None = None,
    progress: Progress = discard_progress,
) -> Result:
    """Plan an orbit for the image or mesh file `source`, and write it to the directory `out`.

    `mask` applies only to an image, and `selection` only to a mesh.
    """
    settings, selection = settings or Settings(), selection or Selection()
    if source.suffix.lower() not in MESH_SUFFIXES:
        require_extra("worker")
        if selection != Selection():
            raise ActrError(f"Object selection and --up apply to a mesh, but {source} is not one.")
        image, input_paths = read_source(source, mask)
        job = Job(image, settings, "plan")
        return _publish_job(job, ResultDirectory(out, image.key, PLAN_OUTPUT_NAMES, input_paths), progress)
    if mask is not None:
        raise ActrError(f"The mask {mask} applies to an image, but {source} is a mesh.")
    if needs_image := settings.orbit.planner == "paper":
        require_extra("worker")
    directory = ResultDirectory(out, hash_mesh_file(source), PLAN_OUTPUT_NAMES, [source])
    progress("Reading the mesh", 0)
    with ThreadPoolExecutor(1) as pool:
        # Blender takes as long to start as the encoders' libraries do to load, so they overlap.
        future = pool.submit(read_mesh, ReadMeshRequest(str(source), selection, settings.elevation, needs_image))
        import_module("actr.export.result_files")
        reply = future.result()
    result = _publish_job(MeshJob(reply.mesh, reply.image, settings), directory, progress)
    return replace(result, notes=reply.warnings + result.notes)


def reconstruct(
    source: Path,
    out: Path,
    settings: Settings | None = None,
    *,
    mask: Path | None = None,
    formats: Sequence[str] = (),
    progress: Progress = discard_progress,
) -> Result:
    """Make `out/mesh.glb`, and copies in `formats`, from `source`: an image, a directory of views or a video."""
    require_extra("worker")
    from actr.export import mesh_formats, pixal3d

    for name in formats:
        require_choice("format", name, (*mesh_formats.OTHER_FORMATS, pixal3d.FORMAT_NAME))
    content, input_paths = read_source(source, mask)
    directory = ResultDirectory(out, content.key, MESH_OUTPUT_NAMES, input_paths)
    return _publish_job(Job(content, settings or Settings()), directory, progress, formats)


def texture(
    mesh: Path, views: Path, out: Path, *, texture_size: int | None = None, up: str | None = None
) -> TextureReport:
    """Bake the posed `views`, a directory with a transforms.json, onto the file `mesh`, and write `out/mesh.glb`."""
    return send_blender_request(
        "actr.batch.texture_task", TextureRequest(mesh, views, out, texture_size, up), TextureReport
    )


def export(
    source: Path, out: Path, settings: ExportSettings | None = None, *, selection: Selection | None = None
) -> ExportReport:
    """Write a game asset for the result directory or mesh file `source` into the directory `out`."""
    request = ExportRequest(source, out, settings or ExportSettings(), selection or Selection())
    return send_blender_request("actr_render.asset.pipeline", request, ExportReport)
