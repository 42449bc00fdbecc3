"""What `actr export` and Finish and Export do. Each call replaces Blender's open file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import bpy
import numpy as np

from actr.core.arrays import Pixels
from actr.core.assets import (
    MIN_FACE_BUDGET,
    ExportReport,
    ExportRequest,
    ExportSettings,
    LodReport,
    sanitize_asset_name,
)
from actr.core.errors import ActrError
from actr.core.geometry.rasterization import compute_signed_areas
from actr.core.geometry.topology import cut_uv_seams, find_twin_half_edges, label_face_components
from actr.core.io.result_directory import MANIFEST_NAME, ResultDirectory, read_manifest
from actr.core.mesh import Mesh
from actr.core.progress import Progress, discard_progress
from actr.core.uv.unwrapping import unwrap_mesh
from actr_render.asset.baking import bake_maps, estimate_source_lighting
from actr_render.asset.simplification import MAX_DEVIATION, Simplifier
from actr_render.asset.source import SourceSurface
from actr_render.asset.writers import Asset, encode_asset
from actr_render.data import images
from actr_render.props import Prop, open_prop

RESULT_MESH_NAME, RESULT_VISIBILITY_NAME = "mesh.glb", "seen.png"


@dataclass(frozen=True, eq=False)
class BuiltAsset:
    asset: Asset
    report: ExportReport
    """Without file names, until the asset is published."""


def _describe_lod(mesh: Mesh, deviation: float) -> LodReport:
    assert mesh.uv is not None
    islands = label_face_components(cut_uv_seams(find_twin_half_edges(mesh.faces), mesh.uv))
    return LodReport(
        len(mesh.faces), int(islands.max()) + 1, float(np.abs(compute_signed_areas(mesh.uv)).sum()), deviation
    )


def build_asset(
    prop: Prop, settings: ExportSettings, visibility_map: Pixels | None = None, progress: Progress = discard_progress
) -> BuiltAsset:
    """Simplify, unwrap and bake `prop`. `visibility_map` lies over its UVs, white where a view supplied the color."""
    source = SourceSurface(prop, settings.align, visibility_map)
    simplifier, lighting = Simplifier(source.mesh), estimate_source_lighting(source) if settings.delight else None
    lods, reports, warnings, face_budget = [], [], list(prop.notes), settings.face_budget
    for level in range(settings.lod_count):
        progress(f"Baking LOD{level}", 0.9 - 0.8 * 0.5**level)
        mesh, deviation = simplifier.simplify_mesh(face_budget)
        texture_size = settings.get_lod_texture_size(level)
        mesh = replace(mesh, uv=unwrap_mesh(mesh, texture_size))
        lods.append((mesh, bake_maps(source, mesh, deviation, texture_size, lighting, settings)))
        reports.append(_describe_lod(mesh, deviation))
        # Each LOD is meant for twice the distance of the one before.
        if deviation > MAX_DEVIATION * 2**level:
            warnings.append(
                f"With {len(mesh.faces)} triangles, LOD{level} is up to {deviation:.1%} of the prop's size away from "
                "the input, and parts may be missing. Raise faces."
            )
        face_budget = max(len(mesh.faces) // 2, MIN_FACE_BUDGET)
    hulls: list[Mesh] = []
    if settings.collision:
        from actr_render.asset.collision import compute_collision_hulls

        progress("Computing collision hulls", 0.9)
        hulls = compute_collision_hulls(lods[0][0])
    lod0 = lods[0][0]
    sides, pivot = np.ptp(lod0.bounds, axis=0), np.append(lod0.center[:2], lod0.bounds[0, 2])
    if settings.height and sides[2] < 1e-4:
        raise ActrError(f"height is {settings.height:g}, but the prop is flat and has no height to scale.")
    scale = settings.height / sides[2] if settings.height else source.scale
    matrix = np.diag([scale, scale, scale, 1])
    matrix[:3, 3] = -scale * pivot
    name, dimensions = sanitize_asset_name(settings.name or ""), tuple((sides * scale).tolist())
    matrix_rows = tuple(map(tuple, (matrix @ source.matrix).tolist()))
    return BuiltAsset(
        Asset(
            name,
            [(mesh.apply_transform(matrix), maps) for mesh, maps in lods],
            [hull.apply_transform(matrix) for hull in hulls],
        ),
        ExportReport(name, (), tuple(reports), len(hulls), dimensions, matrix_rows, (*warnings, *source.warnings)),
    )


def open_output_directory(
    path: Path, name: str, file_names: Iterable[str] = (), input_paths: Iterable[Path] = ()
) -> ResultDirectory:
    """Return the directory in which `file_names` replace the last export of the asset `name`.

    Raises ActrError if that would overwrite an input, another result or a file that the user has changed.
    """
    source_key, output_names = f"asset {sanitize_asset_name(name)}", set(file_names)
    if (path / MANIFEST_NAME).is_file() and (manifest := read_manifest(path))["source"] == source_key:
        output_names |= manifest["files"].keys()
    return ResultDirectory(path, source_key, output_names, input_paths)


def publish_asset(
    built: BuiltAsset, settings: ExportSettings, output_directory: Path, input_paths: Iterable[Path] = ()
) -> ExportReport:
    """Write `built` into `output_directory`, whole or not at all."""
    files = encode_asset(built.asset, settings.formats)
    directory = open_output_directory(output_directory, built.asset.name, files, input_paths)
    with directory.publish_files({"export": f"Blender {bpy.app.version_string}"}) as write_file:
        for file_name, content in files.items():
            write_file(file_name, content)
    return replace(built.report, file_names=tuple(files), warnings=built.report.warnings + directory.warnings)


def export_asset(request: ExportRequest, progress: Progress = discard_progress) -> ExportReport:
    """Export the result directory or the mesh file of `request`."""
    mesh_path = request.source / RESULT_MESH_NAME if request.source.is_dir() else request.source
    if request.source.is_dir() and not mesh_path.is_file():
        raise ActrError(f"{request.source} has no {RESULT_MESH_NAME}, expected a result directory or a mesh file.")
    is_result = mesh_path.name == RESULT_MESH_NAME and mesh_path.with_name(MANIFEST_NAME).is_file()
    name = request.settings.name or (mesh_path.resolve().parent.name if is_result else mesh_path.stem)
    delight = is_result if request.settings.delight is None else request.settings.delight
    settings = replace(request.settings, name=name, delight=delight)
    open_output_directory(request.output_directory, name, input_paths=[mesh_path])
    progress("Reading the mesh", 0)
    with open_prop(mesh_path, request.selection) as prop:
        visibility_path, visibility_map = mesh_path.with_name(RESULT_VISIBILITY_NAME), None
        if is_result and visibility_path.is_file():
            visibility_map = images.read_pixels(bpy.data.images.load(str(visibility_path.resolve())))
        built = build_asset(prop, settings, visibility_map, progress)
    progress("Writing", 0.95)
    return publish_asset(built, settings, request.output_directory, [mesh_path])


def handle_request(request: ExportRequest) -> ExportReport:
    """The entry point for a service process."""
    return export_asset(request)
