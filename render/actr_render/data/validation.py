"""A file's stored coordinates, to check for NaN: Blender's importers silently replace it with 0, which makes a spike.

Each reader is for a file that Blender has just imported, so it assumes a valid structure.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Array
from actr.core.io.gltf import GltfFile
from actr_render.data.meshes import read_array

_GLTF_FLOAT = 5126
_PLY_TYPES = {"char": "i1", "uchar": "u1", "float": "f4", "int": "i4", "uint": "u4"}
"""Numpy reads PLY's other names for types as they are."""


def iter_imported_coordinates(path: Path) -> Iterator[Array]:
    """For importers that leave the coordinates alone, or can be told to."""
    mesh: Any
    for mesh in bpy.data.meshes:
        if mesh.vertices:
            yield read_array(mesh.attributes["position"].data, "vector", np.float32, 3)


def iter_gltf_coordinates(path: Path) -> Iterator[Array]:
    file = GltfFile.from_file(path)
    document, read_buffer = file.document, cache(file.read_buffer)
    attributes = [primitive["attributes"] for mesh in document.get("meshes", ()) for primitive in mesh["primitives"]]
    for index in {item["POSITION"] for item in attributes if "POSITION" in item}:
        accessor = document["accessors"][index]
        # Compressed coordinates are integers.
        if accessor["componentType"] == _GLTF_FLOAT and "bufferView" in accessor:
            view = document["bufferViews"][accessor["bufferView"]]
            if not view.get("extensions"):
                start = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
                strides = view.get("byteStride", 12), 4
                yield np.ndarray((accessor["count"], 3), "<f4", read_buffer(view["buffer"]), start, strides)


def iter_ply_coordinates(path: Path) -> Iterator[Array]:
    with path.open("rb") as file:
        header = [line.decode("latin-1").split() for line in takewhile(lambda line: b"end_header" not in line, file)]
        layout, element, *rest = (words for words in header if words[:1] in (["format"], ["element"], ["property"]))
        columns = list(takewhile(lambda words: words[0] == "property", rest))
        if element[1] != "vertex" or any(words[1] == "list" for words in columns):
            return
        names = [name for *_, name in columns]
        if layout[1] == "ascii":
            yield np.loadtxt(file, usecols=[names.index(axis) for axis in "xyz"], max_rows=int(element[2]))
        else:
            row = np.dtype([(name, _PLY_TYPES.get(ply_type, ply_type)) for _, ply_type, name in columns])
            row = row.newbyteorder(">" if "big" in layout[1] else "<")
            rows = np.frombuffer(file.read(int(element[2]) * row.itemsize), row)
            yield from (rows[axis] for axis in "xyz")


def iter_fbx_coordinates(path: Path) -> Iterator[Array]:
    root, _ = import_module("io_scene_fbx.parse_fbx").parse(str(path))
    for item in (item for section in root.elems if section.id == b"Objects" for item in section.elems):
        yield from (np.asarray(child.props[0]) for child in item.elems if child.id == b"Vertices")
