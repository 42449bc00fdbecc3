"""Reading the user's materials, and creating ours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Pixels
from actr.core.geometry.color import to_linear
from actr_render.data.snapshot import Snapshot


def ensure_node_tree(block: Any) -> Any:
    """Return the node tree of a material or a world, creating it if needed."""
    if bpy.app.version < (5, 0):
        block.use_nodes = True
    return block.node_tree


def _has_nodes(material: Any) -> bool:
    return bpy.app.version >= (5, 0) or bool(material.use_nodes)


def _iter_upstream_nodes(nodes: list[Any]) -> Iterator[Any]:
    """Yield `nodes` and all nodes that feed them, also inside groups."""
    visited = set()
    while nodes:
        node = nodes.pop()
        if node not in visited:
            visited.add(node)
            yield node
            nodes += [link.from_node for socket in node.inputs for link in socket.links]
            if node.type == "GROUP" and node.node_tree:
                nodes += [inner for inner in node.node_tree.nodes if inner.type == "GROUP_OUTPUT"]


def get_output_node(material: Any) -> Any:
    """Return the output node that Cycles uses, or None if `material` is None or has no nodes."""
    return material.node_tree.get_output_node("CYCLES") if material and _has_nodes(material) else None


def list_images(material: Any) -> list[Any]:
    """Return the images that are connected to the output of `material`."""
    output = get_output_node(material)
    return [node.image for node in _iter_upstream_nodes([output] if output else []) if getattr(node, "image", None)]


def list_image_files(image: Any) -> list[Path]:
    """Return the files that `image` is read from, one for each UDIM tile. A packed or generated image has none."""
    if image.source not in ("FILE", "TILED") or image.packed_files or image.is_dirty:
        return []
    pattern, paths = bpy.path.abspath(image.filepath, library=image.library) or image.name, []
    for tile in image.tiles:
        row, column = divmod(tile.number - 1001, 10)
        paths.append(Path(pattern.replace("<UDIM>", str(tile.number)).replace("<UVTILE>", f"u{column + 1}_v{row + 1}")))
    return paths


def list_missing_textures(materials: Iterable[Any]) -> list[str]:
    images = {image for material in materials for image in list_images(material)}
    return sorted({str(path) for image in images for path in list_image_files(image) if not path.is_file()})


def _prepare_principled_node(material: Any) -> Any:
    shader = next(node for node in ensure_node_tree(material).nodes if node.type == "BSDF_PRINCIPLED")
    shader.inputs["Roughness"].default_value = 0.8
    return shader


def create_plain_material(name: str, color: Pixels) -> bpy.types.Material:
    """Create a material of one (3) sRGB `color`, for Solid view and for renders."""
    material: Any = bpy.data.materials.new(name)
    material.diffuse_color = _prepare_principled_node(material).inputs["Base Color"].default_value = (
        *to_linear(color / 255),
        1,
    )
    return material


def _create_node_material(name: str, node_type: str, **settings: object) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    tree = ensure_node_tree(material)
    node = tree.nodes.new(node_type)
    node.location = (-400, 300)
    for setting, value in settings.items():
        setattr(node, setting, value)
    tree.links.new(node.outputs["Color"], _prepare_principled_node(material).inputs["Base Color"])
    tree.nodes.active = node
    return material


def create_textured_material(name: str, image: bpy.types.Image, interpolation: str = "Linear") -> bpy.types.Material:
    return _create_node_material(name, "ShaderNodeTexImage", image=image, interpolation=interpolation)


def create_default_material(mesh: Any) -> bpy.types.Material:
    """For faces with no material: their vertex colors, as in a PLY, or light gray."""
    if mesh.color_attributes:
        return _create_node_material("ACT-R", "ShaderNodeVertexColor", layer_name=mesh.color_attributes[0].name)
    return create_plain_material("ACT-R", np.full(3, 215, np.uint8))


def _copy_input(tree: Any, source: Any, target: Any) -> None:
    if source.links:
        tree.links.new(source.links[0].from_socket, target)
    else:
        target.default_value = source.default_value


def _replace_shaders_with_emission(tree: Any, snapshot: Snapshot) -> None:
    """Replace each surface shader by an emission of its color, keeping its alpha."""
    for node in list(tree.nodes):
        if node.type == "GROUP" and node.node_tree:
            node.node_tree = snapshot.track_temporary(node.node_tree.copy())
            _replace_shaders_with_emission(node.node_tree, snapshot)
        elif node.type.startswith(("BSDF_", "SUBSURFACE")) and node.type != "BSDF_TRANSPARENT":
            emission, mix = tree.nodes.new("ShaderNodeEmission"), tree.nodes.new("ShaderNodeMixShader")
            if color := node.inputs.get("Base Color") or node.inputs.get("Color"):
                _copy_input(tree, color, emission.inputs["Color"])
            mix.inputs[0].default_value = 1
            if alpha := node.inputs.get("Alpha"):
                _copy_input(tree, alpha, mix.inputs[0])
            tree.links.new(tree.nodes.new("ShaderNodeBsdfTransparent").outputs[0], mix.inputs[1])
            tree.links.new(emission.outputs[0], mix.inputs[2])
            for target in [link.to_socket for link in node.outputs[0].links]:
                tree.links.new(mix.outputs[0], target)


def create_unlit_material(material: Any, snapshot: Snapshot) -> bpy.types.Material:
    """Create a temporary copy of `material` that emits its base color."""
    if _has_nodes(material):
        copy = snapshot.track_temporary(material.copy())
    else:
        copy = snapshot.track_temporary(bpy.data.materials.new("ACT-R"))
        _prepare_principled_node(copy).inputs["Base Color"].default_value = material.diffuse_color
    _replace_shaders_with_emission(copy.node_tree, snapshot)
    copy.cycles.emission_sampling = "NONE"
    return copy
