"""`actr texture`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from actr.cli import options
from actr.cli.console import print_warnings, show_progress
from actr.core.runtime.extras import require_extra


def texture(
    mesh_path: Annotated[Path, Argument(metavar="MESH", help="A glTF, OBJ, FBX, USD, PLY, STL or .blend file.")],
    views_path: Annotated[Path, Argument(metavar="VIEWS", help="A directory of images with a transforms.json.")],
    output_directory: options.Out,
    texture_size: Annotated[
        int | None, Option(help="For materials without an image. Default: 1024 or 2048, by the views.")
    ] = None,
    up: options.Up = None,
    as_json: options.Json = False,
) -> None:
    """Bake posed views onto a mesh, keeping its geometry, UVs and materials."""
    require_extra("render")
    with show_progress(True) as progress:
        from actr.batch.texture_task import handle_request
        from actr.core.texturing.requests import TextureRequest

        report = handle_request(TextureRequest(mesh_path, views_path, output_directory, texture_size, up), progress)
    print_warnings(report.warnings)
    summary = f"Wrote {output_directory / 'mesh.glb'}: the views supplied {report.seen_fraction:.1%} of the surface"
    print(json.dumps(asdict(report)) if as_json else summary)
