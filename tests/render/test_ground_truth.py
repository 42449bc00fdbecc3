import json
import signal

import bpy
import numpy as np
import pytest
from PIL import Image

from actr.core.errors import ActrError
from actr.core.io import transforms
from actr.core.progress import run_steps
from actr_render import ground_truth, headless
from actr_render.data import materials
from actr_render.props import scene_prop
from support import shapes
from support.scenes import (
    add_primitive,
    create_checker_material,
    export_scene,
)


def capture_state():
    scene = bpy.context.scene
    return (
        {
            name: [item.name for item in getattr(bpy.data, name)]
            for name in ("objects", "meshes", "materials", "scenes", "worlds", "cameras", "lights", "node_groups")
        },
        [item.name for item in bpy.data.images if item.type != "RENDER_RESULT"],
        [len(item.node_tree.nodes) for item in bpy.data.materials],
        [(item.name, item.select_get(), item.mode, item.location[:], item.active_material) for item in scene.objects],
        (scene.render.engine, scene.render.resolution_x, scene.render.filepath, scene.frame_current, scene.camera),
    )


def test_render_writes_flat_color_and_all_passes(scene, tmp_path):
    material, colors = create_checker_material()
    add_primitive("plane", "Card", rotation=(np.pi / 2, 0, 0)).data.materials.append(material)
    path, look = export_scene(tmp_path / "card.glb"), ground_truth.Look(flat=True, passes=ground_truth.PASSES)
    views = [shapes.create_camera(0, azimuth, 2, 90, 128) for azimuth in (0, 180)]
    headless.render(path, tmp_path / "out", views, look)
    front, back = json.loads((tmp_path / "out" / "transforms.json").read_text())["frames"]

    def read_image(frame, key):
        return np.asarray(Image.open(tmp_path / "out" / frame[key])).astype(int)

    assert read_image(front, "file_path")[36:96:8, 36:96:8, :3] == pytest.approx(colors, abs=1)
    assert read_image(front, "file_path")[0, 0, 3] == 0
    assert np.load(tmp_path / "out" / front["depth_file_path"])[32:96, 32:96] == pytest.approx(2, abs=1e-4)
    assert (read_image(front, "mask_path") == 255).sum() == 64 * 64
    assert (front["mask_file_path"], read_image(front, "mask_path").shape) == (front["mask_path"], (128, 128))
    assert read_image(front, "normal_file_path")[50, 60] == pytest.approx([128, 0, 128, 255], abs=1)
    assert read_image(back, "normal_file_path")[50, 60] == pytest.approx([128, 255, 128, 255], abs=1)
    assert len(list((tmp_path / "out" / "slices").iterdir())) == 4
    assert transforms.read_cameras(tmp_path / "out")[1].pose == pytest.approx(views[1].pose)


def test_render_names_missing_texture(scene, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "paint.png")
    add_primitive("cube", "Cube").data.materials.append(
        materials.create_textured_material("Paint", bpy.data.images.load(str(tmp_path / "paint.png")))
    )
    path = export_scene(tmp_path / "cube.obj")
    (tmp_path / "paint.png").unlink()
    with pytest.raises(ActrError, match=r"missing.*paint\.png"):
        headless.render(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("outcome", ["finish", "cancel", "error"])
def test_write_views_leaves_open_scene_unchanged(scene, tmp_path, outcome):
    cube = add_primitive("cube", "Cube")
    cube.data.materials.append(create_checker_material()[0])
    cube.keyframe_insert("location", frame=1)
    scene.frame_set(7)
    add_primitive("cone", "Unselected").select_set(False)
    before, views = capture_state(), [shapes.create_camera(0, azimuth) for azimuth in (0, 90)]
    try:
        with scene_prop([cube]) as prop:
            steps = ground_truth.write_views(
                prop, views, ground_truth.open_result_directory(tmp_path, "cube"), ground_truth.Look(flat=True)
            )
            for _ in range(3):
                next(steps)
            {
                "finish": lambda: run_steps(steps, ""),
                "cancel": steps.close,
                "error": lambda: steps.throw(KeyboardInterrupt),
            }[outcome]()
    except KeyboardInterrupt:
        assert outcome == "error"
    assert capture_state() == before
    assert bool(list(tmp_path.rglob("*.png"))) == (outcome == "finish")


@pytest.mark.parametrize("render_number", [1, 3], ids=["snapshot", "last view"])
def test_render_obeys_sigint_inside_blender_callback_and_publishes_nothing(scene, tmp_path, render_number):
    add_primitive("cube", "Cube")
    path, render_calls = export_scene(tmp_path / "cube.glb"), []

    @bpy.app.handlers.persistent
    def send_interrupt(*_):
        render_calls.append(None)
        if len(render_calls) == render_number:
            signal.raise_signal(signal.SIGINT)

    bpy.app.handlers.render_pre.append(send_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            headless.render(path, tmp_path / "out", [shapes.create_camera(0, 0)] * 2, ground_truth.Look(flat=True))
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        bpy.app.handlers.render_pre.remove(send_interrupt)
    assert (len(render_calls), list(tmp_path.glob("out/**/*.png"))) == (render_number, [])
