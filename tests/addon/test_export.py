import bpy
import numpy as np
import pytest
from PIL import Image

from actr_render.data import materials
from support.addon import write_image


@pytest.fixture
def export_options(options, tmp_path):
    export_options = bpy.context.scene.actr_export
    export_options.directory, export_options.texture_size, export_options.file_format = str(tmp_path), "128", "fbx"
    return export_options


def read_mean_color(path):
    return np.asarray(Image.open(path))[..., :3].mean(axis=(0, 1))


def test_finish_and_export_writes_each_selected_result_with_its_own_texture(draft, export_options, tmp_path):
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "blue.png", (40, 40, 200, 255)))
    bpy.ops.object.select_all(action="SELECT")
    object_names, export_options.delight = set(bpy.data.objects.keys()), "OFF"
    assert bpy.ops.actr.finish_and_export() == {"FINISHED"}
    assert read_mean_color(tmp_path / "red" / "red_BaseColor.png") == pytest.approx([200, 40, 40], abs=2)
    assert read_mean_color(tmp_path / "blue" / "blue_BaseColor.png") == pytest.approx([40, 40, 200], abs=2)
    assert set(bpy.data.objects.keys()) == object_names
    assert "red/red.fbx" in export_options.summary


def test_finish_and_export_includes_unsaved_paint(draft, export_options, tmp_path):
    (image,) = materials.list_images(draft.active_material)
    image.pixels.foreach_set(np.tile(np.float32([0, 0.6, 0, 1]), len(image.pixels) // 4))
    bpy.ops.actr.finish_and_export()
    assert read_mean_color(tmp_path / "red" / "red_Lit.png") == pytest.approx([0, 153, 0], abs=2)


def test_finish_and_export_reports_error_of_second_blender(export_options):
    bpy.ops.mesh.primitive_plane_add()
    export_options.height = 1
    with pytest.raises(RuntimeError, match="the prop is flat"):
        bpy.ops.actr.finish_and_export()
