import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import compute_psnr
from actr_render.props import scene_prop
from actr_render.renderer import CyclesRenderer, build_scene, estimate_sample_count
from support import shapes
from support.scenes import add_primitive, create_checker_material, render_plain_view


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.005, 0), (25, 3000)])
def test_render_view_aligns_with_camera_to_tenth_of_pixel(scene, scale, shift):
    ball = add_primitive(
        "ico_sphere", "Ball", subdivisions=4, radius=0.3 * scale, location=np.array([0.7, 0, 0.4]) * scale + shift
    )
    pose = shapes.create_camera(25, 20, 4 * scale).pose
    pose[:3, 3] += shift
    camera = Camera(pose, 200, 120, (190.0, 160.0), (80.0, 70.0))
    with scene_prop([ball]) as prop:
        alpha = CyclesRenderer(prop, flat=True).render_view(camera, 16)[..., 3] / 255
        fine = RayCaster(prop.mesh).cast_camera_rays(camera.with_size(1600, 960)).hit
    center = (camera.get_pixel_centers() * alpha[..., None]).sum(axis=(0, 1)) / alpha.sum()
    assert center == pytest.approx((np.argwhere(fine).mean(axis=0)[::-1] + 0.5) / 8, abs=0.1)
    assert alpha.sum() == pytest.approx(fine.sum() / 64, rel=0.01)


def test_lit_view_reaches_35_db_against_converged_cycles(scene, tmp_path):
    add_primitive("monkey", "Monkey").data.materials.append(create_checker_material()[0])
    views = [shapes.create_camera(elevation, 30, 5, 34, 200) for elevation in (-20, 10, 40)]
    with scene_prop(scene.objects) as prop:
        renderer = CyclesRenderer(prop)
        actual = renderer.render_view(views[1], estimate_sample_count(renderer.render_pilot(views)))
        render_plain_view(build_scene(prop, flat=False), views[1], tmp_path / "converged.png", 256)
    assert compute_psnr(actual, np.asarray(Image.open(tmp_path / "converged.png"))) >= 35


def test_render_view_applies_lens_distortion(scene):
    ball = add_primitive("ico_sphere", "Ball", subdivisions=3, radius=0.1, location=(2, 0, 1))
    camera = replace(shapes.create_camera(0, 0, 4, 70, 160), distortion=(-0.2, 0.05, 0.0, 0.01, 0.0))
    with scene_prop([ball]) as prop:
        alpha = CyclesRenderer(prop, flat=True).render_view(camera, 16)[..., 3] / 255
    # OpenCV's model, with y down.
    x, y, squared = 0.5, -0.25, 0.3125
    radial = 1 - 0.2 * squared + 0.05 * squared**2
    distorted = np.array([x * radial + 0.02 * x * y, y * radial + 0.01 * (squared + 2 * y * y)])
    center = (camera.get_pixel_centers() * alpha[..., None]).sum(axis=(0, 1)) / alpha.sum()
    assert center == pytest.approx(80 + camera.focal[0] * distorted, abs=0.15)


def test_renderer_rejects_absent_gpu_backend(scene):
    device = "optix" if sys.platform == "darwin" else "metal"
    with scene_prop([add_primitive("cube", "Cube")]) as prop, pytest.raises(ActrError, match=f"device is '{device}'"):
        CyclesRenderer(prop, device=device)
