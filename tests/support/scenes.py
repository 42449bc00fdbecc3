"""Small Blender scenes for the tests of `actr_render`."""

import bpy
import numpy as np

from actr_render.data import cameras, images, materials

EXPORTERS = {
    ".glb": lambda path: bpy.ops.export_scene.gltf(filepath=path),
    ".gltf": lambda path: bpy.ops.export_scene.gltf(filepath=path, export_format="GLTF_SEPARATE"),
    ".obj": lambda path: bpy.ops.wm.obj_export(filepath=path),
    ".fbx": lambda path: bpy.ops.export_scene.fbx(filepath=path),
    ".usdc": lambda path: bpy.ops.wm.usd_export(filepath=path),
    ".ply": lambda path: bpy.ops.wm.ply_export(filepath=path),
    ".stl": lambda path: bpy.ops.wm.stl_export(filepath=path),
    ".blend": lambda path: bpy.ops.wm.save_as_mainfile(filepath=path),
}


def add_primitive(shape, name, **options):
    getattr(bpy.ops.mesh, f"primitive_{shape}_add")(**options)
    bpy.context.object.name = name
    return bpy.context.object


def export_scene(path):
    EXPORTERS[path.suffix.lower()](str(path))
    return path


def create_checker_material(name="Checker"):
    colors = np.random.default_rng(0).integers(40, 230, (8, 8, 3), np.uint8)
    image = images.create_image(name, colors)
    image.pack()
    return materials.create_textured_material(name, image, "Closest"), colors


def render_plain_view(scene, camera, path, samples):
    """Render with Cycles' defaults, as the reference."""
    cameras.set_render_camera(scene, camera)
    scene.cycles.samples, scene.render.filepath = samples, str(path)
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    bpy.ops.render.render(write_still=True, scene=scene.name)


def get_principled_inputs(material):
    return material.node_tree.nodes["Principled BSDF"].inputs
