"""Conversion between blocks and one editable mesh object."""

from __future__ import annotations

from typing import Any

import numpy as np

# isort: split
import bmesh

from actr.core.arrays import Bools, Floats, Ints, to_pixels
from actr.core.errors import ActrError
from actr.core.planning.blocks import Blocks, Grid, encode_cells
from actr_render.data import meshes
from actr_render.data.meshes import read_array
from actr_render.scene import keys, result_collection

WEIGHT_ATTRIBUTE = "weight"
MASK_NAME = "Shown"
"""Of the vertex group and the mask modifier that hide filtered blocks outside Edit Mode."""
FACES_PER_BLOCK = 6


def _assign_colors(data: Any, face_colors: Floats) -> None:
    # Materials, unlike color attributes, show in every shading mode.
    meshes.assign_materials(data, *meshes.build_palette(to_pixels(face_colors)))


def create_block_object(collection: Any, blocks: Blocks) -> Any:
    data = meshes.create_mesh("Blocks", *blocks.build_cubes())
    data.shade_flat()
    weights = np.repeat(blocks.weights, FACES_PER_BLOCK).astype(np.float32)
    data.attributes.new(WEIGHT_ATTRIBUTE, "FLOAT", "FACE").data.foreach_set("value", weights)
    keys.BLOCK_GRID.set(data, np.vstack([blocks.grid.origin, blocks.grid.axes]).ravel().tolist())
    _assign_colors(data, np.repeat(blocks.compute_colors(), FACES_PER_BLOCK, axis=0))
    return result_collection.replace_object(collection, "blocks", "Blocks", data)


def _read_faces(data: Any) -> tuple[Grid, Ints, Floats]:
    """Return the grid, and the (face_count, 3) cells and (face_count,) weights of the mesh `data`."""
    if WEIGHT_ATTRIBUTE not in data.attributes or not keys.BLOCK_GRID.is_set(data):
        raise ActrError(f"The mesh {data.name} has lost its {WEIGHT_ATTRIBUTE!r} attribute or its grid. Plan again.")
    origin, *axes = np.reshape(keys.BLOCK_GRID.get(data), (4, 3))
    grid = Grid(origin, np.array(axes))
    if data.is_editmode:
        faces: Any = bmesh.from_edit_mesh(data).faces
        layer = faces.layers.float[WEIGHT_ATTRIBUTE]
        centers = np.reshape([face.calc_center_median()[:] for face in faces], (-1, 3))
        weights = np.array([face[layer] for face in faces])
    else:
        centers = read_array(data.polygons, "center", np.float32, 3)
        weights = read_array(data.attributes[WEIGHT_ATTRIBUTE].data, "value", np.float32)
    return grid, grid.locate_cells(centers), np.maximum(weights, 0, dtype=np.float64)


def read_blocks(block_object: Any) -> Blocks:
    """Return the blocks of which `block_object` still has a face, with the mean weight of those faces."""
    grid, cells, weights = _read_faces(block_object.data)
    _, first_faces, face_blocks = np.unique(encode_cells(cells), return_index=True, return_inverse=True)
    return Blocks(grid, cells[first_faces], np.bincount(face_blocks, weights) / np.maximum(np.bincount(face_blocks), 1))


def scale_selected_blocks(block_object: Any, factor: float) -> int:
    """Multiply the weight of each block with a selected face by `factor`, in Object Mode. Return the block count."""
    data = block_object.data
    grid, cells, weights = _read_faces(data)
    codes = encode_cells(cells)
    selected_codes = np.unique(codes[read_array(data.polygons, "select", bool)])
    weights[np.isin(codes, selected_codes)] *= factor
    data.attributes[WEIGHT_ATTRIBUTE].data.foreach_set("value", weights.astype(np.float32))
    _assign_colors(data, Blocks(grid, cells, weights).compute_colors())
    return len(selected_codes)


def set_visible_blocks(block_object: Any, blocks: Blocks, is_visible: Bools) -> None:
    """Show only the `blocks` where the (block_count,) mask `is_visible` is true. The others still count in planning."""
    groups, modifiers = block_object.vertex_groups, block_object.modifiers
    if block_object.mode == "EDIT" or (is_visible.all() and MASK_NAME not in modifiers):
        return
    group = groups.get(MASK_NAME) or groups.new(name=MASK_NAME)
    (modifiers.get(MASK_NAME) or modifiers.new(MASK_NAME, "MASK")).vertex_group = MASK_NAME
    cells = blocks.grid.locate_cells(read_array(block_object.data.vertices, "co", np.float32, 3))
    is_vertex_visible = np.isin(encode_cells(cells), encode_cells(blocks.cells[is_visible]))
    group.remove(np.flatnonzero(~is_vertex_visible).tolist())
    group.add(np.flatnonzero(is_vertex_visible).tolist(), 1, "REPLACE")
