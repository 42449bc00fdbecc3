"""Mesh files, through Blender's own importers."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Array, Floats
from actr.core.errors import ActrError, require_choice
from actr.core.io.gltf import NODE_VISIBILITY, GltfFile
from actr.core.io.sources import check_mesh_file
from actr_render.data import materials, validation
from actr_render.interrupts import forward_interrupts

UPRIGHT = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}
"""For each axis, the rotation that maps it to +Z."""

_MESHOPT_REMEDY = "Decompress it with `gltf-transform copy IN OUT`, or export it without meshopt compression."
_EXTENSION_REMEDIES = {
    "EXT_meshopt_compression": _MESHOPT_REMEDY,
    "KHR_meshopt_compression": _MESHOPT_REMEDY,
    "KHR_texture_basisu": "Convert its KTX2 textures with `gltf-transform ktxdecompress IN OUT`.",
}


@dataclass(frozen=True)
class _Format:
    load: Callable[[str], object]
    up_axis: str
    """The axis that Blender's importer maps to +Z."""
    declares_up_axis: bool
    iter_coordinates: Callable[[Path], Iterable[Array]] = lambda path: ()
    """Needed where Blender's validation would hide NaN."""


def _open_blend(path: str) -> object:
    return bpy.ops.wm.open_mainfile(filepath=path, load_ui=False, use_scripts=False)


def _import_obj(path: str) -> object:
    return bpy.ops.wm.obj_import(filepath=path, use_split_groups=True, validate_meshes=False)


def _import_stl(path: str) -> object:
    return bpy.ops.wm.stl_import(filepath=path, use_mesh_validate=False)


def _import_gltf(path: str) -> object:
    """Blender refuses KHR_node_visibility where it is required, and shows the hidden nodes where it is not."""
    file = GltfFile.from_file(Path(path))
    if NODE_VISIBILITY not in file.document.get("extensionsUsed", ()):
        return bpy.ops.import_scene.gltf(filepath=path)
    with tempfile.TemporaryDirectory(prefix="actr-") as directory:
        (copy := Path(directory, "visible.glb")).write_bytes(file.encode_visible_nodes())
        return bpy.ops.import_scene.gltf(filepath=str(copy))


_GLTF = _Format(_import_gltf, "y", True, validation.iter_gltf_coordinates)
_USD = _Format(lambda path: bpy.ops.wm.usd_import(filepath=path), "z", True)
_FORMATS = {
    ".glb": _GLTF,
    ".gltf": _GLTF,
    ".obj": _Format(_import_obj, "y", False, validation.iter_imported_coordinates),
    ".fbx": _Format(lambda path: bpy.ops.import_scene.fbx(filepath=path), "z", True, validation.iter_fbx_coordinates),
    ".ply": _Format(lambda path: bpy.ops.wm.ply_import(filepath=path), "z", False, validation.iter_ply_coordinates),
    ".stl": _Format(_import_stl, "z", False, validation.iter_imported_coordinates),
    ".blend": _Format(_open_blend, "z", True),
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), _USD),
}


@dataclass(frozen=True, eq=False)
class ImportedFile:
    rotation: Floats
    """(3, 3): what remains to be applied to make the imported scene Z up."""
    warnings: tuple[str, ...]


def _describe_import_error(path: Path, error: RuntimeError) -> str:
    if match := re.search(r"Extension (\w+) is not available", str(error)):
        remedy = _EXTENSION_REMEDIES.get(match[1], "Export it again without that extension.")
        return f"{path} requires the glTF extension {match[1]}, which this Blender cannot read. {remedy}"
    reasons = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return f"{path} could not be read: {reasons[-1].removeprefix('Error: ')}"


def _relink_scanned_object(path: Path) -> bool:
    """Return whether `path` is one of Google Scanned Objects, and if so point its images at their files.

    Their material files do not name the texture's directory, and they are Z up, unlike most OBJ files.
    """
    texture_directory = path.absolute().parent.parent / "materials" / "textures"
    if path.name != "model.obj" or not texture_directory.is_dir():
        return False
    for image in bpy.data.images:
        texture_path = texture_directory / bpy.path.basename(image.filepath)
        if not Path(bpy.path.abspath(image.filepath)).is_file() and texture_path.is_file():
            image.filepath = str(texture_path)
    return True


def open_file(path: Path, up_axis: str | None = None) -> ImportedFile:
    """Replace Blender's open file with the mesh file at `path`. For headless use only."""
    require_choice("mesh format", path.suffix.lower(), _FORMATS)
    file_format = _FORMATS[path.suffix.lower()]
    require_choice("up axis", up_axis or file_format.up_axis, UPRIGHT)
    check_mesh_file(path)
    with forward_interrupts():
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True, load_ui=False)
    try:
        with forward_interrupts(defer=False):
            file_format.load(str(path.absolute()))
    except RuntimeError as error:
        raise ActrError(_describe_import_error(path, error)) from error
    if not all(np.isfinite(coordinates).all() for coordinates in file_format.iter_coordinates(path)):
        raise ActrError(f"{path} has coordinates that are not finite numbers.")
    if file_format.iter_coordinates is validation.iter_imported_coordinates:
        for mesh in bpy.data.meshes:
            mesh.validate(clean_customdata=False)
    if _relink_scanned_object(path):
        up_axis = up_axis or "z"
    rotation = np.array(UPRIGHT[up_axis or file_format.up_axis], np.float64) @ np.array(UPRIGHT[file_format.up_axis]).T
    warning = (
        f"{path.suffix[1:].upper()} files do not say which way is up; {file_format.up_axis.upper()} was taken. "
        "--up changes it."
    )
    return ImportedFile(rotation, () if up_axis or file_format.declares_up_axis else (warning,))


def _list_material_libraries(path: Path) -> list[Path]:
    """Blender reads an OBJ's `mtllib` files, and the one with its own name, but keeps no record of them."""
    with path.open("rb") as file:
        names = [line.strip()[6:].decode(errors="replace").strip(' \t"') for line in file if b"mtllib" in line[:16]]
    return [path.with_suffix(".mtl"), *(path.parent / name.replace("\\", "/") for name in names)]


def _list_usd_layers(path: Path) -> list[Path]:
    utilities: Any = bpy.utils
    utilities.expose_bundled_modules()
    from pxr import UsdUtils

    layers, assets, _ = UsdUtils.ComputeAllDependencies(str(path))
    return [Path(name) for name in (*(layer.realPath for layer in layers), *assets)]


def list_referenced_files(path: Path) -> list[Path]:
    """Open the mesh file at `path` and return the files that it refers to, existing or not. Not for glTF."""
    open_file(path)
    paths = [Path(name) for name in bpy.utils.blend_paths(absolute=True)]
    paths += [file for image in bpy.data.images for file in materials.list_image_files(image)]
    if path.suffix.lower() == ".obj":
        paths += _list_material_libraries(path.absolute())
    if _FORMATS[path.suffix.lower()] is _USD:
        paths += _list_usd_layers(path.absolute())
    return paths
