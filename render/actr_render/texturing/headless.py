"""What `actr texture` does for one mesh file. Each call replaces Blender's open file."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.errors import ActrError
from actr.core.geometry.views import View
from actr.core.progress import Progress, discard_progress
from actr.core.texturing.baking import create_view_source
from actr.core.texturing.resolution import choose_texture_size
from actr.core.texturing.textured_mesh import TexturedMesh
from actr_render.data.importers import open_file
from actr_render.texturing.image_tiles import unpack_tiled_images
from actr_render.texturing.scene_textures import SceneTextures, prepare_objects, read_mesh


def bake_mesh_file(
    path: Path, views: Sequence[View], texture_size: int | None, up: str | None, progress: Progress = discard_progress
) -> tuple[bytes, TexturedMesh]:
    """Bake `views` onto the mesh file at `path`. Returns it as a GLB, and its textures with the warnings.

    texture_size: for materials that have no image; if None, it follows the views' resolution.
    up: the file's up axis, which the cameras' +Z refers to. The output keeps the file's own orientation.
    """
    progress("Reading the mesh", 0)
    imported, to_scene = open_file(path, up), np.eye(4)
    to_scene[:3, :3] = imported.rotation.T
    views = [replace(view, camera=replace(view.camera, pose=to_scene @ view.camera.pose)) for view in views]
    scene: Any = bpy.context.scene
    objects = list(scene.objects)
    mesh = read_mesh(objects)
    source, view_warnings = create_view_source(mesh, views, progress)
    warnings = imported.warnings + view_warnings + prepare_objects(objects)
    textures = SceneTextures.from_objects(objects, texture_size or choose_texture_size(mesh, views))
    baked = textures.textured.composite_colors(source)
    progress("Writing", 0)
    if not textures.write_textures(baked):
        raise ActrError(f"The views show no textured part of {path}. Check the cameras and the UVs.")
    with tempfile.TemporaryDirectory() as directory:
        unpack_tiled_images(Path(directory))
        output_path = Path(directory) / "mesh.glb"
        bpy.ops.export_scene.gltf(filepath=str(output_path), export_apply=True, use_active_scene=True)
        return output_path.read_bytes(), replace(baked, warnings=warnings + baked.warnings)
