"""The handlers of the requests about mesh files. They run in a process that has bpy and no torch."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from actr.batch.messages import CoverageTask, ListFilesRequest, ReadMeshReply, ReadMeshRequest, RenderTask, TaskResult
from actr.core.progress import Progress, discard_progress
from actr_render import ground_truth, headless
from actr_render.data.importers import list_referenced_files
from actr_render.props import open_prop
from actr_render.renderer import render_reference_image


def read_mesh(request: ReadMeshRequest) -> ReadMeshReply:
    with open_prop(Path(request.path), request.selection) as prop:
        image = render_reference_image(prop, request.elevation) if request.with_image else None
        if request.with_uv:
            return ReadMeshReply(prop.mesh, prop.layouts, image, prop.notes)
        return ReadMeshReply(replace(prop.mesh, uv=None), None, image, prop.notes)


def run_mesh_task(task: RenderTask | CoverageTask, progress: Progress = discard_progress) -> TaskResult:
    mesh_path, output_directory = Path(task.path), Path(task.output_directory) if task.output_directory else None
    cameras = Path(task.camera_file) if task.camera_file else task.cameras
    if isinstance(task, CoverageTask):
        result = headless.coverage(mesh_path, cameras, output_directory, task.resolution, task.selection, progress)
        return TaskResult(result.notes, headless.HEATMAP_OUTPUT_NAMES, replace(result, tiles=()))
    from actr.export.contact_sheet import encode_orbit_previews

    assert output_directory is not None
    look = ground_truth.Look(task.flat, task.passes, task.samples, task.device)
    warnings = headless.render(
        mesh_path, output_directory, cameras, look, task.size, task.selection, progress, encode_orbit_previews
    )
    return TaskResult(warnings, ground_truth.OUTPUT_NAMES)


def handle_request(
    request: ListFilesRequest | ReadMeshRequest | RenderTask | CoverageTask,
) -> list[Path] | ReadMeshReply | TaskResult:
    if isinstance(request, ListFilesRequest):
        return list_referenced_files(Path(request.path))
    return read_mesh(request) if isinstance(request, ReadMeshRequest) else run_mesh_task(request)
