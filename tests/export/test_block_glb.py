import io

import numpy as np
import pytest
import trimesh

from actr.core.geometry.color import to_linear
from actr.core.planning.blocks import Blocks, Grid
from actr.export.block_glb import encode_blocks


def test_encode_blocks_writes_y_up_cubes_with_linear_colors():
    blocks = Blocks(Grid(np.zeros(3), np.eye(3)), np.array([[0, 0, 0], [1, 2, 5]]), np.array([1.0, 3.0]))
    loaded = trimesh.load(io.BytesIO(encode_blocks(blocks)), "glb", process=False).geometry["Blocks"]
    x, y, z = blocks.to_mesh().vertices.T
    assert loaded.vertices == pytest.approx(np.column_stack([x, z, -y]))
    assert loaded.volume > 0
    assert loaded.visual.vertex_colors[::8, :3] == pytest.approx(255 * to_linear(blocks.compute_colors()), abs=0.51)
