"""Measures `actr export` on mesh files: time, UVs, normal map and de-lighting.

    python benchmarks/export.py [--delight] MESH...

Normal error is the mean angle between Cycles' shading normals of the input and of the reimported GLB, in six views.
For --delight, each mesh's base color is taken as the true albedo and Cycles bakes one of LIGHT_RIGS into it. The error
is the mean absolute sRGB difference from the albedo, in 255ths, over the texels with an occlusion value above 0.3.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from actr.core.arrays import Floats, Pixels, to_pixels
from actr.core.assets import ExportRequest, ExportSettings
from actr.core.cameras import look_at
from actr.core.geometry.color import to_linear, to_srgb
from actr.core.orbits import Viewpoint
from actr.core.texturing.texels import SurfaceTexels
from actr_render.asset.pipeline import build_asset, export_asset
from actr_render.data import cameras, materials
from actr_render.props import open_prop, scene_prop

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.normal_rendering import compute_mean_angle, import_asset, render_normals

VIEW_ANGLES = ((30, 20), (-30, 80), (30, 140), (-30, 200), (30, 260), (-30, 320))
LIGHT_RIGS = ((0.7, 1.3, 1, 50, -30), (0.3, 2.6, 5, 40, 50), (0.25, 2.8, 60, 55, -100))
"""Sky radiance, sun strength, and the sun's diameter, elevation and azimuth in degrees."""
DELIGHT_TEXTURE_SIZE = 256


def measure_export(path: Path, directory: Path) -> dict[str, float]:
    start_time = time.process_time()
    report = export_asset(ExportRequest(path, directory))
    cpu_seconds, matrix = time.process_time() - start_time, np.array(report.matrix)
    with open_prop(path) as prop:
        viewpoint = Viewpoint.from_mesh(prop.mesh)
    view_cameras = [viewpoint.get_camera(*angles).with_size(256, 256) for angles in VIEW_ANGLES]
    expected_normals, errors = render_normals(view_cameras), []
    for use_normal_map in (False, True):
        for imported in import_asset(directory / report.file_names[0]).values():
            imported.matrix_world = cameras.to_matrix(np.linalg.inv(matrix) @ np.array(imported.matrix_world))
        errors.append(compute_mean_angle(render_normals(view_cameras, use_normal_map), expected_normals))
    return {
        "cpu_s": cpu_seconds,
        "faces": report.lods[0].face_count,
        "islands": report.lods[0].island_count,
        "atlas": report.lods[0].atlas_fraction,
        "normal_error_without_map": errors[0],
        "normal_error_with_map": errors[1],
    }


def bake_lit_texture(mesh_object: bpy.types.Object, rig: tuple[float, ...]) -> None:
    """Replace the base color of `mesh_object` by its diffuse appearance under `rig`."""
    scene, tree = bpy.context.scene, mesh_object.active_material.node_tree
    scene.world = bpy.data.worlds.new("Sky")
    materials.ensure_node_tree(scene.world).nodes["Background"].inputs["Color"].default_value = (*[rig[0]] * 3, 1)
    sun = bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN"))
    sun.data.energy, sun.data.angle = rig[1], np.radians(rig[2])
    sun.matrix_world = cameras.to_matrix(look_at(np.zeros(3), 0, *rig[3:]))
    scene.collection.objects.link(sun)
    tree.nodes.active = target = tree.nodes.new("ShaderNodeTexImage")
    target.image = bpy.data.images.new("Lit", DELIGHT_TEXTURE_SIZE, DELIGHT_TEXTURE_SIZE)
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 24, False
    bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT", "COLOR"})
    tree.links.new(target.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Base Color"])


def compute_color_errors(colors: Pixels, albedo: Pixels) -> tuple[float, float]:
    """Return the error of the (n, 3) `colors` as they are, and after matching their mean to that of `albedo`."""
    linear: Floats = to_linear(colors / 255)
    matched = to_pixels(to_srgb(linear * to_linear(albedo / 255).mean() / linear.mean()))
    return float(np.abs(colors - albedo.astype(int)).mean()), float(np.abs(matched - albedo.astype(int)).mean())


def measure_delighting(path: Path, directory: Path, rig: tuple[float, ...]) -> dict[str, float]:
    settings = ExportSettings(texture_size=DELIGHT_TEXTURE_SIZE, metallic=0, align=False)
    report = export_asset(ExportRequest(path, directory, settings))
    (mesh_object,) = import_asset(directory / report.file_names[0]).values()
    with scene_prop([mesh_object]) as prop:
        mesh, true_maps = build_asset(prop, settings).asset.lods[0]
    bake_lit_texture(mesh_object, rig)
    with scene_prop([mesh_object]) as prop:
        maps = build_asset(prop, replace(settings, delight=True)).asset.lods[0][1]
    mask = SurfaceTexels.from_mesh(mesh, DELIGHT_TEXTURE_SIZE, DELIGHT_TEXTURE_SIZE).mask
    mask &= maps.occlusion_roughness_metallic[..., 0] > 0.3 * 255
    lit, delit = (
        compute_color_errors(image[mask, :3], true_maps.base_color[mask, :3])
        for image in (maps.lit_color, maps.base_color)
    )
    return {"lit_error": lit[0], "delit_error": delit[0], "lit_error_matched": lit[1], "delit_error_matched": delit[1]}


def print_row(label: str, metrics: dict[str, float]) -> None:
    """Blender's own messages go to standard output, so the results go to standard error."""
    print(f"{label[:28]:28}", *(f"{name} {value:.4g}" for name, value in metrics.items()), sep="  ", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, nargs="+")
    parser.add_argument("--delight", action="store_true")
    arguments, rows = parser.parse_args(), []
    for index, path in enumerate(arguments.meshes):
        with tempfile.TemporaryDirectory() as directory:
            if arguments.delight:
                rows.append(measure_delighting(path, Path(directory), LIGHT_RIGS[index % len(LIGHT_RIGS)]))
            else:
                rows.append(measure_export(path, Path(directory)))
        print_row(path.stem, rows[-1])
    print_row("mean", {name: float(np.mean([row[name] for row in rows])) for name in rows[0]})


if __name__ == "__main__":
    main()
