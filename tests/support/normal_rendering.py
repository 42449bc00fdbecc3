"""Shading normals as Cycles computes them: the reference for exported normal maps."""

import tempfile
from pathlib import Path

import bpy
import numpy as np

from actr.core.arrays import normalize_vectors
from actr_render.data import cameras, images, materials


def import_asset(path):
    """Replace the open scene by the GLB, FBX or OBJ file at `path`, and return its mesh objects by name."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    importers = {".glb": bpy.ops.import_scene.gltf, ".fbx": bpy.ops.import_scene.fbx, ".obj": bpy.ops.wm.obj_import}
    importers[path.suffix](filepath=str(path))
    bpy.context.view_layer.update()
    return {imported.name: imported for imported in bpy.data.objects if imported.type == "MESH"}


def render_normals(view_cameras, use_normal_map=True):
    """Return the (view_count, height, width, 3) world normals of the open scene, 0 on the background."""
    scene = bpy.context.scene
    for mesh in bpy.data.meshes:
        if not any(mesh.materials):
            mesh.materials.clear()
            mesh.materials.append(materials.create_plain_material("Plain", np.zeros(3)))
    for material in bpy.data.materials:
        tree = materials.ensure_node_tree(material)
        normal_maps = [node for node in tree.nodes if node.type == "NORMAL_MAP" and use_normal_map]
        source = normal_maps[0] if normal_maps else tree.nodes.new("ShaderNodeNewGeometry")
        offset = tree.nodes.new("ShaderNodeVectorMath")
        offset.inputs[1].default_value = (1, 1, 1)
        tree.links.new(source.outputs["Normal"], offset.inputs[0])
        tree.links.new(offset.outputs[0], tree.get_output_node("CYCLES").inputs["Surface"])
        material.cycles.emission_sampling = "NONE"
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.render.engine, scene.render.film_transparent, scene.render.use_persistent_data = "CYCLES", True, True
    scene.cycles.samples, scene.cycles.filter_width, scene.cycles.use_denoising = 1, 0.01, False
    scene.render.image_settings.file_format, scene.render.image_settings.color_mode = "OPEN_EXR", "RGBA"
    rendered = []
    with tempfile.TemporaryDirectory() as directory:
        scene.render.filepath = str(Path(directory) / "normals.exr")
        for camera in view_cameras:
            cameras.set_render_camera(scene, camera)
            bpy.ops.render.render(write_still=True)
            pixels = images.read_exr(Path(scene.render.filepath))
            rendered.append(normalize_vectors(pixels[..., :3] - 1) * (pixels[..., 3:] > 0.99))
    return np.array(rendered)


def compute_mean_angle(normals, expected_normals):
    """Return the mean angle in degrees over the pixels where both renders show the surface."""
    is_shared = normals.any(axis=-1) & expected_normals.any(axis=-1)
    return float(np.degrees(np.arccos(np.clip((normals * expected_normals).sum(axis=-1)[is_shared], -1, 1))).mean())
