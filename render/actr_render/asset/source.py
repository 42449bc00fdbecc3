"""The dense input of an export, with its material properties at any surface point."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, Ints, Pixels, normalize_vectors
from actr.core.errors import ActrError
from actr.core.geometry.color import to_linear
from actr.core.geometry.orientation import estimate_squaring_rotation
from actr.core.geometry.topology import group_by_label
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.texturing.image_filters import sample_texture
from actr_render.asset.shader_graph import MipmapCache, ShaderPoints, UnsupportedNodeError, find_shader
from actr_render.data import materials
from actr_render.props import MeshArrays, Prop

DEFAULT_COLOR, DEFAULT_ROUGHNESS = float(to_linear(np.array(215 / 255))), 0.8


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    """Material properties at n points."""

    colors: Floats
    """(n, 3) linear."""
    normals: Floats
    """(n, 3) shading normals."""
    alpha: Floats
    roughness: Floats
    metallic: Floats
    seen_fractions: Floats
    """(n): 1 where a view supplied the color, 0 where it was inferred."""


@dataclass(frozen=True, eq=False)
class _Part:
    """The faces of one mesh instance that share a material."""

    mesh: Any
    material: Any
    first_face: int
    loops: Ints
    """(the instance's face count, 3) corner indices."""


class SourceSurface:
    """A prop, optionally squared to the axes, centered and scaled to a longest side of 1. Valid while `prop` is."""

    def __init__(self, prop: Prop, align: bool, visibility_map: Pixels | None = None) -> None:
        """`visibility_map` is an image over the prop's UVs that is white where a view supplied the color."""
        instances = prop.snapshot.instances
        if missing := materials.list_missing_textures(prop.materials):
            raise ActrError(f"{len(missing)} texture file(s) are missing: {', '.join(missing[:8])}")
        self._parts: list[_Part] = []
        arrays = {mesh: MeshArrays(mesh) for mesh in {instance.mesh for instance in instances}}
        part_indices, corner_orders, first_face = [], [], 0
        for instance in instances:
            slots, loops = instance.materials or (None,), arrays[instance.mesh].corners
            # A mirrored instance needs the opposite winding to face outward.
            corner_order = [0, 2, 1] if np.linalg.det(instance.matrix[:3, :3]) < 0 else [0, 1, 2]
            corner_orders.append(np.tile(corner_order, (len(loops), 1)))
            part_indices.append(len(self._parts) + np.minimum(arrays[instance.mesh].slots, len(slots) - 1))
            self._parts += [_Part(instance.mesh, material, first_face, loops[:, corner_order]) for material in slots]
            first_face += len(loops)
        self._part_indices = np.concatenate(part_indices)
        corners = np.arange(first_face)[:, None], np.concatenate(corner_orders)
        world = Mesh(prop.mesh.vertices - prop.mesh.center, prop.mesh.faces[corners])
        if not world.areas.sum() > 1e-10 * world.size**2:
            raise ActrError("The mesh has no area: every face is a line or a point.")
        rotation = estimate_squaring_rotation(world) if align else np.eye(3)
        rotated = Mesh(world.vertices @ rotation.T, world.faces)
        self.scale = rotated.size
        """The prop's own units for each unit of `mesh`."""
        self.matrix = np.eye(4)
        """(4, 4) from the prop's world frame to that of `mesh`."""
        self.matrix[:3] = np.column_stack([rotation, -rotation @ prop.mesh.center - rotated.center]) / self.scale
        uv = None if prop.mesh.uv is None else prop.mesh.uv[corners]
        self.mesh = Mesh((rotated.vertices - rotated.center) / self.scale, world.faces, uv)
        self._corner_normals = (prop.read_corner_normals()[corners] @ rotation.T).astype(np.float32)
        self._visibility_map, self._mipmaps = visibility_map, MipmapCache()
        self.warnings: dict[str, None] = {}
        """An ordered set: what sampling has found that the asset cannot carry."""

    def _sample_material(self, material: Any, points: ShaderPoints) -> dict[str, Floats]:
        """Return the values that `material` defines at `points`, by field name of SurfaceSamples."""
        if material is None:
            return {"colors": points.read_vertex_colors("")[:, :3]} if points.mesh.color_attributes else {}
        if bpy.app.version < (5, 0) and not material.use_nodes:
            return {"colors": np.array(material.diffuse_color[:3]), "roughness": np.array(material.roughness)}
        try:
            shader = find_shader(material)
            inputs = shader.node.inputs
            values = {"colors": points.evaluate_input(shader, "Base Color" if "Base Color" in inputs else "Color")}
        except UnsupportedNodeError as error:
            raise ActrError(
                f"The base color of material {material.name!r} depends on the node {error}, expected image textures, "
                "color attributes or constants. Bake it to an image first."
            ) from error
        if "Base Color" not in inputs:
            return values
        for field, name in (
            ("alpha", "Alpha"),
            ("roughness", "Roughness"),
            ("metallic", "Metallic"),
            ("normals", "Normal"),
        ):
            try:
                if name != "Normal":
                    values[field] = points.evaluate_input(shader, name)[:, 0]
                elif shader.trace_input(name).node_type:
                    values[field] = points.evaluate_input(shader, name)
            except UnsupportedNodeError as error:
                self.warnings[f"{name} of material {material.name!r} was not exported: it uses the node {error}."] = (
                    None
                )
        emission = inputs["Emission Color"]
        is_emissive = inputs["Emission Strength"].default_value and (emission.links or any(emission.default_value[:3]))
        for name, is_used in (("Emission", is_emissive), ("Transmission", inputs["Transmission Weight"].default_value)):
            if is_used:
                self.warnings[f"{name} of material {material.name!r} was not exported."] = None
        return values

    def sample_properties(self, faces: Ints, barycentrics: Floats) -> SurfaceSamples:
        """Return the properties at points that are spread evenly over `mesh`, with textures filtered to match."""
        count = len(faces)
        samples = SurfaceSamples(
            np.full((count, 3), DEFAULT_COLOR, np.float32),
            normalize_vectors(interpolate_corners(self._corner_normals.take(faces, axis=0), barycentrics)),
            *(np.full(count, value, np.float32) for value in (1, DEFAULT_ROUGHNESS, 0, 1)),
        )
        spacing, part_indices = float(np.sqrt(self.mesh.areas.sum() / count)), self._part_indices[faces]
        groups: list[Any] = group_by_label(part_indices) if len(self._parts) > 1 else [slice(None)]
        for group in groups:
            part = self._parts[part_indices[group][0]]
            points = ShaderPoints(
                part.mesh,
                part.loops,
                self.mesh.vertices[self.mesh.faces[part.first_face : part.first_face + len(part.loops)]],
                faces[group] - part.first_face,
                barycentrics[group],
                samples.normals[group],
                spacing,
                self._mipmaps,
            )
            for field, values in self._sample_material(part.material, points).items():
                getattr(samples, field)[group] = values
        if self._visibility_map is not None and self.mesh.uv is not None:
            uv = interpolate_corners(self.mesh.uv.take(faces, axis=0), barycentrics)
            samples.seen_fractions[:] = (
                sample_texture(np.ascontiguousarray(self._visibility_map[..., :1]), uv)[:, 0] / 255
            )
        return samples
