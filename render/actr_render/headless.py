"""What `actr render` and `actr coverage` do for one file. Each call replaces Blender's open file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from actr.core.cameras import Camera
from actr.core.coverage import Coverage, CoverageMeasurement
from actr.core.defaults import COVERAGE_RESOLUTION
from actr.core.errors import ActrError
from actr.core.io import transforms
from actr.core.io.result_directory import ResultDirectory
from actr.core.io.selection import Selection
from actr.core.io.sources import hash_mesh_file
from actr.core.planning.plans import plan_mesh
from actr.core.progress import Progress, discard_progress, run_steps
from actr_render import ground_truth
from actr_render.data import images
from actr_render.interrupts import forward_interrupts
from actr_render.props import Prop, open_prop
from actr_render.scene.heatmap import create_heatmap_object, export_heatmap_glb, render_heatmaps

HEATMAP_OUTPUT_NAMES = ("heat", "heat.glb", "coverage.json")


def _resolve_cameras(prop: Prop, cameras: Path | Sequence[Camera] | None) -> Sequence[Camera]:
    if isinstance(cameras, Path):
        return transforms.read_cameras(cameras)
    return cameras or plan_mesh(prop.mesh).orbit.cameras()


def _list_input_paths(mesh: Path, cameras: Path | Sequence[Camera] | None) -> list[Path]:
    return [mesh, transforms.locate_file(cameras)] if isinstance(cameras, Path) else [mesh]


def render(
    mesh: Path,
    out: Path,
    cameras: Path | Sequence[Camera] | None = None,
    look: ground_truth.Look | None = None,
    size: int | None = None,
    selection: Selection | None = None,
    progress: Progress = discard_progress,
    previewer: ground_truth.Previewer | None = None,
) -> tuple[str, ...]:
    """Write views `size` pixels wide into `out`, along the mesh's adaptive orbit by default. Return warnings."""
    if size is not None and size < 16:
        raise ActrError(f"size is {size}, but a view must be at least 16 pixels wide.")
    directory = ground_truth.open_result_directory(out, hash_mesh_file(mesh), _list_input_paths(mesh, cameras))
    progress("Reading the mesh", 0)
    with open_prop(mesh, selection) as prop:
        views = [
            camera.with_size(size, round(size * camera.height / camera.width)) if size else camera
            for camera in _resolve_cameras(prop, cameras)
        ]
        run_steps(
            ground_truth.write_views(prop, views, directory, look or ground_truth.Look(), previewer),
            "Rendering",
            progress,
        )
        return prop.notes + directory.warnings


def coverage(
    mesh: Path,
    cameras: Path | Sequence[Camera] | None = None,
    out: Path | None = None,
    resolution: int = COVERAGE_RESOLUTION,
    selection: Selection | None = None,
    progress: Progress = discard_progress,
) -> Coverage:
    """Measure the coverage of a mesh file. With `out`, also write the figures, the heat maps and `heat.glb`."""
    directory = out and ResultDirectory(
        out, hash_mesh_file(mesh), HEATMAP_OUTPUT_NAMES, _list_input_paths(mesh, cameras)
    )
    progress("Reading the mesh", 0)
    with open_prop(mesh, selection) as prop:
        layouts = prop.layouts
        measurement = CoverageMeasurement(prop.mesh, _resolve_cameras(prop, cameras), layouts, resolution)
    run_steps(measurement.iter_steps(), "Measuring coverage", progress)
    result = replace(measurement.result, notes=prop.notes + measurement.result.notes)
    if directory:
        with directory.publish_files({"coverage": "ray casting"}) as write_file:
            write_file("coverage.json", json.dumps(result.figures()).encode())
            for name, heatmap in render_heatmaps(measurement, layouts).items():
                write_file(f"heat/{name}.png", images.encode_png(heatmap))
            with forward_interrupts(defer=False):
                write_file("heat.glb", export_heatmap_glb(create_heatmap_object(measurement, layouts)))
        result = replace(result, notes=result.notes + directory.warnings)
    return result
