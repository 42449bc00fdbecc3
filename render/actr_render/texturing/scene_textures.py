"""Reading the base color textures of scene objects, and replacing them by baked copies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Ints, Pixels, to_pixels
from actr.core.errors import ActrError
from actr.core.geometry.color import to_linear, to_srgb
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.texturing.origin import SEEN_CHANNEL, convert_visibility_to_origin
from actr.core.texturing.texels import SurfaceTexels
from actr.core.texturing.textured_mesh import Texture, TexturedMesh
from actr_render.data import materials
from actr_render.data.meshes import read_array
from actr_render.props import MeshArrays, Prop, scene_prop
from actr_render.scene import keys
from actr_render.texturing.base_color import ORIGIN_LABEL, ORIGIN_NODE, SEEN_NODE, BaseColor, add_image_node, find_node
from actr_render.texturing.image_tiles import Tile, create_tiled_image, read_tiles

DEFAULT_TEXTURE_SIZE, MIN_TEXTURE_SIZE = 1024, 64
"""An image smaller than the minimum is a placeholder, and its copy is enlarged to the default."""
ISLAND_MARGIN = 0.004
IS_BAKED = keys.Key("actr_baked", bool, False)
"""On an image that a bake created, and that the next bake may remove."""


def _check_materials(prop: Prop) -> None:
    for material in filter(None, prop.materials):
        image = BaseColor.from_material(material).image
        for path in materials.list_image_files(image) if image else ():
            if not path.is_file():
                raise ActrError(f"The texture {path} is missing, so what no view shows could not be kept.")


def read_mesh(objects: Sequence[Any]) -> Mesh:
    """Return the world-frame mesh of `objects`, and raise `ActrError` now if their materials cannot take a bake."""
    with scene_prop(objects) as prop:
        _check_materials(prop)
        return prop.mesh


def _unwrap_object(member: Any) -> None:
    layer: Any = bpy.context.view_layer
    selected, active = list(layer.objects.selected), layer.objects.active
    try:
        for other in selected:
            other.select_set(False)
        member.select_set(True)
        layer.objects.active = member
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.mesh.select_all(action="SELECT")
        bpy.ops.uv.smart_project(angle_limit=math.radians(60), island_margin=ISLAND_MARGIN)
        bpy.ops.object.mode_set(mode="OBJECT")
    finally:
        for other in (member, *selected):
            other.select_set(other in selected)
        layer.objects.active = active


def prepare_objects(objects: Sequence[Any]) -> tuple[str, ...]:
    """Give each mesh of `objects` UVs and materials where it has none, from Object Mode. Returns warnings.

    A material without an image is copied for each mesh that shares it, since their UVs would overlap in a new one.
    """
    with scene_prop(objects) as prop:
        _check_materials(prop)
        members = [bpy.data.objects[name] for name in dict.fromkeys(item.name for item in prop.snapshot.instances)]
    warnings, owners = [], dict[Any, Any]()
    member: Any
    for member in members:
        if member.type != "MESH" or member.data.library:
            raise ActrError(f"{member.name} is not an editable mesh. Convert it, or make it local.")
    for member in members:
        if not member.data.uv_layers:
            _unwrap_object(member)
            warnings.append(f"{member.name} had no UVs, and was unwrapped.")
        if not member.material_slots:
            member.data.materials.append(None)
        for slot in member.material_slots:
            if slot.material is None:
                slot.material = materials.create_default_material(member.data)
            is_shared = owners.setdefault(slot.material, member.data) != member.data
            if is_shared and not BaseColor.from_material(slot.material).image:
                slot.material = slot.material.copy()
    return tuple(warnings)


def _read_corner_colors(prop: Prop, name: str) -> Any:
    """Return the (face_count, 3, 3) linear colors of the attribute `name`, or white on meshes that lack it."""
    parts = []
    for instance in prop.snapshot.instances:
        arrays, attributes = MeshArrays(instance.mesh), instance.mesh.color_attributes
        attribute: Any = attributes.get(name or attributes.default_color_name) or next(iter(attributes), None)
        indices = arrays.faces if attribute and attribute.domain == "POINT" else arrays.corners
        colors = attribute and read_array(attribute.data, "color", np.float32, 4)
        parts.append(np.ones((*indices.shape, 3)) if attribute is None else colors[indices, :3])
    return np.concatenate(parts)


def _create_tiles(prop: Prop, source: BaseColor, faces: Ints, repeats: bool, size: int) -> dict[Tile, Pixels]:
    """Return white tiles, or the color attribute of `source`, for a material that has no image."""
    assert prop.mesh.uv is not None
    cells = np.unique(np.floor(prop.mesh.uv[faces].mean(axis=1)).astype(int), axis=0)
    is_plain = repeats or not cells.any() or cells.min() < 0
    tiles: dict[Tile, Pixels] = {}
    for tile in [None] if is_plain else [(u, v) for u, v in cells.tolist()]:
        tiles[tile] = np.full((size, size, 4), 255, np.uint8)
        if source.color_attribute is not None:
            texels = SurfaceTexels.from_mesh(prop.mesh, size, size, faces, tile)
            corners = _read_corner_colors(prop, source.color_attribute)[texels.faces]
            tiles[tile][..., :3] = texels.to_image(
                to_pixels(to_srgb(interpolate_corners(corners, texels.barycentrics)))
            )
    return tiles


def _resize_nearest(pixels: Pixels, height: int, width: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    return pixels[np.arange(height)[:, None] * len(pixels) // height, np.arange(width) * pixels.shape[1] // width]


def _read_origins(material: Any) -> dict[Tile, Pixels]:
    if node := find_node(material, ORIGIN_NODE):
        return {tile: pixels[..., :3] for tile, pixels in read_tiles(node.image).items()}
    if node := find_node(material, SEEN_NODE):
        return {tile: convert_visibility_to_origin(pixels[..., 0]) for tile, pixels in read_tiles(node.image).items()}
    return {}


def _keep_image(image: Any) -> None:
    """Keep the artist's own or painted `image` in the file when no material uses it any more."""
    if image.is_dirty:
        image.pack()
    elif keys.HAS_MANAGED_FILE.get(image) or IS_BAKED.get(image):
        return
    image.use_fake_user = True


def _assign_map(source: BaseColor, node_name: str, image: Any) -> Any:
    """Put `image` into the unconnected node `node_name` of the material, and return that node's previous image."""
    if (node := find_node(source.material, node_name)) is None:
        node = add_image_node(source.material, BaseColor.from_material(source.material).image_node, (0, -600))
        node.name, node.label = node_name, ORIGIN_LABEL if node_name == ORIGIN_NODE else ""
    previous, node.image = node.image, image
    return previous


@dataclass(frozen=True, eq=False)
class SceneTextures:
    """It refers to data-blocks, so it is valid only until the next undo."""

    textured: TexturedMesh
    sources: dict[str, list[BaseColor]]
    """The materials that use each of the textures' names."""

    @classmethod
    def from_objects(cls, objects: Sequence[Any], texture_size: int = DEFAULT_TEXTURE_SIZE) -> SceneTextures:
        """Read the faces of `objects` that have UVs and a material. One without an image gets `texture_size`."""
        with scene_prop(objects) as prop:
            layouts, by_name = prop.layouts, {material.name: material for material in prop.materials if material}
            groups: dict[Any, dict[int, BaseColor]] = {}
            for index, name in enumerate(layouts.names):
                if name in by_name and (layouts.face_layouts == index).any():
                    source = BaseColor.from_material(by_name[name])
                    groups.setdefault((source.image or source.material, source.factor), {})[index] = source
            textures, sources, warnings = [], {}, list(prop.notes)
            for group in groups.values():
                (index, source), *_ = group.items()
                name, faces = source.material.name, np.flatnonzero(np.isin(layouts.face_layouts, list(group)))
                sources[name], origins = list(group.values()), _read_origins(source.material)
                repeats = bool(layouts.repeats[index])
                tiles = (
                    read_tiles(source.image)
                    if source.image
                    else _create_tiles(prop, source, faces, repeats, texture_size)
                )
                for tile, color in tiles.items():
                    if max(color.shape[:2]) < MIN_TEXTURE_SIZE:
                        color = _resize_nearest(color, texture_size, texture_size)
                    for channel in np.flatnonzero(np.array(source.factor) != 1):
                        table = to_pixels(to_srgb(to_linear(np.arange(256) / 255) * source.factor[channel]))
                        color[..., channel] = table[color[..., channel]]
                    origin = _resize_nearest(origins.get(tile, np.zeros((1, 1, 3), np.uint8)), *color.shape[:2])
                    textures.append(Texture(name, faces, tile, color, np.ascontiguousarray(origin)))
                if any(member.is_filtered for member in group.values()):
                    warnings.append(f"The nodes after the image of {name} still alter the baked colors.")
            return cls(TexturedMesh(prop.mesh, tuple(textures), tuple(warnings)), sources)

    @property
    def materials(self) -> list[Any]:
        return [source.material for sources in self.sources.values() for source in sources]

    def toggle_origin_display(self) -> bool:
        """Switch the active image node, which Solid view shows, between color and origin. True if now the origin."""
        pairs = []
        for name, sources in self.sources.items():
            if find_node(sources[0].material, SEEN_NODE) and not find_node(sources[0].material, ORIGIN_NODE):
                tiles = {texture.tile: texture.origin for texture in self.textured.textures if texture.name == name}
                _assign_map(sources[0], ORIGIN_NODE, create_tiled_image(f"{name} origin", tiles))
            pairs += [(source, node) for source in sources if (node := find_node(source.material, ORIGIN_NODE))]
        if not pairs:
            raise ActrError("ACT-R has supplied none of this mesh's texture yet. Reconstruct or bake first.")
        shows_origin = any(source.material.node_tree.nodes.active != node for source, node in pairs)
        for source, node in pairs:
            source.material.node_tree.nodes.active = node if shows_origin else source.image_node
        return shows_origin

    def write_textures(self, baked: TexturedMesh) -> list[Any]:
        """Give the materials new images for the textures of `baked` that changed, and return those images."""
        created: list[Any] = []
        for name in sorted({texture.name for texture in baked.textures if texture not in self.textured.textures}):
            textures, sources = [texture for texture in baked.textures if texture.name == name], self.sources[name]
            if sources[0].image:
                _keep_image(sources[0].image)
            maps = {
                "baked": {texture.tile: texture.color for texture in textures},
                "origin": {texture.tile: texture.origin for texture in textures},
            }
            if find_node(sources[0].material, SEEN_NODE):
                maps["seen"] = {texture.tile: texture.origin[..., [SEEN_CHANNEL] * 3] for texture in textures}
            new_images = {suffix: create_tiled_image("ACT-R", tiles) for suffix, tiles in maps.items()}
            previous_images = {sources[0].image}
            for source in sources:
                source.assign_image(new_images["baked"])
                for suffix, node_name in (("origin", ORIGIN_NODE), ("seen", SEEN_NODE)):
                    if suffix in new_images:
                        previous_images.add(_assign_map(source, node_name, new_images[suffix]))
            bpy.data.batch_remove([image for image in previous_images if image and not image.users])
            for suffix, image in new_images.items():
                image.name = f"{name} {suffix}"
                IS_BAKED.set(image, True)
            created += new_images.values()
        return created
