import bpy
import numpy as np
import pytest
from PIL import Image

from actr.core import coverage
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.io.selection import Selection
from actr_render.data import images, materials, meshes
from actr_render.props import open_prop, scene_prop
from actr_render.renderer import CyclesRenderer, build_scene
from support import shapes
from support.scenes import add_primitive, create_checker_material, export_scene, render_plain_view


def test_scene_prop_matches_blender_render(scene, tmp_path):
    parent = add_primitive("cube", "Smoothed", size=1.5, rotation=(0, 0.4, 0))
    parent.scale = (-1, 1, 1.6)
    parent.modifiers.new("Smooth", "SUBSURF").show_viewport = False
    add_primitive("cylinder", "Sheared", radius=0.3, location=(1.2, 0, 0), rotation=(0, 0.8, 0)).parent = parent
    add_primitive("cone", "Not rendered", location=(0, -1, 1)).hide_render = True
    add_primitive("torus", "Only rendered", location=(1.5, 0, 1.5), rotation=(1.2, 0, 0)).hide_viewport = True
    kit, bolt = bpy.data.collections.new("Kit"), add_primitive("ico_sphere", "Bolt", radius=0.4)
    scene.collection.objects.unlink(bolt)
    kit.objects.link(bolt)
    for x in (-2, 2):
        bpy.ops.object.collection_instance_add(collection="Kit", location=(x, 0, -1.8))
    bpy.ops.object.text_add(location=(-2.5, 0, 1.7), rotation=(1.5, 0, 0))
    camera = shapes.create_camera(10, 10, 9, 40, 160)
    with scene_prop(scene.objects) as prop:
        measured, actual = (
            RayCaster(prop.mesh).cast_camera_rays(camera).hit,
            CyclesRenderer(prop, flat=True).render_view(camera, 16),
        )
    bpy.ops.object.camera_add()
    scene.camera, scene.render.engine, scene.render.film_transparent = bpy.context.object, "CYCLES", True
    scene.cycles.use_denoising, scene.cycles.filter_width = False, 0.01
    render_plain_view(scene, camera, tmp_path / "expected.png", 1)
    expected = np.asarray(Image.open(tmp_path / "expected.png"))[..., 3] > 127
    assert shapes.compute_iou(measured, expected) > 0.995
    assert shapes.compute_iou(actual[..., 3] > 127, expected) > 0.96


def test_coverage_matches_uvs_rendered_by_blender(scene, tmp_path):
    ring = add_primitive("torus", "Ring", rotation=(0.5, 0.2, 0), minor_radius=0.4)
    material = bpy.data.materials.new("UV")
    tree = materials.ensure_node_tree(material)
    tree.links.new(tree.nodes.new("ShaderNodeTexCoord").outputs["UV"], tree.get_output_node("CYCLES").inputs["Surface"])
    ring.data.materials.append(material)
    views, marked = [shapes.create_camera(10, azimuth, 5, 36, 700) for azimuth in (0, 40)], np.zeros((96, 96), bool)
    with scene_prop([ring]) as prop:
        (tile,) = coverage.measure(prop.mesh, views, resolution=96).tiles
        renderer = build_scene(prop, flat=False)
        renderer.render.image_settings.file_format, renderer.render.image_settings.color_depth = "OPEN_EXR", "32"
        renderer.cycles.filter_width = 0.01
        for view in views:
            render_plain_view(renderer, view, tmp_path / "uv.exr", 1)
            rendered = images.read_exr(tmp_path / "uv.exr")
            u, v = (rendered[rendered[..., 3] > 0.99][:, :2] * 96).astype(int).clip(0, 95).T
            marked[v, u] = True
    assert marked[tile.first_visible.well_seen < coverage.NEVER].mean() > 0.999
    assert shapes.compute_iou(marked, tile.first_visible.seen < coverage.NEVER) > 0.94


def test_open_prop_selects_objects_by_name_with_children(scene, tmp_path):
    crate = add_primitive("cube", "Crate")
    add_primitive("cube", "Lid", location=(0, 0, 2)).parent = crate
    add_primitive("cube", "UCX_Crate", size=9)
    add_primitive("plane", "Ground", size=50)
    path = export_scene(tmp_path / "kit.glb")
    for selection in (Selection(objects=("crate",)), Selection(exclude=("UCX_*", "Ground"))):
        with open_prop(path, selection) as prop:
            assert prop.mesh.bounds.tolist() == [[-1, -1, -1], [1, 1, 3]]
    with (
        pytest.raises(ActrError, match=r"no object named 'Barrel'.*Crate, Ground"),
        open_prop(path, Selection(("Barrel",))),
    ):
        pass


def test_scene_prop_reads_uv_map_and_repeat_mode(scene):
    card = add_primitive("plane", "Card")
    card.data.uv_layers.new(name="Lightmap").uv.foreach_set("vector", np.float32([1, 0, 2, 0, 2, 1, 1, 1]))
    with scene_prop([card]) as default, scene_prop([card], "Lightmap") as selected:
        assert (default.mesh.uv.max(), selected.mesh.uv.max(), default.layouts.repeats.tolist()) == (1, 2, [False])
    card.data.materials.append(create_checker_material()[0])
    with scene_prop([card]) as prop:
        assert prop.layouts.repeats.tolist() == [True]
    card.active_material.node_tree.nodes["Image Texture"].image = bpy.data.images.new("Tiles", 4, 4, tiled=True)
    with scene_prop([card]) as prop:
        assert prop.layouts.repeats.tolist() == [False]
    with pytest.raises(ActrError, match="Lightmap, UVMap"), scene_prop([card], "Other"):
        pass


def test_scene_prop_reads_edit_mode_changes(scene):
    cube = add_primitive("cube", "Cube")
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.subdivide()
    with scene_prop([cube]) as prop:
        assert prop.mesh.uv.shape == (48, 3, 2)
    assert cube.mode == "EDIT"


def test_scene_prop_drops_loose_vertices(scene):
    data = meshes.create_mesh("Stray", np.vstack([np.eye(3), [99, 0, 0]]), np.array([[0, 1, 2]]))
    scene.collection.objects.link(bpy.data.objects.new("Stray", data))
    with scene_prop(scene.objects) as prop:
        assert prop.mesh.size == 1


def test_open_prop_rejects_exclude_pattern_without_match(scene, tmp_path):
    add_primitive("cube", "Crate")
    path = export_scene(tmp_path / "crate.glb")
    with pytest.raises(ActrError, match="no object named 'Lid"), open_prop(path, Selection(exclude=("Lid*",))):
        pass


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Crate", "UCX_Crate_00", "UBX_Crate", "Crate-colonly", "Crate_Collider.001"], ["Crate"]),
        (["Crate-col", "Lid-convcol", "Colonnade"], ["Colonnade", "Crate-col", "Lid-convcol"]),
        (["Rock_LOD0", "Rock_LOD1", "Rock_LOD2"], ["Rock_LOD0"]),
        (["Rock", "Rock_lod1", "Lodge1"], ["Lodge1", "Rock"]),
        (["Body_LOD0", "Wheel_LOD0", "Car_LOD1"], ["Body_LOD0", "Wheel_LOD0"]),
        (["Rock_LOD2", "Rock_LOD3"], ["Rock_LOD2"]),
        (["UCX_Crate"], ["UCX_Crate"]),
    ],
)
def test_scene_prop_omits_and_names_collision_meshes_and_lower_lods(scene, names, expected):
    objects = [add_primitive("cube", name) for name in names]
    with scene_prop(objects) as prop, scene_prop(objects, keep_all=True) as everything:
        assert sorted(instance.name for instance in prop.snapshot.instances) == expected
        assert all(name in prop.notes[0] for name in {*names} - {*expected})
        assert (len(everything.mesh.faces), everything.notes) == (12 * len(names), ())


def test_open_prop_keeps_auxiliary_object_selected_by_exact_name(scene, tmp_path):
    for name in ("Crate", "UCX_Crate"):
        add_primitive("cube", name)
    with open_prop(export_scene(tmp_path / "crate.glb"), Selection(("Crate", "UCX_Crate"))) as prop:
        assert len(prop.mesh.faces) == 24


@pytest.mark.parametrize(
    ("name", "scale", "height", "is_ground"),
    [
        ("Plane", (10, 10, 0), -1, True),
        ("Slab", (10, 10, 0.1), -1.05, True),
        ("Floor", (2, 2, 0.02), -1, True),
        ("Tray", (2, 2, 0.02), -1, False),
        ("Tabletop", (10, 10, 0.1), 1, False),
        ("Wall", (10, 0.1, 10), 0, False),
    ],
)
def test_scene_prop_omits_only_wide_flat_object_under_prop(scene, name, scale, height, is_ground):
    add_primitive("cube", "Crate")
    add_primitive("cube", name, location=(0, 0, height)).scale = scale
    with scene_prop(scene.objects) as prop:
        assert len(prop.mesh.faces) == (12 if is_ground else 24)
        assert (f"ground plane ({name})" in "".join(prop.notes)) == is_ground


def test_open_prop_omits_ground_plane_merged_into_mesh(scene, tmp_path):
    add_primitive("cube", "Crate", location=(0, 0, 1))
    add_primitive("plane", "Plane", size=20)
    with open_prop(export_scene(tmp_path / "merged.stl")) as prop:
        assert (prop.mesh.bounds.tolist(), "ground plane" in prop.notes[-1]) == ([[-1, -1, 0], [1, 1, 2]], True)


def test_scene_prop_wraps_untextured_uvs_outside_udim_range(scene):
    card = add_primitive("plane", "Card")
    card.data.uv_layers[0].uv.foreach_set("vector", np.float32([-20, -20, 20, -20, 20, 20, -20, 20]))
    with scene_prop([card]) as prop:
        assert prop.layouts.repeats.tolist() == [True]
