"""Exporting objects of the open scene from a second Blender, so that this one stays usable and unchanged."""

from __future__ import annotations

import tempfile
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from actr.core.arrays import Pixels
from actr.core.assets import ExportReport, ExportSettings
from actr.core.io.serialization import deserialize_record, serialize_record
from actr.core.progress import Progress
from actr_render.asset.pipeline import build_asset, open_output_directory, publish_asset
from actr_render.data import images
from actr_render.props import Prop, scene_prop
from actr_render.scene.background_job import load_prop, run_background_job, write_prop


@dataclass(frozen=True, eq=False)
class SceneExportRequest:
    settings: ExportSettings
    output_directory: str
    visibility_map: Pixels | None


def _read_visibility_map(prop: Prop) -> Pixels | None:
    """Return the first channel of the Seen map of `prop` if it is a single result, which keeps it in its material."""
    tree = len(prop.materials) == 1 and prop.materials[0] and prop.materials[0].node_tree
    for node in tree.nodes if tree else ():
        if node.type == "TEX_IMAGE" and node.image and node.label.startswith("Seen"):
            return images.read_pixels(node.image)[..., :1]
    return None


def _run_export(directory: Path, progress: Progress) -> None:
    request = deserialize_record((directory / "request").read_bytes(), SceneExportRequest)
    with scene_prop(load_prop(directory), keep_all=True) as prop:
        built = build_asset(prop, request.settings, request.visibility_map, progress)
    report = publish_asset(built, request.settings, Path(request.output_directory))
    (directory / "report").write_bytes(serialize_record(report))


def export_objects(
    objects: Sequence[Any], settings: ExportSettings, output_directory: Path
) -> Generator[float, None, ExportReport]:
    """Yield the progress from 0 to 1 of exporting `objects` as one asset. They are copied before the first yield."""
    open_output_directory(output_directory, settings.name or "")
    with tempfile.TemporaryDirectory(prefix="actr-", ignore_cleanup_errors=True) as temporary_path:
        directory = Path(temporary_path)
        with scene_prop(objects) as prop:
            request, warnings = (
                SceneExportRequest(settings, str(output_directory), _read_visibility_map(prop)),
                prop.notes,
            )
            write_prop(prop, directory)
        (directory / "request").write_bytes(serialize_record(request))
        yield from run_background_job("Exporting", _run_export, directory)
        report = deserialize_record((directory / "report").read_bytes(), ExportReport)
    return replace(report, warnings=tuple(dict.fromkeys(warnings + report.warnings)))
