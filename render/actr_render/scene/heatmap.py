"""Coverage heatmaps: an image for each UV tile, and a copy of the prop that is textured with them."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Pixels
from actr.core.coverage import CoverageMeasurement, UvLayouts
from actr_render.data import images, materials, meshes
from actr_render.scene import keys


def render_heatmaps(measurement: CoverageMeasurement, layouts: UvLayouts) -> dict[str, Pixels]:
    """Return an RGBA heatmap for each tile, in order, keyed by a name that is safe as a file name."""
    names = [re.sub(r"[^0-9A-Za-z]+", "_", name)[:40] for name in layouts.names]
    camera_count = len(measurement.cameras)
    return {
        f"{tile.layout + 1}-{names[tile.layout]}.{tile.udim}": tile.render_heatmap(camera_count)
        for tile in measurement.result.tiles
    }


def create_heatmap_object(measurement: CoverageMeasurement, layouts: UvLayouts) -> Any:
    """Return an unlinked object in the world frame. Faces without UVs get the color of their centroid."""
    mesh, tiles = measurement.ray_caster.mesh, measurement.result.tiles
    slots: list[bpy.types.Material] = []
    face_slots = np.full(len(mesh.faces), -1)
    if mesh.uv is not None and tiles:
        u, v = np.floor(mesh.uv.mean(axis=1)).T * ~layouts.repeats[layouts.face_layouts]
        for tile, (name, heatmap) in zip(tiles, render_heatmaps(measurement, layouts).items(), strict=True):
            image = images.create_image(f"Coverage {name}", images.dilate_islands(heatmap, 2))
            image.pack()
            face_slots[(layouts.face_layouts == tile.layout) & (u == tile.u) & (v == tile.v)] = len(slots)
            slots.append(materials.create_textured_material(image.name, image, "Closest"))
    if (is_unmapped := face_slots < 0).any():
        palette, indices = meshes.build_palette(
            measurement.find_face_visibility().compute_colors(len(measurement.cameras))[is_unmapped]
        )
        face_slots[is_unmapped] = len(slots) + indices
        slots += palette
    data = meshes.create_mesh("Coverage", mesh.vertices - mesh.center, mesh.faces, mesh.uv)
    meshes.assign_materials(data, slots, face_slots)
    data.shade_flat()
    heatmap_object: Any = bpy.data.objects.new("Coverage", data)
    heatmap_object.location = mesh.center
    keys.ROLE.set(heatmap_object, "heat")
    return heatmap_object


def export_heatmap_glb(heatmap_object: Any) -> bytes:
    """Return `heatmap_object` as a GLB file. It stays linked to the scene, so this is for headless use."""
    context: Any = bpy.context
    collection: Any = bpy.data.collections.new("ACT-R")
    context.scene.collection.children.link(collection)
    collection.objects.link(heatmap_object)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "heat.glb"
        bpy.ops.export_scene.gltf(
            filepath=str(path), collection=collection.name, export_normals=False, export_animations=False
        )
        return path.read_bytes()
