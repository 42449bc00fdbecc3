import numpy as np
import pytest
import trimesh

from actr.core.geometry.quads import fill_holes, find_open_edges
from actr.core.mesh import triangulate_quads


def build_tube(side_count, ring_count=4):
    """Return an open prism, whose two holes have `side_count` edges each."""
    angles = 2 * np.pi * np.arange(side_count) / side_count
    vertices = np.array([[np.cos(angle), np.sin(angle), z] for z in range(ring_count) for angle in angles])
    indices = np.arange(len(vertices)).reshape(ring_count, side_count)
    shifted = np.roll(indices, -1, axis=1)
    return vertices, np.stack([indices[:-1], shifted[:-1], shifted[1:], indices[1:]], axis=-1).reshape(-1, 4)


@pytest.mark.parametrize("side_count", [3, 4, 5, 6, 9])
def test_fill_holes_closes_prism_with_its_volume(side_count):
    vertices, quads = build_tube(side_count)
    assert len(find_open_edges(quads)) == 2 * side_count
    vertices, quads = fill_holes(vertices, quads)
    closed = trimesh.Trimesh(vertices, triangulate_quads(quads), process=False)
    assert closed.is_volume
    assert closed.volume == pytest.approx(3 * side_count / 2 * np.sin(2 * np.pi / side_count))
    assert closed.area_faces.min() > 1e-3


def test_fill_holes_leaves_large_holes_open():
    assert len(find_open_edges(fill_holes(*build_tube(40))[1])) == 80
