"""`actr export`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from actr.cli import options
from actr.cli.console import print_warnings, show_progress
from actr.core.assets import ExportRequest, ExportSettings
from actr.core.io.selection import Selection
from actr.core.runtime.extras import require_extra


def export(
    source: Annotated[Path, Argument(metavar="INPUT", help="A result directory or a mesh file.")],
    output_directory: options.Out,
    faces: Annotated[int, Option(help="The most triangles that LOD0 may have.")] = ExportSettings.face_budget,
    lods: Annotated[int, Option(help="Levels of detail, including LOD0. Each has half the triangles.")] = 1,
    collision: Annotated[bool, Option("--collision", help="Add convex hulls named UCX_NAME_00 and so on.")] = False,
    height: Annotated[float | None, Option(help="In meters. Default: the input's.")] = None,
    formats: Annotated[list[str] | None, Option("--format", help="glb (default), fbx or obj. Repeatable.")] = None,
    texture_size: Annotated[
        int, Option(help="Of LOD0: a power of two from 128 to 4096.")
    ] = ExportSettings.texture_size,
    align: Annotated[bool, Option(help="Level the base and square the prop to the axes.")] = True,
    delight: Annotated[
        bool | None,
        Option("--delight/--no-delight", help="Remove shading from the base color. Default: for results only."),
    ] = None,
    roughness: Annotated[float | None, Option(help="From 0 to 1. Default: the input material's.")] = None,
    metallic: Annotated[float | None, Option(help="From 0 to 1. Default: the input material's.")] = None,
    name: Annotated[str | None, Option(help="Of the files and nodes. Default: the input's.")] = None,
    objects: options.Objects = None,
    exclude: options.Exclude = None,
    up: options.Up = None,
    as_json: options.Json = False,
) -> None:
    """Turn a result or a mesh into a game asset with baked maps, LODs and collision hulls."""
    settings = ExportSettings(
        face_budget=faces,
        lod_count=lods,
        collision=collision,
        height=height,
        formats=tuple(dict.fromkeys(formats or ExportSettings.formats)),
        texture_size=texture_size,
        align=align,
        delight=delight,
        roughness=roughness,
        metallic=metallic,
        name=name,
    )
    selection = Selection(tuple(objects or ()), tuple(exclude or ()), up)
    require_extra("render")
    with show_progress(True) as progress:
        from actr_render.asset.pipeline import export_asset

        report = export_asset(ExportRequest(source, output_directory, settings, selection), progress)
    print_warnings(report.warnings)
    summary = f"Wrote {output_directory / report.file_names[0]}: {report.format_summary()}"
    print(json.dumps(asdict(report)) if as_json else summary)
