"""Shrinking a plan's blocks where a bake has supplied the color."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from actr.core.planning.blocks import Blocks
from actr.core.texturing.origin import SEEN_CHANNEL
from actr.core.texturing.textured_mesh import TexturedMesh
from actr_render.scene import block_objects, lookup, result_collection

SAMPLE_COUNT = 60_000
MIN_REMAINING_FRACTION = 0.15
"""A block with less of its unseen surface left is removed."""


def shrink_blocks(collection: Any, before: TexturedMesh, after: TexturedMesh) -> None:
    """Scale each block of the result `collection` by the fraction of its unseen surface that is still unseen."""
    if (block_object := lookup.find_object(collection, "blocks")) is None:
        return
    blocks, to_result = (
        block_objects.read_blocks(block_object),
        np.linalg.inv(result_collection.get_world_matrix(collection)),
    )
    unseen_areas = []
    for textured in (before, after):
        points, _, origins = textured.sample_origins(SAMPLE_COUNT)
        cells = blocks.grid.locate_cells(points @ to_result[:3, :3].T + to_result[:3, 3])
        samples = Blocks(blocks.grid, cells, np.maximum(1 - origins[:, SEEN_CHANNEL], 0))
        unseen_areas.append(samples.get_cell_weights(blocks.cells))
    remaining = np.where(unseen_areas[0] > 0.5, unseen_areas[1] / np.maximum(unseen_areas[0], 0.5), 1)
    is_kept, is_hidden = remaining >= MIN_REMAINING_FRACTION, block_object.hide_get()
    shrunk = replace(blocks, cells=blocks.cells[is_kept], weights=(blocks.weights * remaining)[is_kept])
    block_objects.create_block_object(collection, shrunk).hide_set(is_hidden)
