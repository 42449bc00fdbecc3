"""A prop: the selected objects of a file or of the open scene, as arrays and as something to render."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, Ints, normalize_vectors
from actr.core.coverage import UvLayouts
from actr.core.errors import ActrError
from actr.core.geometry.transparency import Transparency
from actr.core.io.selection import Selection
from actr.core.mesh import Mesh
from actr_render.data import materials
from actr_render.data.auxiliary_objects import remove_auxiliary_objects, remove_merged_ground
from actr_render.data.importers import open_file
from actr_render.data.meshes import read_array
from actr_render.data.shader_graph import TextureMapping, read_texture_mapping, read_transparency
from actr_render.data.snapshot import MeshInstance, Snapshot, create_snapshot

MAX_LISTED_OBJECTS = 12
UDIM_COLUMNS, UDIM_ROWS = 10, 100


class MeshArrays:
    """One evaluated mesh, triangulated, in its own frame. `uv` is as stored, without any texture transform."""

    def __init__(self, mesh: Any, uv_map: str | None = None) -> None:
        self.mesh = mesh
        self.vertices = read_array(mesh.attributes["position"].data, "vector", np.float32, 3)
        self.corners = read_array(mesh.loop_triangles, "loops", np.int32, 3)
        self.faces = read_array(mesh.attributes[".corner_vert"].data, "value", np.int32)[self.corners]
        self.polygons = read_array(mesh.loop_triangle_polygons, "value", np.int32)
        slots = mesh.attributes.get("material_index")
        self.slots = read_array(slots.data, "value", np.int32)[self.polygons] if slots else np.zeros_like(self.polygons)
        self.default_uv_map = next(
            (layer.name for layer in sorted(mesh.uv_layers, key=lambda layer: not layer.active_render)), None
        )
        self._uv_by_name: dict[str, Floats] = {}
        self.uv = self.read_uv(uv_map)

    def read_uv(self, uv_map: str | None) -> Floats | None:
        """Return the (faces, 3, 2) UV map of this name, by default the one that renders, or None if there is none."""
        name = uv_map or self.default_uv_map
        if name is None or name not in self.mesh.uv_layers:
            return None
        if name not in self._uv_by_name:
            corner_uv = read_array(self.mesh.uv_layers[name].uv, "vector", np.float32, 2)
            self._uv_by_name[name] = corner_uv.take(self.corners, axis=0)
        return self._uv_by_name[name]


class Prop:
    """Valid only inside the `with` block that yields it, except for `mesh` and `layouts` once they are read."""

    def __init__(self, snapshot: Snapshot, uv_map: str | None = None, notes: tuple[str, ...] = ()) -> None:
        self.snapshot, self._uv_map = snapshot, uv_map
        arrays = {mesh: MeshArrays(mesh, uv_map) for mesh in {instance.mesh for instance in snapshot.instances}}
        self._parts = [(instance, arrays[instance.mesh]) for instance in snapshot.instances]
        if uv_map and all(mesh_arrays.uv is None for mesh_arrays in arrays.values()):
            names = sorted({layer.name for mesh in arrays for layer in mesh.uv_layers})
            raise ActrError(f"There is no UV map named {uv_map!r}. The mesh has: {', '.join(names) or 'none'}.")
        self.materials: list[Any] = list(
            dict.fromkeys(item for instance in snapshot.instances for item in instance.materials)
        )
        self._transparency_maps = {item: found for item in self.materials if (found := read_transparency(item))}
        self.notes = notes + tuple(
            f"Material {material.name} gets its transparency from procedural nodes or UDIM tiles, so rays treat it "
            "as opaque. Bake it to an image, or use --exclude."
            for material, transparency_map in self._transparency_maps.items()
            if not transparency_map.is_complete
        )

    @property
    def has_transparency(self) -> bool:
        return bool(self._transparency_maps)

    def _map_face_slots(self, get_value: Callable[[MeshInstance, MeshArrays, Any], int]) -> Ints:
        """Return (faces) values, given a function of each instance, its arrays and one of its materials."""
        return np.concatenate(
            [
                np.array([get_value(instance, arrays, item) for item in instance.materials or (None,)], np.int32).take(
                    arrays.slots, mode="clip"
                )
                for instance, arrays in self._parts
            ]
        )

    def _compute_texture_coordinates(self, get_mapping: Callable[[Any], TextureMapping], uv_map: str | None) -> Floats:
        """Return (faces, 3, 2) UVs as each material addresses them, or those of `uv_map`; 0 where there are none."""
        coordinates = []
        for instance, arrays in self._parts:
            stored = arrays.read_uv(uv_map)
            coordinates.append(np.zeros((len(arrays.faces), 3, 2), np.float32) if stored is None else stored)
            for slot, mapping in enumerate(map(get_mapping, instance.materials)):
                if (
                    stored is None
                    or mapping.is_default
                    or uv_map not in (None, mapping.uv_map or arrays.default_uv_map)
                ):
                    continue
                is_in_slot, source = (
                    np.minimum(arrays.slots, len(instance.materials) - 1) == slot,
                    arrays.read_uv(mapping.uv_map),
                )
                if coordinates[-1] is stored:
                    coordinates[-1] = stored.copy()
                coordinates[-1][is_in_slot] = mapping.transform_uv((stored if source is None else source)[is_in_slot])
        return np.concatenate(coordinates)

    def _build_transparency(self) -> Transparency | None:
        maps = {material: found for material, found in self._transparency_maps.items() if found.levels.any()}
        indices = {material: index for index, material in enumerate(maps)}
        if not maps:
            return None
        return Transparency(
            self._map_face_slots(lambda instance, arrays, material: indices.get(material, -1)),
            tuple(found.levels for found in maps.values()),
            tuple(found.mapping.wrap_modes for found in maps.values()),
            self._compute_texture_coordinates(
                lambda item: maps[item].mapping if item in maps else TextureMapping(), None
            ),
        )

    @cached_property
    def mesh(self) -> Mesh:
        """All instances in the world frame, with texture transforms applied to the UVs.

        Double precision keeps a small prop intact far from the origin.
        """
        offsets = np.cumsum([0] + [len(arrays.vertices) for _, arrays in self._parts]).tolist()
        faces = np.concatenate(
            [arrays.faces + offset for (_, arrays), offset in zip(self._parts, offsets, strict=False)]
        )
        vertices = np.concatenate(
            [arrays.vertices @ instance.matrix[:3, :3].T + instance.matrix[:3, 3] for instance, arrays in self._parts]
        )
        has_uv = any(arrays.uv is not None for _, arrays in self._parts)
        uv = self._compute_texture_coordinates(cache(read_texture_mapping), self._uv_map) if has_uv else None
        # A loose vertex does not render, so it must not move the cameras.
        return Mesh(vertices, faces, uv, transparency=self._build_transparency()).remove_loose_vertices()

    @cached_property
    def layouts(self) -> UvLayouts:
        """A layout for each material. Faces without one share a layout only with their own object's."""
        indices: dict[Any, int] = {}

        def get_layout_index(instance: MeshInstance, arrays: MeshArrays, material: Any) -> int:
            index = indices.setdefault(material or instance.name, len(indices))
            return -1 if arrays.uv is None else index

        face_layouts = self._map_face_slots(get_layout_index)
        images = [[] if isinstance(key, str) else materials.list_images(key) for key in indices]
        has_tiles = np.array([any(image.source == "TILED" for image in items) for items in images])
        repeats = np.array([bool(items) for items in images])
        if self.mesh.uv is not None and not repeats.all():
            # Without an image to tell, UVs that UDIM cannot number are those of a repeating texture.
            centers = (self.mesh.uv[:, 0] + self.mesh.uv[:, 1] + self.mesh.uv[:, 2]) / 3
            is_outside = ((centers < 0) | (centers > (UDIM_COLUMNS, UDIM_ROWS))).any(axis=1)
            repeats[face_layouts[is_outside & (face_layouts >= 0)]] = True
        names = tuple(key if isinstance(key, str) else key.name for key in indices)
        return UvLayouts(face_layouts, names, repeats & ~has_tiles)

    def read_corner_normals(self) -> Floats:
        """Return (faces, 3, 3) shading normals in the world frame."""
        return np.concatenate(
            [
                normalize_vectors(
                    np.matmul(
                        read_array(arrays.mesh.corner_normals, "vector", np.float32, 3),
                        np.linalg.pinv(instance.matrix[:3, :3]),
                    )
                )[arrays.corners]
                for instance, arrays in self._parts
            ]
        )

    def find_polygons(self, name: str) -> tuple[slice, Ints, Floats] | None:
        """Return the faces of `mesh` that belong to object `name`, the evaluated polygon of each, and its matrix."""
        start = 0
        for instance, arrays in self._parts:
            if instance.name == name:
                return slice(start, start + len(arrays.faces)), arrays.polygons, instance.matrix
            start += len(arrays.faces)
        return None

    def read_group_weights(self, name: str) -> Floats:
        """Return (faces) mean weights in the vertex group `name`; 0 on objects that lack it."""
        if not any(name in instance.groups for instance, _ in self._parts):
            raise ActrError(f"There is no vertex group named {name!r}.")

        def read_weights(instance: MeshInstance, arrays: MeshArrays) -> Floats:
            index = instance.groups.index(name) if name in instance.groups else -1
            weights = [
                sum(member.weight for member in vertex.groups if member.group == index)
                for vertex in arrays.mesh.vertices
            ]
            return np.array(weights, np.float64)[arrays.faces].mean(axis=1)

        return np.concatenate([read_weights(*part) for part in self._parts])


def _has_match(names: Iterable[str], patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns for name in names)


@contextmanager
def open_prop(path: Path, selection: Selection | None = None) -> Iterator[Prop]:
    """Yield the prop of the mesh file at `path`. It replaces Blender's open file, so this is for headless use."""
    selection = selection or Selection()
    imported = open_file(path, selection.up)
    names = sorted(scene_object.name for scene_object in bpy.data.objects)
    for pattern in (*selection.objects, *selection.exclude):
        if not _has_match(names, [pattern]):
            listed = ", ".join(names[:MAX_LISTED_OBJECTS]) + ", ..." * (len(names) > MAX_LISTED_OBJECTS)
            raise ActrError(f"{path} has no object named {pattern!r}. It has: {listed}.")

    def is_selected(lineage: list[str]) -> bool:
        is_included = not selection.objects or _has_match(lineage, selection.objects)
        return is_included and not _has_match(lineage, selection.exclude)

    assert bpy.context.scene is not None
    with create_snapshot(bpy.context.scene, is_selected, imported.rotation) as snapshot:
        warnings = imported.warnings
        if not selection.keep_all:
            warnings += remove_auxiliary_objects(snapshot, selection.objects) + remove_merged_ground(snapshot)
        yield Prop(snapshot, selection.uv_map, warnings)


@contextmanager
def scene_prop(
    objects: Iterable[bpy.types.Object], uv_map: str | None = None, keep_all: bool = False
) -> Iterator[Prop]:
    """Yield the prop made of `objects`, their children and their instances. The scene is left as it was.

    Collision meshes, lower LODs and a ground plane are left out and named in `Prop.notes`, unless `keep_all` is set.
    """
    names = {scene_object.name for scene_object in objects}
    assert bpy.context.scene is not None
    with create_snapshot(bpy.context.scene, lambda lineage: not names.isdisjoint(lineage)) as snapshot:
        warnings = () if keep_all else remove_auxiliary_objects(snapshot)
        yield Prop(snapshot, uv_map, warnings)
