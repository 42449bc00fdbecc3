import io
import time
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image

from actr.core.geometry.quads import find_open_edges
from actr.core.mesh import triangulate_quads
from actr.imaging.codecs import encode_png
from support import shapes


def test_remesh_quads_bakes_map_onto_closed_surface_within_budget(scene):
    from actr_render.editing.remesh import remesh_quads

    rod = shapes.join_parts(shapes.build_box((0.12, 0.12, 2)))
    rod = replace(rod, uv=np.stack([rod.vertices[rod.faces, 2] / 2.1 + 0.5, np.full(rod.faces.shape, 0.5)], axis=-1))
    gradient = np.tile(np.linspace(0, 255, 128).astype(np.uint8)[:, None], (128, 1, 3))
    steps = remesh_quads(rod, (encode_png(gradient),), 600)
    with pytest.raises(StopIteration) as stop:
        while True:
            next(steps)
            time.sleep(0.05)
    result = stop.value.value
    assert 150 < len(result.polygons) <= 300
    assert not len(find_open_edges(result.polygons))
    columns, rows = (result.uv.mean(axis=1) * 128).astype(int).T
    values = np.asarray(Image.open(io.BytesIO(result.pngs[0])))[127 - rows, columns, 0] / 255
    assert values == pytest.approx(result.vertices[result.polygons, 2].mean(axis=1) / 2.1 + 0.5, abs=0.04)


def test_build_quads_stays_closed_when_quadriflow_fails(scene, monkeypatch):
    from actr_render.editing import quad_topology

    monkeypatch.setattr(quad_topology, "ATTEMPT_COUNT", 0)
    torus = trimesh.creation.torus(1, 0.3)
    vertices, quads, _ = quad_topology.build_quads(shapes.join_parts(torus), 800)
    remeshed = trimesh.Trimesh(vertices, triangulate_quads(quads), process=False)
    assert len(quads) <= 800
    assert remeshed.is_volume
    assert remeshed.volume == pytest.approx(torus.volume, rel=0.08)
