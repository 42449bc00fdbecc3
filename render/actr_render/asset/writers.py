"""Writing a baked asset as GLB, FBX and OBJ with Blender's exporters. Each call replaces Blender's open file."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Pixels
from actr.core.errors import ActrError
from actr.core.geometry.topology import find_twin_half_edges
from actr.core.mesh import Mesh
from actr_render.asset.baking import TextureMaps
from actr_render.asset.shading import create_shaded_mesh
from actr_render.data import images, materials, meshes


@dataclass(frozen=True, eq=False)
class Asset:
    """Meshes in meters, Z up, with the pivot at the origin."""

    name: str
    lods: Sequence[tuple[Mesh, TextureMaps]]
    hulls: Sequence[Mesh]


class _MaterialBuilder:
    """The material of one LOD. Its textures become `{name}_{suffix}.png` in `directory` as they are needed."""

    def __init__(self, name: str, maps: TextureMaps, directory: Path) -> None:
        self._name, self._maps, self._directory = name, maps, directory
        self.material: Any = bpy.data.materials.new(name)
        self._tree = materials.ensure_node_tree(self.material)
        self._shader = next(node for node in self._tree.nodes if node.type == "BSDF_PRINCIPLED")
        color_node, normal_node = (
            self._add_texture("BaseColor", maps.base_color),
            self._tree.nodes.new("ShaderNodeNormalMap"),
        )
        self._link_input(color_node.outputs["Color"], "Base Color")
        # FBX and OBJ store this color too, and engines multiply the texture by it.
        self._shader.inputs["Base Color"].default_value = (1, 1, 1, 1)
        if maps.base_color.shape[2] == 4:
            self._link_input(color_node.outputs["Alpha"], "Alpha")
        self._tree.links.new(self._add_texture("Normal", maps.normal).outputs["Color"], normal_node.inputs["Color"])
        self._link_input(normal_node.outputs[0], "Normal")

    def write_texture(self, suffix: str, pixels: Pixels) -> Path:
        path = self._directory / f"{self._name}_{suffix}.png"
        path.write_bytes(images.encode_png(pixels))
        return path

    def _add_texture(self, suffix: str, pixels: Pixels) -> Any:
        node = self._tree.nodes.new("ShaderNodeTexImage")
        node.image = bpy.data.images.load(str(self.write_texture(suffix, pixels)))
        node.image.colorspace_settings.name = "sRGB" if suffix == "BaseColor" else "Non-Color"
        return node

    def _link_input(self, output: Any, input_name: str) -> None:
        self._tree.links.new(output, self._shader.inputs[input_name])

    def link_packed_maps(self) -> None:
        """Use one texture for occlusion, roughness and metallic, in the node layout that the glTF exporter reads."""
        channels, settings = self._tree.nodes.new("ShaderNodeSeparateColor"), self._tree.nodes.new("ShaderNodeGroup")
        texture = self._add_texture("ORM", self._maps.occlusion_roughness_metallic)
        self._tree.links.new(texture.outputs["Color"], channels.inputs[0])
        group: Any = bpy.data.node_groups.get("glTF Material Output")
        if group is None:
            group = bpy.data.node_groups.new("glTF Material Output", "ShaderNodeTree")  # type: ignore[arg-type]
            group.interface.new_socket("Occlusion", socket_type="NodeSocketFloat")
        settings.node_tree = group
        self._tree.links.new(channels.outputs[0], settings.inputs["Occlusion"])
        self._link_input(channels.outputs[1], "Roughness")
        self._link_input(channels.outputs[2], "Metallic")

    def link_separate_maps(self) -> None:
        """Use one gray texture for each property, since FBX and OBJ cannot address a channel."""
        occlusion, roughness, metallic = (
            np.repeat(channel, 3, axis=2) for channel in np.split(self._maps.occlusion_roughness_metallic, 3, axis=2)
        )
        self.write_texture("AO", occlusion)
        for name, pixels in (("Roughness", roughness), ("Metallic", metallic)):
            self._link_input(self._add_texture(name, pixels).outputs["Color"], name)
            self._shader.inputs[name].default_value = float(pixels.mean()) / 255


def _build_scene(asset: Asset, directory: Path) -> list[_MaterialBuilder]:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True, load_ui=False)
    context: Any = bpy.context
    builders, mesh_data = [], []
    for level, (mesh, maps) in enumerate(asset.lods):
        builders.append(_MaterialBuilder(f"{asset.name}_LOD{level}" if level else asset.name, maps, directory))
        builders[-1].material.use_backface_culling = bool((find_twin_half_edges(mesh.faces) >= 0).all())
        mesh_data.append(create_shaded_mesh(f"{asset.name}_LOD{level}", mesh))
        mesh_data[-1].materials.append(builders[-1].material)
    for index, hull in enumerate(asset.hulls):
        mesh_data.append(meshes.create_mesh(f"UCX_{asset.name}_{index:02d}", hull.vertices, hull.faces))
    for data in mesh_data:
        context.scene.collection.objects.link(bpy.data.objects.new(data.name, data))
    return builders


def _run_exporter(path: Path) -> None:
    operators: Any = bpy.ops
    if path.suffix == ".glb":
        operators.export_scene.gltf(filepath=str(path), export_tangents=True, export_animations=False)
    elif path.suffix == ".fbx":
        operators.export_scene.fbx(
            filepath=str(path),
            path_mode="STRIP",
            use_tspace=True,
            mesh_smooth_type="FACE",
            apply_scale_options="FBX_SCALE_ALL",
            bake_space_transform=True,
            bake_anim=False,
        )
    else:
        operators.wm.obj_export(filepath=str(path), path_mode="STRIP", export_pbr_extensions=True)


def _check_obj_files(asset: Asset, files: dict[str, bytes]) -> None:
    """Blender's OBJ writer does not report a failed write, so this looks for the ends of both files."""
    face_count = sum(len(mesh.faces) for mesh in (*(mesh for mesh, _ in asset.lods), *asset.hulls))
    obj, mtl = (files.get(f"{asset.name}.{suffix}", b"") for suffix in ("obj", "mtl"))
    if obj.count(b"\nf ") != face_count or mtl.count(b"_Normal.png\n") != len(asset.lods) or not obj.endswith(b"\n"):
        raise ActrError(f"{asset.name}.obj is incomplete. Check the free space in {tempfile.gettempdir()}.")


def encode_asset(asset: Asset, formats: Sequence[str]) -> dict[str, bytes]:
    """Return the files of `asset` by name: one for each of `formats`, then the textures that are not embedded."""
    with tempfile.TemporaryDirectory(prefix="actr-") as temporary_path:
        directory = Path(temporary_path)
        try:
            builders = _build_scene(asset, directory)
            if "glb" in formats:
                for builder in builders:
                    builder.link_packed_maps()
                _run_exporter(directory / f"{asset.name}.glb")
            has_external_textures = bool(set(formats) - {"glb"})
            for path in list(directory.glob("*_ORM.png" if has_external_textures else "*.png")):
                path.unlink()
            for builder, (_, maps) in zip(builders, asset.lods, strict=True):
                if has_external_textures:
                    builder.link_separate_maps()
                if maps.lit_color is not None:
                    builder.write_texture("Lit", maps.lit_color)
            for file_format in set(formats) - {"glb"}:
                _run_exporter(directory / f"{asset.name}.{file_format}")
        except RuntimeError as error:
            reasons = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
            raise ActrError(f"Blender could not write {asset.name} in {directory}: {reasons[-1]}") from error
        files = {f"{asset.name}.{file_format}": b"" for file_format in formats}
        files |= {path.name: path.read_bytes() for path in sorted(directory.iterdir())}
    if "obj" in formats:
        _check_obj_files(asset, files)
    return files
