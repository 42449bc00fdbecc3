"""Planning on a mesh, and following edits to the blocks, the curve, the limits and the mesh."""

import math

import bpy
import numpy as np
import pytest

from actr.core.orbits import Limits
from actr_render.scene import keys
from blender_addon.modal_operator import status
from support.addon import (
    compute_world_bounds,
    find_object,
    list_roles,
    read_camera_positions,
    read_curve_elevations,
    run_handlers,
    select_blocks,
    select_objects,
)


@pytest.fixture
def planned_cube(cube):
    bpy.ops.actr.plan()
    return cube


def read_visible_block_centers():
    data = find_object("blocks").evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return np.reshape([vertex.co[:] for vertex in data.vertices], (-1, 8, 3)).mean(axis=1)


def raise_curve_point(index):
    select_objects(find_object("orbit"))
    bpy.ops.object.mode_set(mode="EDIT")
    find_object("orbit").data.splines[0].points[index].co.z += 4
    run_handlers()
    bpy.ops.object.mode_set(mode="OBJECT")


def assert_orbit_is_centered_on(member):
    """All cameras are equally far from the center of `member`, and the blocks enclose that center."""
    center = compute_world_bounds(member).mean(axis=0)
    distances = np.linalg.norm(read_camera_positions() - center, axis=1)
    assert np.ptp(distances) < 1e-3 * distances.mean()
    low, high = compute_world_bounds(find_object("blocks"))
    assert ((low < center) & (center < high)).all()


def test_plan_sees_whole_cube_on_feasible_orbit(options, planned_cube):
    fractions = keys.CUMULATIVE_COVERAGE.get(options.result)
    assert (fractions[0], fractions[-1]) == pytest.approx((1 / 6, 1), abs=0.01)
    assert Limits(step=5.02).is_feasible(read_curve_elevations())


def test_camera_turns_counterclockwise_from_front(planned_cube):
    x, y, _ = read_camera_positions()[[0, 5, 10]].T
    assert np.degrees(np.arctan2(x, -y)).round(3) % 360 == pytest.approx([0, 90, 180], abs=0.01)


def test_block_colors_go_from_blue_to_red(planned_cube):
    data = find_object("blocks").data
    weights = [item.value for item in data.attributes["weight"].data]
    colors = [
        data.materials[data.polygons[face].material_index].diffuse_color[:3] for face in np.argsort(weights)[[0, -1]]
    ]
    assert np.argmax(colors, axis=1).tolist() == [2, 0]


def test_threshold_hides_light_blocks(options, planned_cube):
    block_count, options.threshold = len(read_visible_block_centers()), 80
    assert 0 < len(read_visible_block_centers()) < 0.7 * block_count


def test_seen_this_frame_shows_blocks_that_face_camera(options, planned_cube):
    options.only_seen = True
    bpy.context.scene.frame_set(6)
    x, _, z = read_visible_block_centers().T
    assert len(x) > 50
    assert ((x > 0.8) | (np.abs(z) > 0.8)).all()


def test_deleting_low_blocks_raises_orbit(planned_cube):
    assert read_curve_elevations().min() < -5
    select_blocks(lambda center: center.z < 0.8)
    bpy.ops.mesh.delete(type="FACE")
    run_handlers()
    assert read_curve_elevations().min() >= 0


def test_weightless_high_blocks_lower_orbit(planned_cube):
    assert read_curve_elevations().max() > 5
    select_blocks(lambda center: center.z > -0.8)
    bpy.ops.actr.weigh_blocks(factor=0)
    assert read_curve_elevations().max() <= 0


def test_vertex_group_steers_orbit(options, cube):
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.subdivide(number_cuts=15)
    bpy.ops.object.mode_set(mode="OBJECT")
    base = [vertex.index for vertex in cube.data.vertices if vertex.co.z < -0.99]
    cube.vertex_groups.new(name="Base").add(base, 1, "REPLACE")
    options.vertex_group = "Base"
    bpy.ops.actr.plan()
    assert read_curve_elevations().max() <= 0
    assert read_curve_elevations().min() < -20


def test_hand_shaped_curve_moves_camera_and_is_validated(options, planned_cube):
    raise_curve_point(7)
    x, y, z = read_camera_positions()[7]
    assert math.degrees(math.atan2(z, math.hypot(x, y))) == pytest.approx(read_curve_elevations()[7], abs=0.02)
    assert "past the limit of 5°" in keys.VIOLATION.get(options.result)


def test_changing_limit_keeps_hand_shaped_orbit(options, planned_cube):
    raise_curve_point(7)
    shaped, options.step = read_curve_elevations(), math.radians(80)
    assert read_curve_elevations() == pytest.approx(shaped)
    assert keys.VIOLATION.get(options.result) == ""


def test_replan_discards_hand_shaped_orbit(options, planned_cube):
    planned = read_curve_elevations()
    raise_curve_point(7)
    bpy.ops.actr.replan()
    assert read_curve_elevations() == pytest.approx(planned)
    assert not keys.IS_HAND_SHAPED.get(options.result)


def test_compare_draws_and_scores_baselines(options, planned_cube, fake_worker):
    bpy.ops.actr.compare_orbits()
    static, random, paper = keys.BASELINE_SUMMARY.get(options.result).splitlines()
    assert (random[:6], paper[:5], len(find_object("rivals").data.splines)) == ("Random", "Paper", 3)
    assert float(static.split()[2].rstrip("%,")) == pytest.approx(100 * 4 / 6, abs=0.5)


def test_changing_limit_discards_comparison_and_heatmap(options, planned_cube):
    bpy.ops.actr.compare_orbits()
    bpy.ops.actr.coverage()
    options.lowest = 0
    assert list_roles() == ["blocks", "camera", "orbit", "root"]
    assert (keys.BASELINE_SUMMARY.get(options.result), options.coverage) == ("", "")
    assert not [image for image in bpy.data.images if image.name.startswith("Coverage")]


def test_live_edit_empties_comparison(options, planned_cube):
    bpy.ops.actr.compare_orbits()
    raise_curve_point(7)
    assert (keys.BASELINE_SUMMARY.get(options.result), len(find_object("rivals").data.splines)) == ("", 0)


@pytest.mark.parametrize(
    ("attribute", "value"),
    [("location", (3, 0, 1)), ("scale", (3, 3, 3)), ("scale", (1, 1, 4)), ("rotation_euler", (0.7, 0, 0))],
)
def test_replan_follows_transformed_mesh(planned_cube, attribute, value):
    setattr(planned_cube, attribute, value)
    bpy.ops.actr.replan()
    assert_orbit_is_centered_on(planned_cube)
    assert compute_world_bounds(find_object("blocks"))[:, 2] == pytest.approx(
        compute_world_bounds(planned_cube)[:, 2], rel=0.15, abs=0.15
    )


def test_replan_follows_mesh_after_applying_its_location(planned_cube):
    planned_cube.location.x = 3
    bpy.ops.object.transform_apply()
    bpy.ops.actr.replan()
    assert_orbit_is_centered_on(planned_cube)


def test_replan_keeps_block_edits_of_moved_mesh(planned_cube):
    select_blocks(lambda center: center.z > -0.8)
    bpy.ops.actr.weigh_blocks(factor=0)
    bpy.ops.object.mode_set(mode="OBJECT")
    planned_cube.location.x = 3
    bpy.ops.actr.replan()
    assert read_curve_elevations().max() <= 0


def test_replan_follows_moved_draft_and_leaves_it_in_place(draft):
    draft.location.x = 3
    bounds = compute_world_bounds(draft)
    bpy.ops.actr.replan()
    assert_orbit_is_centered_on(draft)
    assert compute_world_bounds(draft) == pytest.approx(bounds, abs=1e-5)


def test_changing_limit_on_stretched_mesh_asks_for_replan(options, planned_cube):
    planned_cube.scale.z, options.lowest = 4, 0
    assert "Press Replan" in status.error
