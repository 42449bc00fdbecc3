"""Results in .blend files and in Blender's own exporters."""

import shutil
from pathlib import Path

import bpy
import pytest

from actr_render.data.images import read_pixels
from actr_render.scene import keys, lookup
from support.addon import (
    find_object,
    get_texture,
    read_curve_elevations,
    reopen_file,
    run_handlers,
    select_objects,
    write_image,
)
from support.commands import ROOT

COLORS = {"red (draft)": [200, 40, 40], "blue (draft)": [0, 0, 200]}


@pytest.mark.parametrize("is_embedded", [True, False])
def test_fbx_export_keeps_each_results_texture(draft, tmp_path, is_embedded):
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "blue.png", (0, 0, 200, 255)))
    select_objects(draft, find_object("mesh"))
    path, texture_directory = str(tmp_path / "props.fbx"), Path(get_texture(draft).filepath).parent
    bpy.ops.export_scene.fbx(filepath=path, use_selection=True, path_mode="COPY", embed_textures=is_embedded)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    shutil.rmtree(texture_directory)
    bpy.ops.import_scene.fbx(filepath=path)
    for name, color in COLORS.items():
        shader = bpy.data.objects[name].active_material.node_tree.nodes["Principled BSDF"]
        assert read_pixels(shader.inputs["Base Color"].links[0].from_node.image)[0, 0, :3].tolist() == color


def test_opening_file_restores_missing_texture_file(draft, tmp_path):
    path = Path(get_texture(draft).filepath)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    path.unlink()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
    assert path.read_bytes() == get_texture(find_object("mesh")).packed_file.data


def test_saved_result_reopens_packed_and_replans(draft, tmp_path):
    options = reopen_file(tmp_path / "saved.blend")
    assert [bool(image.packed_file) for image in bpy.data.images if image.type == "IMAGE"] == [True] * 4
    options.planner, options.lowest = "adaptive", 0
    assert keys.PLAN_SUMMARY.get(options.result).startswith("adaptive")
    assert read_curve_elevations().min() >= 0


def test_deleted_mesh_is_purged(draft):
    bpy.ops.object.delete()
    run_handlers()
    bpy.data.orphans_purge(do_recursive=True)
    assert "red (draft)" not in {*bpy.data.objects.keys(), *bpy.data.meshes.keys(), *bpy.data.images.keys()}


def test_deleted_subject_and_camera_are_not_saved(cube, tmp_path):
    bpy.ops.actr.plan()
    select_objects(cube, find_object("camera"))
    bpy.ops.object.delete()
    reopen_file(tmp_path / "saved.blend")
    assert sorted(keys.ROLE.get(member) for member in bpy.data.objects) == ["blocks", "orbit", "root"]


def test_newer_scene_format_is_refused(options, draft):
    keys.FORMAT.set(options.result, lookup.SCENE_FORMAT + 1)
    with pytest.raises(RuntimeError, match="newer ACT-R"):
        bpy.ops.actr.replan()


@pytest.fixture
def format_1_options(options):
    """The options of a file that the first release wrote: a cube with a plan, and a teapot draft."""
    bpy.ops.wm.open_mainfile(filepath=str(ROOT / "tests/data/format_1/scene.blend"))
    return bpy.context.scene.actr


def test_format_1_file_opens_whole(format_1_options):
    roles = [{keys.ROLE.get(member) for member in result.objects} for result in lookup.list_results(bpy.context.scene)]
    assert roles[0] >= {"root", "blocks", "orbit", "camera"}
    assert roles[1] >= {"root", "blocks", "orbit", "camera", "mesh"}
    assert (format_1_options.mirror, format_1_options.symmetry) == ("AWAY", "mirror")
    texture = get_texture(lookup.find_mesh_object(lookup.list_results(bpy.context.scene)[1]))
    assert read_pixels(texture).std() > 10
    assert Path(texture.filepath).read_bytes() == texture.packed_file.data


@pytest.mark.parametrize("index", [0, 1], ids=["cube", "teapot"])
def test_format_1_result_replans_and_measures(format_1_options, index):
    collection = lookup.list_results(bpy.context.scene)[index]
    blocks_hash = keys.BLOCKS_HASH.get(collection)
    select_objects(*lookup.get_subjects(collection))
    format_1_options.views, format_1_options.lowest = 13, 0
    bpy.ops.actr.replan()
    bpy.ops.actr.coverage()
    assert (format_1_options.result, keys.BLOCKS_HASH.get(collection)) == (collection, blocks_hash)
    assert (len(read_curve_elevations()), read_curve_elevations().min() >= 0) == (13, True)
    assert 0.7 < keys.MEASURED_CUMULATIVE_COVERAGE.get(collection)[-1] < 1
