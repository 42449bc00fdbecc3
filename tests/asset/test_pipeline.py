import errno
import json
import os
import struct
from pathlib import Path

import bpy
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from actr.core.arrays import to_pixels
from actr.core.assets import ExportRequest, ExportSettings
from actr.core.errors import ActrError
from actr.core.geometry.color import to_srgb
from actr.core.geometry.ray_casting import RayCaster
from actr.core.io.result_directory import ResultDirectory
from actr.core.mesh import Material, Mesh
from actr.core.orbits import Viewpoint
from actr.export.mesh_formats import decode_glb, encode_glb
from actr_render.asset.pipeline import export_asset
from actr_render.data import materials
from actr_render.props import MeshArrays
from support import shapes
from support.commands import run_actr
from support.normal_rendering import compute_mean_angle, import_asset, render_normals

RED, BLUE = (200, 30, 30), (30, 30, 200)


def write_two_tone_glb(path, mesh):
    """Write `mesh` with a texture that is red above the middle of its height and blue below."""
    heights = (mesh.vertices[mesh.faces, 2] - mesh.bounds[0, 2]) / np.ptp(mesh.bounds[:, 2])
    uv = np.stack([np.full(heights.shape, 0.5), 0.05 + 0.9 * heights], axis=-1)
    texture = np.repeat(np.array([[RED] * 64, [BLUE] * 64], np.uint8), 32, axis=0)
    path.write_bytes(encode_glb(Mesh(mesh.vertices, mesh.faces, uv, Material(texture)), "Mesh"))
    return path


def export_file(path, **settings):
    """Export `path` into `out` beside it, and return the report and the first asset file."""
    report = export_asset(ExportRequest(path, path.parent / "out", ExportSettings(**{"texture_size": 128} | settings)))
    return report, path.parent / "out" / report.file_names[0]


def read_world_mesh(mesh_object):
    arrays = MeshArrays(mesh_object.data)
    return Mesh(arrays.vertices, arrays.faces, arrays.uv).apply_transform(np.array(mesh_object.matrix_world))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if not path.name.startswith(".")}


@pytest.fixture(scope="module")
def exported_crate(tmp_path_factory):
    """The directory of a dense 2 × 1 × 1 box, turned by 25° and off the origin, exported with every option."""
    box, directory = shapes.build_box((2, 1, 1)).subdivide_to_size(0.15), tmp_path_factory.mktemp("crate")
    vertices = Rotation.from_euler("z", 25, degrees=True).apply(np.array(box.vertices)) + 7
    path = write_two_tone_glb(directory / "old crate.glb", Mesh(vertices, np.array(box.faces)))
    options = ["--faces", 500, "--lods", 3, "--collision", "--height", 0.5, "--texture-size", 256, "--roughness", 0.25]
    run_actr("export", path, "-o", directory / "out", *options, "--format", "glb", "--format", "fbx", "--format", "obj")
    return directory / "out"


@pytest.fixture(params=["glb", "fbx", "obj"])
def crate_objects(exported_crate, request):
    return import_asset(exported_crate / f"old_crate.{request.param}")


@pytest.fixture
def box_path(tmp_path):
    return write_two_tone_glb(tmp_path / "box.glb", shapes.join_parts(shapes.build_box()))


def test_export_names_nodes_for_engines(crate_objects):
    assert set(crate_objects) == {"old_crate_LOD0", "old_crate_LOD1", "old_crate_LOD2", "UCX_old_crate_00"}


def test_export_squares_scales_and_grounds_every_node(crate_objects):
    for mesh_object in crate_objects.values():
        expected_bounds = np.array([[-0.5, -0.25, 0], [0.5, 0.25, 0.5]])
        tolerance = 0.02 if mesh_object.name.startswith("UCX") else 1e-3
        assert read_world_mesh(mesh_object).bounds == pytest.approx(expected_bounds, abs=tolerance)


def test_export_keeps_flat_faces_within_halving_budgets(crate_objects):
    for level, face_budget in enumerate((500, 250, 125)):
        mesh = read_world_mesh(crate_objects[f"old_crate_LOD{level}"])
        assert len(mesh.faces) <= face_budget
        assert mesh.areas @ np.abs(mesh.normals).max(axis=1) == pytest.approx(2.5, rel=1e-3)


def test_export_textures_reimport_on_every_lod(crate_objects):
    for level in range(3):
        mesh_object = crate_objects[f"old_crate_LOD{level}"]
        shader = mesh_object.active_material.node_tree.nodes["Principled BSDF"]
        image = shader.inputs["Base Color"].links[0].from_node.image
        texture = (np.reshape(image.pixels[:], (*image.size, 4))[::-1, :, :3] * 255).round()
        mesh = read_world_mesh(mesh_object)
        mesh = Mesh(mesh.vertices, mesh.faces, mesh.uv, Material(texture))
        points = mesh.sample_surface(300)
        heights, colors = mesh.compute_points(*points)[:, 2], mesh.sample_colors(*points)
        assert np.abs(colors[heights > 0.28] - RED).max() <= 2
        assert np.abs(colors[heights < 0.22] - BLUE).max() <= 2
        assert shader.inputs["Normal"].links[0].from_node.type == "NORMAL_MAP"


def test_glb_has_tangents_occlusion_and_identity_transforms(exported_crate):
    content = (exported_crate / "old_crate.glb").read_bytes()
    document = json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])
    primitives = {mesh["name"]: mesh["primitives"][0] for mesh in document["meshes"]}
    material = document["materials"][primitives["old_crate_LOD0"]["material"]]
    assert "TANGENT" in primitives["old_crate_LOD0"]["attributes"]
    assert "material" not in primitives["UCX_old_crate_00"]
    assert {"normalTexture", "occlusionTexture"} <= material.keys()
    assert all(node.keys() == {"name", "mesh"} for node in document["nodes"])


def test_export_writes_roughness_override(exported_crate):
    assert np.unique(Image.open(exported_crate / "old_crate_Roughness.png")).tolist() == [64]


def test_normal_map_halves_shading_error_in_cycles(tmp_path):
    ball = shapes.join_parts(shapes.build_ball(subdivisions=5))
    bumpy = Mesh(ball.vertices * (1 + 0.02 * np.sin(14 * ball.vertices).prod(axis=1, keepdims=True)), ball.faces)
    import_asset(path := write_two_tone_glb(tmp_path / "bumpy.glb", bumpy))
    cameras = [Viewpoint.from_mesh(bumpy).get_camera(20, azimuth).with_size(96, 96) for azimuth in (0, 170)]
    expected_normals, errors = render_normals(cameras), []
    report, asset_path = export_file(path, face_budget=500, texture_size=256, align=False)
    for use_normal_map in (False, True):
        import_asset(asset_path)["bumpy_LOD0"].location = -np.array(report.matrix)[:3, 3]
        errors.append(compute_mean_angle(render_normals(cameras, use_normal_map), expected_normals))
    assert errors[1] < 0.4 * errors[0]


def test_export_carries_input_normal_map(tmp_path, box_path):
    material = import_asset(box_path)["Mesh"].active_material
    bpy.data.objects.remove(bpy.data.objects["Mesh"])
    bpy.ops.mesh.primitive_uv_sphere_add(segments=24, ring_count=12, location=(0, 0, 1))
    bpy.ops.object.shade_smooth()
    bpy.context.object.data.materials.append(material)
    normal_map = material.node_tree.nodes.new("ShaderNodeNormalMap")
    normal_map.inputs["Color"].default_value = (0.7, 0.35, 0.93, 1)
    material.node_tree.links.new(normal_map.outputs[0], material.node_tree.nodes["Principled BSDF"].inputs["Normal"])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "ball.blend"))
    cameras = [Viewpoint.from_mesh(read_world_mesh(bpy.context.object)).get_camera(0, 30).with_size(64, 64)]
    expected_normals = render_normals(cameras)
    import_asset(export_file(tmp_path / "ball.blend", texture_size=256, align=False)[1])
    assert compute_mean_angle(render_normals(cameras), expected_normals) < 5


def test_collision_hulls_are_convex_and_leave_opening_free(tmp_path):
    legs = [shapes.build_box((0.3, 1, 1), (x, 0, 0.5)) for x in (-1, 1)]
    path = write_two_tone_glb(
        tmp_path / "arch.glb", shapes.join_parts(*legs, shapes.build_box((2.3, 1, 0.3), (0, 0, 1.15)))
    )
    hull_objects = import_asset(export_file(path, collision=True)[1]).items()
    hulls = [read_world_mesh(hull) for name, hull in hull_objects if name.startswith("UCX_arch_")]
    solids = [trimesh.Trimesh(hull.vertices, hull.faces) for hull in hulls]
    assert all(solid.is_volume and solid.volume == pytest.approx(solid.convex_hull.volume, 1e-3) for solid in solids)
    assert sum(solid.volume for solid in solids) == pytest.approx(0.3 * 4.3, rel=0.3)
    assert not any(RayCaster(hull).cast_rays(np.array([0, -2, 0.4]), np.array([[0, 1.0, 0]])).hit[0] for hull in hulls)


def test_export_meets_budget_for_many_separate_parts(tmp_path):
    balls = [shapes.build_ball(0.6, center, 1) for center in np.indices((4, 4, 4)).reshape(3, -1).T]
    report, asset_path = export_file(
        write_two_tone_glb(tmp_path / "pile.glb", shapes.join_parts(*balls)), face_budget=40
    )
    mesh = decode_glb(asset_path.read_bytes(), "pile")
    assert len(mesh.faces) <= 40
    assert np.ptp(mesh.bounds, axis=0) == pytest.approx([4.2] * 3, rel=0.25)
    assert "Raise faces" in report.warnings[0]


def test_export_replaces_zero_area_face_and_stays_closed(tmp_path):
    box = shapes.join_parts(shapes.build_box())
    (first, second, third), middle = box.faces[0], len(box.vertices)
    faces = np.vstack([box.faces[1:], [[first, middle, third], [middle, second, third], [first, second, middle]]])
    mesh = Mesh(np.vstack([box.vertices, box.vertices[[first, second]].mean(axis=0)]), faces)
    exported = decode_glb(export_file(write_two_tone_glb(tmp_path / "box.glb", mesh))[1].read_bytes(), "box")
    assert exported.areas.min() > 0.1
    assert trimesh.Trimesh(exported.vertices, exported.faces).is_watertight


def test_export_keeps_vertex_colors_of_open_sheet(tmp_path):
    sheet = trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [1, 0, 1]], [[0, 1, 2]], vertex_colors=[(*RED, 255)] * 3)
    sheet.export(tmp_path / "sheet.ply")
    report, asset_path = export_file(tmp_path / "sheet.ply", collision=True, formats=("obj",))
    assert report.hull_count >= 1
    assert np.abs(np.asarray(Image.open(asset_path.with_name("sheet_BaseColor.png")), int) - RED).max() <= 1


def test_export_delights_result_and_keeps_lit_texture(tmp_path):
    (directory := tmp_path / "ball").mkdir()
    ball, heights = shapes.join_parts(shapes.build_ball(subdivisions=3)), np.linspace(1, -1, 64)
    uv = np.stack([np.full(ball.faces.shape, 0.5), 0.5 + 0.499 * ball.vertices[ball.faces, 2]], axis=-1)
    lit = np.tile(to_pixels(to_srgb(0.5 * (0.35 + 0.65 * np.maximum(heights, 0))))[:, None, None], (1, 4, 3))
    with ResultDirectory(directory, "ball", ["mesh.glb"]).publish_files({}) as write_file:
        write_file("mesh.glb", encode_glb(Mesh(ball.vertices, ball.faces, uv, Material(lit)), "Mesh"))
    asset_path = export_file(directory, formats=("fbx",))[1]
    delit, kept = (np.asarray(Image.open(asset_path.with_name(f"ball_{name}.png"))) for name in ("BaseColor", "Lit"))
    assert (kept.min(), kept.max()) == pytest.approx((lit.min(), lit.max()), abs=2)
    assert delit.std() < 0.25 * kept.std()


def test_export_rejects_procedural_base_color(tmp_path, box_path):
    tree = materials.ensure_node_tree(import_asset(box_path)["Mesh"].active_material)
    noise = tree.nodes.new("ShaderNodeTexNoise")
    tree.links.new(noise.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Base Color"])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "noise.blend"))
    with pytest.raises(ActrError, match="Noise Texture"):
        export_file(tmp_path / "noise.blend")


def test_invalid_input_keeps_last_export(box_path):
    directory = export_file(box_path)[1].parent
    expected_files = read_files(directory)
    box_path.write_bytes(box_path.read_bytes()[:200])
    with pytest.raises(ActrError, match=r"box\.glb"):
        export_file(box_path)
    assert read_files(directory) == expected_files


def test_full_disk_keeps_last_export(box_path, monkeypatch):
    directory = export_file(box_path, formats=("obj",))[1].parent
    expected_files, write_bytes = read_files(directory), Path.write_bytes

    def write_until_full(path, content):
        if path.is_relative_to(directory) and len(list(path.parent.iterdir())) >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(OSError, match="space"):
        export_file(box_path, formats=("obj",), height=3)
    assert read_files(directory) == expected_files


def test_export_never_overwrites_its_input(box_path):
    content = box_path.read_bytes()
    with pytest.raises(ActrError, match="is an input"):
        export_asset(ExportRequest(box_path, box_path.parent, ExportSettings(texture_size=128)))
    assert box_path.read_bytes() == content


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"face_budget": 3}, "faces is 3"),
        ({"height": float("nan")}, "height is nan"),
        ({"formats": ("stl",)}, "format 'stl'"),
        ({"texture_size": 1000}, "texture size '1000'"),
    ],
)
def test_export_settings_reject_invalid_value(settings, message):
    with pytest.raises(ActrError, match=message):
        ExportSettings(**settings)
