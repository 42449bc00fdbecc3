"""Coverage in a running Blender, beside a BVHTree loop and the paper's method: python benchmarks/uv_coverage.py"""

import resource
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from common import create_dented_ring, time_call

# isort: split
from mathutils import Vector
from mathutils.bvhtree import BVHTree

from actr.core import coverage
from actr.core.cameras import Camera
from actr.core.mesh import Mesh
from actr.core.planning.plans import plan_mesh
from actr_render.data import cameras, images, materials, meshes
from actr_render.props import scene_prop
from actr_render.renderer import build_scene

SAMPLE_COUNT = 5000


def measure_coverage(ring: Any, views: list[Camera], resolution: int) -> coverage.Coverage:
    with scene_prop([ring]) as prop:
        return coverage.measure(prop.mesh, views, prop.layouts, resolution)


def time_bvh_loop(mesh: Mesh, views: list[Camera], stop_early: bool) -> float:
    """Seconds for each texel. `stop_early` leaves a texel at the first camera that sees it well."""
    tree = BVHTree.FromPolygons(mesh.vertices.tolist(), mesh.faces.tolist())
    faces, barycentrics = mesh.sample_surface(SAMPLE_COUNT)
    samples = list(
        zip(map(Vector, mesh.compute_points(faces, barycentrics)), map(Vector, mesh.normals[faces]), strict=True)
    )
    positions = [Vector(view.position) for view in views]

    def trace_samples() -> None:
        for point, normal in samples:
            for position in positions:
                ray = (position - point).normalized()
                if tree.ray_cast(point + 1e-4 * ray, ray)[0] is None and abs(ray.dot(normal)) > 0.2588 and stop_early:
                    break

    return time_call(trace_samples)[0] / SAMPLE_COUNT


def measure_by_rendering(ring: Any, views: list[Camera], resolution: int) -> float:
    """The fraction of texels that a pixel of some view lands on."""
    material = bpy.data.materials.new("UV")
    tree = materials.ensure_node_tree(material)
    tree.links.new(tree.nodes.new("ShaderNodeTexCoord").outputs["UV"], tree.get_output_node("CYCLES").inputs[0])
    ring.data.materials.append(material)
    marked = np.zeros((resolution, resolution), bool)
    with scene_prop([ring]) as prop, tempfile.TemporaryDirectory() as directory:
        scene, path = build_scene(prop, flat=True), Path(directory) / "uv.exr"
        scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", str(path)
        scene.cycles.samples, scene.cycles.filter_width = 1, 0.01
        for view in views:
            cameras.set_render_camera(scene, view)
            bpy.ops.render.render(write_still=True, scene=scene.name)
            pixels = images.read_exr(path)
            marked[tuple((pixels[pixels[..., 3] > 0.99][:, :2] * resolution).astype(int).clip(0, resolution - 1).T)] = (
                True
            )
    return float(marked.mean())


def compare_methods(triangle_count: int, resolution: int) -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    mesh = create_dented_ring(triangle_count)
    ring = bpy.data.objects.new("Ring", meshes.create_mesh("Ring", mesh.vertices, mesh.faces, mesh.uv))
    bpy.data.scenes[0].collection.objects.link(ring)
    views = plan_mesh(create_dented_ring(20_000)).orbit.cameras()
    seconds, result = time_call(lambda: measure_coverage(ring, views, resolution))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    lines = [
        f"{triangle_count:,} triangles at {resolution}²: {result.total:.1%} in {seconds:.2f} s; peak {peak:.1f} GB"
    ]
    if resolution == 1024:
        for name, stop_early in (("plain BVHTree loop", False), ("the same, stopping early", True)):
            loop = time_bvh_loop(mesh, views, stop_early) * resolution**2
            lines.append(f"{name}: {loop:.0f} s ({loop / seconds:.0f}×)")
        rendering, fraction = time_call(lambda: measure_by_rendering(ring, views, resolution))
        lines.append(f"rendering: {fraction:.1%} in {rendering:.1f} s")
    print("\n  ".join(lines), file=sys.stderr)


def compare_uv_layouts() -> None:
    """Time one small ring against the same with a repeating texture, and against 64 copies that share their UVs."""
    ring = create_dented_ring(2000)
    assert ring.uv is not None
    offsets = 4 * np.indices((8, 8, 1)).reshape(3, -1).T
    faces = ring.faces + len(ring.vertices) * np.arange(len(offsets))[:, None, None]
    copies = Mesh((ring.vertices + offsets[:, None]).reshape(-1, 3), faces.reshape(-1, 3), np.tile(ring.uv, (64, 1, 1)))
    for name, mesh in (
        ("one ring", ring),
        ("UVs tiled 8 × 8", replace(ring, uv=8 * ring.uv)),
        ("64 instances", copies),
    ):
        layouts = replace(coverage.UvLayouts.from_mesh(mesh), repeats=np.ones(1, bool))
        seconds, result = time_call(partial(coverage.measure, mesh, plan_mesh(mesh).orbit.cameras(), layouts))
        print(f"{name} at {result.resolution}²: {result.total:.1%} in {seconds:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    compare_uv_layouts()
    compare_methods(100_000, 1024)
    compare_methods(2_000_000, 4096)
