import json
from dataclasses import replace

import bpy
import numpy as np
import pytest
import trimesh
from PIL import Image

from actr.batch.texture_task import handle_request
from actr.core.arrays import to_pixels
from actr.core.errors import ActrError
from actr.core.texturing.requests import TextureRequest
from actr_render.data.importers import open_file
from actr_render.texturing.scene_textures import SceneTextures
from support import shapes

CUBE = shapes.join_parts(shapes.build_box((1, 1, 1)))
FRONT_CAMERAS = [shapes.create_camera(10, azimuth, 3, 40, 200) for azimuth in (-20, 20)]
BLUE, YELLOW = (20, 40, 200), (220, 200, 30)


@pytest.fixture
def views_path(tmp_path):
    return shapes.write_views(tmp_path / "views", shapes.render_patterned_views(CUBE, FRONT_CAMERAS))


@pytest.fixture
def cube(scene):
    bpy.ops.mesh.primitive_cube_add(size=1)
    return bpy.context.object


def add_material(member, name, image_path=None):
    from actr_render.data import materials

    if image_path is None:
        material = materials.create_plain_material(name, np.array(YELLOW))
    else:
        material = materials.create_textured_material(name, bpy.data.images.load(str(image_path)))
    member.data.materials.append(material)
    return material


def save_scene(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return path


def bake_and_open(mesh_path, views_path):
    """Return the report, and the textures of the written GLB as Blender imports it."""
    output_directory = views_path.parent / "out"
    report = handle_request(TextureRequest(mesh_path, views_path, output_directory, 256))
    open_file(output_directory / "mesh.glb")
    return report, SceneTextures.from_objects(list(bpy.context.scene.objects)).textured


def assert_front_baked_and_back_kept(textured, expected_back_color):
    faces, barycentrics = textured.mesh.sample_surface(3000)
    points, colors = textured.mesh.compute_points(faces, barycentrics), textured.sample_maps(faces, barycentrics)[0]
    is_inner = np.abs(points[:, [0, 2]]).max(axis=1) < 0.45
    is_front, is_back = is_inner & (points[:, 1] < -0.49), is_inner & (points[:, 1] > 0.49)
    assert np.abs(colors - shapes.compute_pattern_colors(points))[is_front].mean() < 0.015
    assert np.abs(to_pixels(colors[is_back]) - np.array(expected_back_color)).max() <= 1


def test_keeps_geometry_uvs_materials_and_input_image(cube, views_path, tmp_path):
    Image.new("RGB", (384, 256), BLUE).save(image_path := tmp_path / "blue.png")
    content = image_path.read_bytes()
    add_material(cube, "Textured", image_path)
    add_material(cube, "Plain")
    next(polygon for polygon in cube.data.polygons if polygon.normal.z > 0.9).material_index = 1
    expected = SceneTextures.from_objects([cube]).textured.mesh
    _, textured = bake_and_open(save_scene(tmp_path / "cube.blend"), views_path)
    assert_front_baked_and_back_kept(textured, BLUE)
    corners, expected_corners = (
        np.unique(np.dstack([mesh.vertices[mesh.faces], mesh.uv]).reshape(-1, 5).round(5), axis=0)
        for mesh in (textured.mesh, expected)
    )
    assert corners == pytest.approx(expected_corners)
    assert {material.name for material in bpy.data.materials} == {"Textured", "Plain"}
    assert image_path.read_bytes() == content


def test_bakes_each_udim_tile(cube, views_path, tmp_path):
    for number, color in ((1001, YELLOW), (1002, BLUE)):
        Image.new("RGB", (256, 256), color).save(tmp_path / f"tile.{number}.png")
    image = add_material(cube, "Tiled", tmp_path / "tile.1001.png").node_tree.nodes.active.image
    image.source = "TILED"
    image.reload()
    for polygon in cube.data.polygons:
        for index in polygon.loop_indices if abs(polygon.normal.y) > 0.9 else ():
            cube.data.uv_layers[0].uv[index].vector[0] += 1
    _, textured = bake_and_open(save_scene(tmp_path / "cube.blend"), views_path)
    assert_front_baked_and_back_kept(textured, BLUE)
    assert sorted(path.name for path in (tmp_path / "out/seen").iterdir()) == ["1-Tiled.1001.png", "2-Tiled.1002.png"]


def test_unwraps_mesh_without_uvs_and_keeps_vertex_colors(scene, views_path, tmp_path):
    trimesh.Trimesh(CUBE.vertices, CUBE.faces, vertex_colors=[*BLUE, 255]).export(mesh_path := tmp_path / "cube.ply")
    report, textured = bake_and_open(mesh_path, views_path)
    assert_front_baked_and_back_kept(textured, BLUE)
    assert any("was unwrapped" in warning for warning in report.warnings)
    assert json.loads((tmp_path / "out/result.json").read_text())["fit"]["texture_seen"] == report.seen_fraction
    assert 1 / 6 <= report.seen_fraction < 3 / 6


def test_base_color_factor_tints_only_what_no_view_shows(cube, views_path, tmp_path):
    Image.new("RGB", (256, 256), "white").save(tmp_path / "white.png")
    add_material(cube, "Tinted", tmp_path / "white.png")
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "cube.gltf"), export_format="GLTF_SEPARATE")
    document = json.loads((tmp_path / "cube.gltf").read_text())
    document["materials"][0]["pbrMetallicRoughness"]["baseColorFactor"] = [1, 0, 0, 1]
    (tmp_path / "cube.gltf").write_text(json.dumps(document))
    assert_front_baked_and_back_kept(bake_and_open(tmp_path / "cube.gltf", views_path)[1], (255, 0, 0))


def test_cameras_that_miss_write_nothing(cube, views_path, tmp_path):
    cube.location.z = 30
    with pytest.raises(ActrError, match="2 of 2 views miss the mesh"):
        bake_and_open(save_scene(tmp_path / "cube.blend"), views_path)
    assert not (tmp_path / "out/mesh.glb").exists()


def test_procedural_base_color_is_rejected(cube, views_path, tmp_path):
    tree = add_material(cube, "Noisy").node_tree
    tree.links.new(tree.nodes.new("ShaderNodeTexNoise").outputs["Color"], tree.nodes["Principled BSDF"].inputs[0])
    with pytest.raises(ActrError, match="Noisy is procedural"):
        bake_and_open(save_scene(tmp_path / "cube.blend"), views_path)


def test_views_without_cameras_are_rejected(cube, views_path, tmp_path):
    (views_path / "transforms.json").unlink()
    with pytest.raises(ActrError, match="expected views with cameras"):
        bake_and_open(save_scene(tmp_path / "cube.blend"), views_path)


def test_api_bakes_in_another_process(cube, views_path, tmp_path):
    from actr import api

    report = api.texture(save_scene(tmp_path / "cube.blend"), views_path, tmp_path / "out", texture_size=256)
    assert report.view_count == 2
    assert (tmp_path / "out/mesh.glb").is_file()
    assert not cube.data.materials


def test_texture_size_out_of_range_is_rejected(tmp_path):
    with pytest.raises(ActrError, match="texture_size is 9"):
        replace(TextureRequest(tmp_path, tmp_path, tmp_path), texture_size=9)
