"""Reconstructing, updating a result in place, and the queue, against a fake worker."""

import math
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
import pytest

from actr.core.errors import ActrError
from actr_render.data.images import read_pixels
from actr_render.scene import keys, lookup
from blender_addon.operators import input_queue
from blender_addon.ui.panels import format_metrics
from support.addon import (
    build_ellipsoid,
    compute_world_bounds,
    find_object,
    get_texture,
    list_roles,
    read_curve_elevations,
    reopen_file,
    run_handlers,
    write_image,
)


def test_reconstruct_without_worker_names_set_up(options, tmp_path):
    with pytest.raises(RuntimeError, match="Set Up"):
        bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "red.png"))


def test_reconstruct_stands_mesh_on_cursor_at_height(options, fake_worker, tmp_path):
    options.height, bpy.context.scene.cursor.location = 2, (3, 4, 5)
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "red.png"))
    expected = [[2.4, 3.6, 5], [3.6, 4.4, 7]]
    assert compute_world_bounds(find_object("mesh")) == pytest.approx(np.array(expected), abs=1e-4)


def test_reconstruct_records_provenance_and_fit(options, draft):
    assert (draft.name, draft["mesh"]) == ("red (draft)", "a fake worker")
    assert format_metrics(options.result) == "Silhouette fit: 97.5%"


def test_material_holds_auxiliary_maps_unconnected(draft):
    nodes = draft.active_material.node_tree.nodes
    for name, color in (("ACT-R Seen", [255, 255, 255]), ("ACT-R Origin", [0, 255, 0])):
        assert read_pixels(nodes[name].image)[0, 0, :3].tolist() == color
        assert not nodes[name].outputs["Color"].links


def test_video_mesh_takes_file_name(fake_worker, tmp_path):
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "bag.mp4"))
    assert find_object("mesh").name == "bag"


def test_view_slots_label_files_by_side_and_are_stored(options, fake_worker, tmp_path):
    options.input = "VIEWS"
    options.view_front = write_image(tmp_path / "a.png", (1, 0, 0, 255))
    options.view_top = write_image(tmp_path / "b.png", (2, 0, 0, 255))
    expected = [("front.png", (tmp_path / "a.png").read_bytes()), ("top.png", (tmp_path / "b.png").read_bytes())]
    bpy.ops.actr.reconstruct()
    (tmp_path / "b.png").unlink()
    bpy.ops.actr.update_result()
    assert [[(file.label, file.data) for file in job.source.files] for job in fake_worker.jobs] == [expected] * 2


def test_single_view_slot_is_refused(options, fake_worker, tmp_path):
    options.input, options.view_front = "VIEWS", write_image(tmp_path / "a.png")
    with pytest.raises(RuntimeError, match="expected 2 to 6"):
        bpy.ops.actr.reconstruct()


def test_cut_out_sends_picked_box(options, fake_worker, tmp_path):
    options.source = write_image(tmp_path / "red.png")
    bpy.ops.actr.cut_out(box=(0.25, 0.125, 0.75, 1))
    assert fake_worker.jobs[-1].settings.prompt.box == (0.25, 0.125, 0.75, 1)


def test_painted_cutout_survives_saving_and_becomes_mask(options, fake_worker, tmp_path):
    options.source = write_image(tmp_path / "red.png")
    bpy.ops.actr.cut_out()
    options.cutout.pixels[3] = 0
    options = reopen_file(tmp_path / "painted.blend")
    bpy.ops.actr.reconstruct()
    (tmp_path / "mask.png").write_bytes(fake_worker.jobs[-1].source.files[1].data)
    alpha = read_pixels(bpy.data.images.load(str(tmp_path / "mask.png")))[..., 3]
    assert np.argwhere(alpha == 0).tolist() == [[7, 0]]


def test_reconstruct_keeps_collection_and_edited_orbit_of_plan(options, fake_worker, tmp_path):
    options.input, options.image = "IMAGE", bpy.data.images.load(write_image(tmp_path / "red.png"))
    options.elevation_from, options.elevation = "SET", math.radians(30)
    bpy.ops.actr.plan_picture()
    options.lowest = math.radians(25)
    collection, planned = options.result, read_curve_elevations()
    bpy.ops.actr.reconstruct()
    assert list(bpy.data.collections) == [collection]
    assert list_roles() == ["blocks", "camera", "mesh", "orbit", "root", "symmetry"]
    assert read_curve_elevations() == pytest.approx(planned)
    assert (planned[0], planned.min()) == (30, pytest.approx(27, abs=2))


def test_update_replaces_geometry_and_texture_in_same_object(options, draft):
    draft.name, draft.location.x = "Renamed", 2
    draft.modifiers.new("Bevel", "BEVEL")
    counts = len(bpy.data.meshes), len(bpy.data.materials), len(bpy.data.images)
    options.faces, options.texture_size = 200, "512"
    bpy.ops.actr.update_result()
    assert (draft.name, draft.location.x, len(draft.modifiers)) == ("Renamed", 2, 1)
    assert (len(draft.data.polygons), get_texture(draft).size[0]) == (len(build_ellipsoid(200).faces), 512)
    assert (len(bpy.data.meshes), len(bpy.data.materials), len(bpy.data.images)) == counts


def test_update_keeps_edited_mesh_in_saved_file(options, draft, tmp_path):
    draft.data.vertices[0].co.z = 9
    name = f"{draft.data.name} edited"
    bpy.ops.actr.update_result()
    reopen_file(tmp_path / "saved.blend")
    assert bpy.data.meshes[name].vertices[0].co.z == 9


def test_update_keeps_painted_texture_in_saved_file(options, draft, tmp_path):
    get_texture(draft).pixels[:4] = (1, 0, 1, 1)
    name = get_texture(draft).name
    bpy.ops.actr.update_result()
    reopen_file(tmp_path / "saved.blend")
    assert bpy.data.images[name].pixels[:4] == (1, 0, 1, 1)


def test_update_changes_only_mesh_settings_of_job(options, draft, fake_worker, tmp_path):
    first_job = fake_worker.jobs[-1]
    Path(options.source).unlink()
    options = reopen_file(tmp_path / "saved.blend")
    options.seed, options.views, options.faces = 7, 9, 200
    bpy.ops.actr.update_result()
    assert fake_worker.jobs[-1] == replace(first_job, settings=replace(first_job.settings, faces=200))
    assert len(read_curve_elevations()) == 9


def test_update_works_after_planning_on_draft(options, draft):
    bpy.ops.actr.plan()
    bpy.ops.actr.compare_orbits()
    options.faces = 200
    bpy.ops.actr.update_result()
    assert len(draft.data.polygons) == len(build_ellipsoid(200).faces)
    assert "rivals" not in list_roles()


def test_update_scores_edited_orbit_on_new_mesh(options, draft):
    options.planner, options.views = "static", 5
    previous, options.faces = keys.CUMULATIVE_COVERAGE.get(options.result), 100
    bpy.ops.actr.update_result()
    updated = keys.CUMULATIVE_COVERAGE.get(options.result)
    bpy.ops.actr.replan()
    assert updated == pytest.approx(keys.CUMULATIVE_COVERAGE.get(options.result))
    assert updated != pytest.approx(previous)


def test_update_sets_height_about_base(options, draft):
    find_object("root").location.x += 2
    options.height = 3
    bpy.ops.actr.update_result()
    expected = [[1.1, -0.6, 0], [2.9, 0.6, 3]]
    assert compute_world_bounds(draft) == pytest.approx(np.array(expected), abs=1e-4)


def test_update_refuses_changed_video(fake_worker, tmp_path):
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "bag.mp4"))
    write_image(tmp_path / "bag.mp4", (1, 2, 3, 255))
    with pytest.raises(RuntimeError, match=r"bag\.mp4 has changed"):
        bpy.ops.actr.update_result()


def test_update_makes_quads_that_keep_color(options, draft):
    options.quads, options.faces = True, 400
    bpy.ops.actr.update_result()
    assert {len(polygon.vertices) for polygon in draft.data.polygons} == {4}
    pixels = read_pixels(get_texture(draft))
    u, v = np.mean([draft.data.uv_layers[0].uv[index].vector[:] for index in range(4)], axis=0)
    assert pixels[int((1 - v) * len(pixels)), int(u * len(pixels)), :3] == pytest.approx([200, 40, 40], abs=2)


@pytest.mark.parametrize(("stored", "expected"), [("NONE", "none"), ("ACROSS", "mirror"), ("AWAY", "mirror")])
def test_stored_mirror_value_selects_symmetry_mode(options, stored, expected):
    assert options.symmetry == "auto"
    options.mirror = stored
    assert options.symmetry == expected


def test_unmoved_plane_is_not_sent(draft, fake_worker):
    find_object("symmetry").location.z += 0.3  # Within the plane.
    bpy.ops.actr.update_result()
    assert fake_worker.jobs[-1].settings.symmetry_frame is None


def test_moved_plane_is_sent_in_result_frame_and_stays_pinned(draft, fake_worker):
    find_object("root").location.y = 5
    find_object("symmetry").location.x = 0.125
    for _ in range(2):
        bpy.ops.actr.update_result()
        symmetry = fake_worker.jobs[-1].settings.symmetry_frame
        assert (*symmetry.point, *symmetry.direction) == pytest.approx((0.125, 0, 0, 1, 0, 0), abs=1e-5)


@pytest.mark.parametrize(("mode", "expected_name"), [("none", None), ("radial", "Symmetry axis")])
def test_other_symmetry_mode_discards_moved_plane(options, draft, mode, expected_name):
    find_object("symmetry").location.x, options.symmetry = 0.125, mode
    bpy.ops.actr.update_result()
    assert getattr(find_object("symmetry"), "name", None) == expected_name


def test_toggle_hides_helpers_but_not_mesh(options, draft):
    options.show_helpers = False
    assert {keys.ROLE.get(member) for member in bpy.data.objects if member.visible_get()} == {"mesh", "root"}
    options.show_helpers = True
    assert all(member.visible_get() for member in bpy.data.objects)


def test_remove_helpers_keeps_updatable_mesh(options, draft):
    bpy.ops.actr.remove_helpers()
    run_handlers()
    assert (list_roles(), len(bpy.data.cameras), len(bpy.data.curves)) == (["mesh", "root"], 0, 0)
    options.faces = 200
    bpy.ops.actr.update_result()
    assert len(draft.data.polygons) == len(build_ellipsoid(200).faces)


def test_remove_helpers_removes_plan_on_own_mesh_whole(cube):
    bpy.ops.actr.plan()
    bpy.ops.actr.remove_helpers()
    assert (list(bpy.data.objects), list(bpy.data.collections)) == ([cube], [])


def queue_images(directory, *names):
    for index, name in enumerate(names):
        write_image(directory / name, (index, 0, 0, 255))
    bpy.ops.actr.queue_files(directory=str(directory), files=[{"name": name} for name in names])


def test_queue_places_results_side_by_side(fake_worker, tmp_path):
    queue_images(tmp_path, "a.png", "b.png", "c.png")
    meshes = [lookup.find_mesh_object(result) for result in lookup.list_results(bpy.context.scene)]
    assert [mesh.name for mesh in meshes] == ["a (draft)", "b (draft)", "c (draft)"]
    assert [compute_world_bounds(mesh)[0, 0] for mesh in meshes] == pytest.approx([-0.3, 0.55, 1.4], abs=1e-4)


def test_queue_continues_after_failure_and_reports_it(fake_worker, tmp_path):
    def fail_first_image(job):
        if job.source.files[0].label == "a.png":
            raise ActrError("No prop was found.")
        return fake_worker.build_reply(job)

    fake_worker.reply = fail_first_image
    with pytest.raises(RuntimeError, match=r"a\.png: No prop was found"):
        queue_images(tmp_path, "a.png", "b.png")
    assert ([result.name for result in bpy.data.collections], input_queue.queued_paths) == (["b"], [])


def test_every_control_has_tooltip(options):
    operators = [getattr(bpy.ops.actr, name).get_rna_type() for name in dir(bpy.ops.actr)]
    preferences = bpy.context.preferences.addons["blender_addon"].preferences
    controls = [*operators, *options.bl_rna.properties, *preferences.bl_rna.properties]
    assert [control.identifier for control in controls if not control.description] == ["bl_idname"]
