import bpy
import numpy as np
import pytest
from PIL import Image

from actr.core.arrays import to_pixels
from actr.core.geometry.views import View
from actr_render.data import images, materials
from actr_render.scene import block_objects
from actr_render.texturing.painting import read_reference_view
from actr_render.texturing.scene_textures import SceneTextures
from blender_addon.operators import texture
from support import shapes
from support.addon import find_object, get_texture, list_selected_normals, select_objects

CUBE = shapes.join_parts(shapes.build_box((2, 2, 2)))
FRONT = shapes.create_camera(0, 0, 6, 40, 160)
RED = [255, 0, 0, 255]


@pytest.fixture(autouse=True)
def small_views(monkeypatch):
    monkeypatch.setattr(texture, "VIEW_SIZE", 128)


@pytest.fixture
def textured_cube(cube):
    image = images.create_packed_image("Own", images.encode_png(np.full((256, 256, 3), 90, np.uint8)))
    cube.data.materials.append(materials.create_textured_material("Own", image))
    return cube


def render_object(member, camera):
    return to_pixels(SceneTextures.from_objects([member]).textured.render_colors(camera))


def list_image_names():
    return sorted(image.name for image in bpy.data.images if image.type != "RENDER_RESULT")


def bake_front(tmp_path):
    views = shapes.render_patterned_views(CUBE, [FRONT])
    bpy.context.scene.actr_texture.views_path = str(shapes.write_views(tmp_path / "views", views))
    bpy.ops.actr.bake_views()
    return views[0].image


def paint_center():
    image = bpy.context.scene.actr_texture.paint_image
    pixels = images.read_float_pixels(image)[::-1].copy()
    pixels[54:74, 54:74] = 1, 0, 0, 1
    image.pixels.foreach_set(pixels.ravel())


def render_paint_view(member):
    return render_object(member, read_reference_view(bpy.context.scene.actr_texture.reference_image, member).camera)


def test_bake_views_textures_a_copy_and_keeps_own_image(textured_cube, tmp_path):
    expected = bake_front(tmp_path)
    assert np.abs(render_object(textured_cube, FRONT) - expected.astype(int))[45:115, 45:115].mean() < 5
    assert get_texture(textured_cube).name == "Own baked"
    assert bpy.data.images["Own"].use_fake_user
    assert (images.read_pixels(bpy.data.images["Own"])[..., :3] == 90).all()
    assert texture.get_origin_fractions(bpy.context)["seen"] == pytest.approx(1 / 6, abs=0.01)


def test_repeated_bakes_leave_no_stale_images(textured_cube, tmp_path):
    bake_front(tmp_path)
    bake_front(tmp_path)
    assert list_image_names() == ["Own", "Own baked", "Own origin"]


def test_bake_views_that_miss_change_nothing(cube, tmp_path):
    cube.location.z = 50
    with pytest.raises(RuntimeError, match="views miss the mesh"):
        bake_front(tmp_path)
    assert not cube.data.materials
    assert not list_image_names()


def test_select_synthesized_selects_all_but_baked_face(textured_cube, tmp_path):
    bake_front(tmp_path)
    bpy.ops.actr.select_synthesized()
    normals = list_selected_normals(textured_cube)
    assert len(normals) == 5
    assert min(normal.y for normal in normals) > -0.5


def test_show_origin_toggles_displayed_image(textured_cube, tmp_path):
    bake_front(tmp_path)
    bpy.ops.actr.show_origin()
    assert get_texture(textured_cube).name == "Own origin"
    bpy.ops.actr.show_origin()
    assert get_texture(textured_cube).name == "Own baked"


def test_bake_view_applies_paint_to_mesh_that_has_moved_since(textured_cube):
    bpy.ops.actr.next_view()
    paint_center()
    textured_cube.location.x, textured_cube.rotation_euler.z = 5, 1
    bpy.ops.actr.bake_view()
    rendered = render_paint_view(textured_cube)
    assert (rendered[58:70, 58:70] == RED).all()
    assert rendered[45, 64].tolist() == [90, 90, 90, 255]


def test_bake_view_reads_file_painted_outside_blender(textured_cube):
    bpy.ops.actr.next_view()
    path = bpy.context.scene.actr_texture.paint_image.filepath
    pixels = np.array(Image.open(path))
    pixels[54:74, 54:74] = RED
    Image.fromarray(pixels).save(path)
    bpy.ops.actr.bake_view()
    assert render_paint_view(textured_cube)[64, 64].tolist() == RED


def test_second_bake_view_without_new_paint_is_rejected(textured_cube):
    bpy.ops.actr.next_view()
    paint_center()
    bpy.ops.actr.bake_view()
    with pytest.raises(RuntimeError, match="Nothing on the mesh was painted"):
        bpy.ops.actr.bake_view()


def test_bake_is_one_undo_step(textured_cube, tmp_path):
    bpy.context.scene.actr_texture.views_path = str(
        shapes.write_views(tmp_path / "views", shapes.render_patterned_views(CUBE, [FRONT]))
    )
    bpy.ops.actr.bake_views()
    before = render_object(textured_cube, FRONT)
    bpy.ops.ed.undo_push()
    shapes.write_views(tmp_path / "views", [View(FRONT, np.where(before[..., 3:], np.uint8(RED), before))])
    bpy.ops.actr.bake_views("EXEC_DEFAULT")
    bpy.ops.ed.undo_push()
    assert render_object(textured_cube, FRONT)[80, 80].tolist() == RED
    bpy.ops.ed.undo()
    assert np.array_equal(render_object(bpy.data.objects["Cube"], FRONT), before)


def test_bake_removes_blocks_on_covered_surface(textured_cube, tmp_path):
    bpy.ops.actr.plan()
    before = block_objects.read_blocks(find_object("blocks"))
    views = shapes.render_patterned_views(CUBE, [shapes.create_camera(0, 180, 6, 40, 160)])
    bpy.context.scene.actr_texture.views_path = str(shapes.write_views(tmp_path / "views", views))
    select_objects(textured_cube)
    bpy.ops.actr.bake_views()
    after = block_objects.read_blocks(find_object("blocks"))
    assert len(after.cells) < len(before.cells)
    assert after.weights.sum() / before.weights.sum() == pytest.approx(4 / 5, abs=0.05)


def test_next_view_on_fully_seen_result_is_rejected(draft):
    with pytest.raises(RuntimeError, match="already seen or mirrored"):
        bpy.ops.actr.next_view()


def test_project_image_finds_camera_and_bakes(options, tmp_path):
    bpy.ops.mesh.primitive_monkey_add()
    monkey, camera = (
        bpy.context.object,
        shapes.create_camera(20, 40, 6, 33, 200).crop_window((0, 15, 200, 195), 200, 180),
    )
    (view,) = shapes.render_patterned_views(SceneTextures.from_objects([monkey]).textured.mesh, [camera])
    Image.fromarray(view.image).save(tmp_path / "photo.png")
    bpy.context.scene.actr_texture.image_path = str(tmp_path / "photo.png")
    bpy.ops.actr.project_image()
    bpy.ops.actr.bake_image()
    rendered = render_object(monkey, camera)
    assert np.median(np.abs(rendered - view.image.astype(int))[view.image[..., 3] == 255, :3]) < 6
