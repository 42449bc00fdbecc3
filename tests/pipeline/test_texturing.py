from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from actr.core.geometry.rasterization import rasterize_uv
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import Views, render_view
from actr.core.io.stage_cache import MemoryStageCache
from actr.core.jobs import Settings
from actr.core.mesh import Material
from actr.core.progress import discard_progress
from actr.export.mesh_formats import encode_as, encode_glb
from actr.pipeline.runner import StageOutput, StageRunner
from actr.pipeline.texturing import run_texturing
from support import shapes

SPHERE = shapes.join_parts(shapes.build_ball(subdivisions=5))


@pytest.fixture(scope="module")
def textured():
    views = Views(
        tuple(shapes.render_patterned_views(SPHERE, shapes.create_orbit_cameras(SPHERE, np.full(9, 25), 200)[:-1]))
    )
    runner, settings = StageRunner(MemoryStageCache(), discard_progress), Settings(faces=3000, texture_size=512)
    return run_texturing(runner, StageOutput("", SPHERE), StageOutput("", views), settings)


def test_uvs_lie_in_unit_square_without_overlap(textured):
    uv, counts = textured.value.uv, np.zeros((512, 512))
    for texels in rasterize_uv(uv, 512):
        np.add.at(counts, (texels.rows, texels.columns), 1)
    assert 0 <= uv.min() < uv.max() <= 1
    assert counts.max() == 1
    assert counts.mean() > 0.4


def test_texture_reproduces_held_out_view(textured):
    (expected,) = shapes.render_patterned_views(SPHERE, [shapes.create_camera(35, 22, 3.8, 34, 200)])
    rendered = render_view(RayCaster(textured.value), expected.camera)
    interior = ndimage.binary_erosion(rendered[..., 3] > 0, iterations=3)
    errors = rendered[interior, :3] - expected.image[interior, :3].astype(float)
    assert 20 * np.log10(255 / np.sqrt((errors**2).mean())) > 32


def test_visibility_is_white_where_seen_and_black_on_underside(textured):
    mesh, face_count = textured.value, len(textured.value.faces)
    marked = replace(mesh, material=Material(mesh.material.visibility[..., None]))
    visibility = marked.sample_colors(np.arange(face_count), np.full((face_count, 3), 1 / 3))
    assert visibility[np.abs(mesh.normals[:, 2] - 0.4) < 0.4].min() > 200
    assert visibility[mesh.normals[:, 2] < -0.9].max() < 20


def test_metrics_split_surface_by_origin(textured):
    metrics = dict(textured.metrics)
    # The cameras see down to a latitude of about -32 degrees at a cosine of 0.3.
    assert metrics["texture_seen"] == pytest.approx((1 + np.sin(np.radians(32))) / 2, abs=0.04)
    assert metrics["texture_seen"] + metrics["texture_mirrored"] + metrics["texture_synthesized"] == pytest.approx(
        1, abs=0.01
    )


def test_blender_opens_every_format_with_same_bounds_and_colors(textured, tmp_path):
    from actr_render.props import open_prop
    from actr_render.renderer import CyclesRenderer

    mesh = textured.value.apply_transform(np.array([[1, 0, 0, 2], [0, 0.6, 0, 1], [0, 0, 0.8, 0.5], [0, 0, 0, 1]]))
    camera = shapes.create_orbit_cameras(mesh, [25, 25, 25], 100)[0]
    expected = render_view(RayCaster(mesh), camera)
    files = {"mesh.glb": encode_glb(mesh, "Ball")} | encode_as(mesh, "obj") | encode_as(mesh, "ply")
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for name in ("mesh.glb", "mesh.obj", "mesh.ply"):
        with open_prop(tmp_path / name) as prop:
            assert prop.mesh.bounds == pytest.approx(mesh.bounds, abs=1e-4)
            rendered = CyclesRenderer(prop, flat=True).render_view(camera, 4)
        assert np.abs(rendered - expected.astype(int))[rendered[..., 3] == 255].mean() < 6, name
