"""`blocks.glb`, written without trimesh, whose import takes longer than planning on a small mesh."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import to_pixels
from actr.core.geometry.color import to_linear
from actr.core.io.gltf import encode_container
from actr.core.planning.blocks import Blocks

_FLOAT, _UNSIGNED_BYTE, _UNSIGNED_INT = 5126, 5121, 5125
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963


def encode_blocks(blocks: Blocks) -> bytes:
    """Encode `blocks` as a Y-up GLB of cubes whose vertex colors show their weights."""
    cubes = blocks.to_mesh()
    positions = (cubes.vertices[:, [0, 2, 1]] * (1, 1, -1)).astype("<f4")
    colors = np.pad(to_pixels(to_linear(blocks.compute_colors())), ((0, 0), (0, 1)), constant_values=255)
    buffers = [positions.tobytes(), np.repeat(colors, 8, axis=0).tobytes(), cubes.faces.astype("<u4").tobytes()]
    offsets = np.cumsum([0, *map(len, buffers)]).tolist()
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    document = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "Blocks", "mesh": 0}],
        "meshes": [{"name": "Blocks", "primitives": [{"attributes": {"POSITION": 0, "COLOR_0": 1}, "indices": 2}]}],
        "accessors": [
            {"bufferView": 0, "componentType": _FLOAT, "count": len(positions), "type": "VEC3", **bounds},
            {
                "bufferView": 1,
                "componentType": _UNSIGNED_BYTE,
                "count": len(positions),
                "type": "VEC4",
                "normalized": True,
            },
            {"bufferView": 2, "componentType": _UNSIGNED_INT, "count": cubes.faces.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": offsets[index], "byteLength": len(buffers[index]), "target": target}
            for index, target in enumerate((_VERTEX_BUFFER, _VERTEX_BUFFER, _INDEX_BUFFER))
        ],
        "buffers": [{"byteLength": offsets[-1]}],
    }
    return encode_container(document, b"".join(buffers))
