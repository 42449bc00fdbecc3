from dataclasses import replace

import bpy
import numpy as np
import pytest
from PIL import Image

from actr.core import coverage
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Material
from actr_render import ground_truth, headless
from actr_render.data import images, materials
from actr_render.props import open_prop, scene_prop
from actr_render.renderer import CyclesRenderer
from support import shapes
from support.scenes import add_primitive, create_checker_material, export_scene, get_principled_inputs

CAMERA = shapes.create_camera(0, 0, 2, 90, 128)


def add_card(name, material, y=0):
    """Add a card that faces CAMERA. At y = 0 it fills the central 64 × 64 pixels."""
    card = add_primitive("plane", name, location=(0, y, 0), rotation=(np.pi / 2, 0, 0))
    card.data.materials.append(material)
    return card


def add_mapping(material, vector_type="POINT"):
    tree = material.node_tree
    mapping = tree.nodes.new("ShaderNodeMapping")
    mapping.vector_type = vector_type
    for index, value in enumerate([(0.3, 0.1, 0), (0, 0, 0.4), (1.5, 0.7, 1)], 1):
        mapping.inputs[index].default_value = value
    tree.links.new(tree.nodes.new("ShaderNodeUVMap").outputs[0], mapping.inputs[0])
    tree.links.new(mapping.outputs[0], tree.nodes["Image Texture"].inputs["Vector"])


def create_cutout_material(extension="REPEAT"):
    pixels = np.full((4, 4, 4), 255, np.uint8)
    pixels[..., 3] = np.random.default_rng(1).integers(0, 2, (4, 4)) * 255
    image = images.create_image("Leaf", pixels)
    image.pack()
    material = materials.create_textured_material("Leaf", image, "Closest")
    texture = material.node_tree.nodes["Image Texture"]
    texture.extension = extension
    material.node_tree.links.new(texture.outputs["Alpha"], get_principled_inputs(material)["Alpha"])
    return material, (pixels[..., 3] == 0).mean()


@pytest.mark.parametrize("vector_type", ["POINT", "TEXTURE"])
def test_prop_uvs_address_the_texels_that_cycles_shows(scene, vector_type):
    material, colors = create_checker_material()
    add_mapping(material, vector_type)
    with scene_prop([add_card("Card", material)]) as prop:
        hits = RayCaster(prop.mesh).cast_camera_rays(CAMERA.with_size(256, 256))
        rendered = CyclesRenderer(prop, flat=True).render_view(CAMERA.with_size(256, 256), 1)[hits.hit][:, :3]
    sampled = replace(prop.mesh, material=Material(colors)).sample_colors(hits.faces, hits.barycentrics)
    assert (np.abs(sampled.astype(int) - rendered).max(axis=1) < 30).mean() > 0.9


@pytest.mark.parametrize("extension", ["REPEAT", "MIRROR", "EXTEND"])
def test_rays_pass_where_cycles_shows_cutout_from_gltf(scene, tmp_path, extension):
    material, _ = create_cutout_material(extension)
    add_mapping(material)
    add_card("Card", material)
    with open_prop(export_scene(tmp_path / "card.glb")) as prop:
        alpha = CyclesRenderer(prop, flat=True).render_view(CAMERA, 8)[..., 3]
        hit = RayCaster(prop.mesh).cast_camera_rays(CAMERA).hit
    assert 500 < hit.sum() < 3600
    assert shapes.compute_iou(hit, alpha > 127) > 0.97


def measure_hidden_card(material):
    """Return the coverage of a card directly behind one with `material`, and the prop's notes."""
    objects = [add_card("Front", material), add_card("Back", None, 0.001)]
    with scene_prop(objects) as prop:
        tiles = coverage.measure(prop.mesh, [CAMERA], prop.layouts, 64).tiles
    (tile,) = (tile for tile in tiles if prop.layouts.names[tile.layout] == "Back")
    return (tile.first_visible.seen == 0).mean(), prop.notes


def test_coverage_sees_through_clear_texels_only(scene):
    material, clear_fraction = create_cutout_material()
    assert measure_hidden_card(material)[0] == pytest.approx(clear_fraction, abs=0.01)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"Alpha": 0.2}, 1),
        ({"Alpha": 0.8}, 0),
        ({"Transmission Weight": 1}, 1),
        ({"Transmission Weight": 1, "Metallic": 1}, 0),
    ],
)
def test_coverage_sees_through_glass(scene, inputs, expected):
    material, _ = create_checker_material()
    for name, value in inputs.items():
        get_principled_inputs(material)[name].default_value = value
    assert measure_hidden_card(material) == (expected, ())


def test_coverage_sees_through_glass_inside_node_group(scene):
    group = bpy.data.node_groups.new("Glass", "ShaderNodeTree")
    group.interface.new_socket("Shader", in_out="OUTPUT", socket_type="NodeSocketShader")
    group.links.new(group.nodes.new("ShaderNodeBsdfGlass").outputs[0], group.nodes.new("NodeGroupOutput").inputs[0])
    material, _ = create_checker_material()
    node = material.node_tree.nodes.new("ShaderNodeGroup")
    node.node_tree = group
    material.node_tree.links.new(node.outputs[0], materials.get_output_node(material).inputs["Surface"])
    assert measure_hidden_card(material) == (1, ())


def test_procedural_alpha_is_opaque_with_warning(scene):
    material, _ = create_checker_material()
    noise = material.node_tree.nodes.new("ShaderNodeTexNoise")
    material.node_tree.links.new(noise.outputs[0], get_principled_inputs(material)["Alpha"])
    fraction, (warning,) = measure_hidden_card(material)
    assert (fraction, "Checker" in warning) == (0, True)


def test_mask_and_depth_match_view_behind_clear_pane(scene, tmp_path):
    material, _ = create_checker_material()
    get_principled_inputs(material)["Alpha"].default_value = 0.1
    add_card("Pane", material, -0.5)
    add_card("Card", None)
    look = ground_truth.Look(flat=True, passes=("masks", "depth"), samples=16)
    headless.render(export_scene(tmp_path / "pane.glb"), tmp_path / "out", [CAMERA], look)
    mask, depth = np.asarray(Image.open(tmp_path / "out/masks/00.png")), np.load(tmp_path / "out/depth/00.npy")
    assert shapes.compute_iou(mask > 0, depth > 0) > 0.99
    assert depth[depth > 0] == pytest.approx(np.full(64 * 64, 2), abs=1e-4)
