"""Coverage, unseen faces, camera files and ground truth of the selection."""

import json
from dataclasses import replace

import bpy
import numpy as np
import pytest
from PIL import Image

from actr.core.io import transforms
from actr_render.scene import keys, orbit_objects
from actr_render.scene.background_render import render_in_background
from support.addon import (
    find_object,
    get_texture,
    list_selected_normals,
    run_handlers,
    select_objects,
    write_image,
)


@pytest.fixture
def static_cube(options, cube):
    """A cube of which the orbit sees the four sides."""
    options.planner, options.views = "static", 5
    bpy.ops.actr.plan()
    return cube


@pytest.fixture
def second_draft(options, draft, tmp_path):
    """A selected result, 20 m from `draft`, with other settings."""
    bpy.context.scene.cursor.location = (20, 0, 0)
    options.faces = 200
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "blue.png", (0, 0, 200, 255)))
    options.views = 9
    return find_object("mesh")


def test_coverage_uses_camera_of_selected_result(options, draft, second_draft):
    select_objects(draft)
    bpy.ops.actr.coverage()
    assert options.camera.parent == draft.parent
    assert keys.MEASURED_CUMULATIVE_COVERAGE.get(options.result)[-1] > 0.7


def test_panel_options_follow_selection(options, draft, second_draft):
    for member, expected in ((draft, (21, False)), (second_draft, (9, True))):
        select_objects(member)
        run_handlers()
        assert (options.result, (options.views, options.faces == 200)) == (member.users_collection[0], expected)


def test_option_set_after_selecting_applies_to_that_result(options, draft, second_draft):
    select_objects(draft)
    options.views = 5
    view_counts = [len(keys.ELEVATIONS.get(member.users_collection[0])) for member in (draft, second_draft)]
    assert view_counts == [5, 9]


def test_coverage_names_camera_of_other_result(options, draft, second_draft):
    other_camera = options.camera
    select_objects(draft)
    options.camera = other_camera
    bpy.ops.actr.coverage()
    assert "The camera belongs to blue" in options.coverage


def test_coverage_warns_of_moved_mesh(options, static_cube):
    static_cube.location.z = 0.1
    bpy.ops.actr.coverage()
    assert "has moved" in options.coverage


def test_exported_cameras_import_and_measure_alike(options, static_cube, tmp_path):
    bpy.ops.actr.export_cameras(filepath=str(tmp_path / "cameras.json"))
    bpy.ops.actr.import_cameras(filepath=str(tmp_path / "cameras.json"))
    static_cube.name = options.camera.name = "Renamed"
    bpy.ops.actr.coverage()
    assert options.camera.users_collection[0].name.endswith("cameras")
    assert (options.coverage[:14], options.heat_map.size[:]) == ("UV: 66.7% seen", (1024, 1024))


def test_orbit_camera_keeps_lens_distortion(options, static_cube):
    cameras = orbit_objects.read_camera(bpy.context.scene, options.camera)
    cameras[1] = replace(cameras[1], distortion=(0.25, 0, 0, 0.125, 0))
    camera = orbit_objects.update_orbit_camera(options.result, cameras)
    distortions = [view.distortion for view in orbit_objects.read_camera(bpy.context.scene, camera)]
    assert distortions == [view.distortion for view in cameras]


@pytest.mark.parametrize("modifier_type", [None, "TRIANGULATE", "REMESH"])
def test_select_unseen_selects_top_and_bottom(static_cube, modifier_type):
    if modifier_type:
        modifier = static_cube.modifiers.new("Modifier", modifier_type)
        if modifier_type == "REMESH":
            modifier.mode, modifier.octree_depth = "BLOCKS", 3
    attribute_names = {name for name in static_cube.data.attributes.keys() if name[0] != "."}  # noqa: SIM118
    bpy.ops.actr.select_unseen()
    assert sorted(normal.z for normal in list_selected_normals(static_cube)) == [-1, 1]
    assert {name for name in static_cube.data.attributes.keys() if name[0] != "."} <= attribute_names  # noqa: SIM118


@pytest.mark.parametrize(("partly", "expected_count"), [(False, 2), (True, 3)])
def test_select_unseen_skips_face_whose_middle_alone_is_hidden(static_cube, partly, expected_count):
    bpy.ops.mesh.primitive_plane_add(size=1.6, location=(0, -1.01, 0), rotation=(np.pi / 2, 0, 0))
    select_objects(static_cube, bpy.context.object)
    bpy.ops.actr.select_unseen(partly=partly)
    assert len(list_selected_normals(static_cube)) == expected_count


def test_select_unseen_keeps_face_whose_generated_copy_is_seen(static_cube):
    pivot = bpy.data.objects.new("Pivot", None)
    pivot.rotation_euler.x, pivot.scale = np.pi / 2, (1.01,) * 3
    bpy.context.scene.collection.objects.link(pivot)
    modifier = static_cube.modifiers.new("Array", "ARRAY")
    modifier.use_relative_offset, modifier.use_object_offset, modifier.offset_object = False, True, pivot
    bpy.ops.actr.select_unseen()
    # Only the larger, rotated copy shows, and its top and bottom come from the original's front and back.
    assert sorted(normal.y for normal in list_selected_normals(static_cube)) == [-1, 1]


def test_render_writes_views_with_unsaved_paint(options, draft, tmp_path):
    texture = get_texture(draft)
    texture.pixels = [0, 1, 0, 1] * (texture.size[0] * texture.size[1])
    options.views, options.look, options.folder = 3, "FLAT", str(tmp_path / "truth")
    bpy.ops.actr.render()
    frames = json.loads((tmp_path / "truth" / transforms.FILE_NAME).read_text())["frames"]
    assert [frame["file_path"] for frame in frames] == [f"views/0{index}.png" for index in range(3)]
    image = np.asarray(Image.open(tmp_path / "truth/views/01.png"))
    assert (image[288, 288].tolist(), image[0, 0, 3]) == ([0, 255, 0, 255], 0)
    assert texture.is_dirty


def test_cancelled_render_holds_no_data_and_writes_no_views(options, static_cube, tmp_path):
    counts = len(bpy.data.scenes), len(bpy.data.objects), len(bpy.data.meshes)
    cameras = orbit_objects.read_camera(bpy.context.scene, options.camera) * 20
    steps = render_in_background([static_cube], cameras, tmp_path / "truth", is_flat=True)
    next(fraction for fraction in steps if fraction > 0)
    assert (len(bpy.data.scenes), len(bpy.data.objects), len(bpy.data.meshes)) == counts
    steps.close()
    assert not list(tmp_path.rglob("*.png"))
