"""Models a teapot and renders examples/teapot.png from it: python examples/make_teapot.py"""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from scipy.interpolate import PchipInterpolator

from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.imaging.codecs import encode_png
from actr.meshing.primitives import build_lathe, build_tube
from actr_render.data import meshes
from actr_render.props import scene_prop
from actr_render.renderer import CyclesRenderer

GLAZE, CREAM, BRASS = np.array([[24, 110, 128], [238, 226, 196], [206, 146, 52]], np.uint8)


def build_smooth_lathe(radii: list[float], heights: list[float]) -> Mesh:
    profile = PchipInterpolator(np.arange(len(radii)), np.column_stack([radii, heights]))
    return build_lathe(*profile(np.linspace(0, len(radii) - 1, 12 * len(radii))).T)


def add_part(mesh: Mesh, colors: np.ndarray) -> Any:
    data = meshes.create_mesh("Teapot", mesh.vertices, mesh.faces)
    data.shade_smooth()
    meshes.assign_materials(data, *meshes.build_palette(np.broadcast_to(colors, (len(mesh.faces), 3))))
    for material in data.materials:
        material.node_tree.nodes["Principled BSDF"].inputs["Roughness"].default_value = 0.25
    part = bpy.data.objects.new("Teapot", data)
    bpy.data.scenes[0].collection.objects.link(part)
    return part


def main() -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    body = build_smooth_lathe([0, 0.55, 0.62, 0.98, 0.97, 0.55, 0.52, 0], [0, 0, 0.08, 0.5, 0.9, 1.35, 1.41, 1.41])
    height = body.vertices[body.faces, 2].max(axis=1)
    banded = (np.abs(height - 0.72) < 0.11) | (np.abs(np.abs(height - 0.72) - 0.2) < 0.02)
    along = np.linspace(0, 1, 32)
    arc = np.pi * (1.2 * along - 0.6)
    spout = np.column_stack(
        [-0.8 - 0.8 * along + 0.08 * np.sin(2 * np.pi * -along), 0 * along, 0.5 + 0.85 * along**1.5]
    )
    parts = [
        add_part(body, np.where(banded[:, None], CREAM, GLAZE)),
        add_part(build_smooth_lathe([0, 0.5, 0.47, 0.25, 0], [1.4, 1.4, 1.47, 1.58, 1.61]), CREAM),
        add_part(build_smooth_lathe([0.06, 0.06, 0.14, 0.1, 0], [1.58, 1.66, 1.75, 1.84, 1.86]), BRASS),
        add_part(build_tube(spout, 0.25 - 0.16 * along**0.7), GLAZE),
        add_part(
            build_tube(np.column_stack([0.92 + 0.58 * np.cos(arc), 0 * arc, 0.78 + 0.42 * np.sin(arc)]), 0.075), BRASS
        ),
    ]
    with scene_prop(parts) as prop:
        camera = Viewpoint.from_mesh(prop.mesh).get_camera(20, -15).with_size(640, 640)
        Path(__file__).with_name("teapot.png").write_bytes(encode_png(CyclesRenderer(prop).render_view(camera, 48)))


if __name__ == "__main__":
    main()
