"""Each reconstructor on textured GLBs: python benchmarks/reconstruction.py GLB...

It gets 21 unlit views along the adaptive orbit. PSNR is taken on 5 views between those.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import time_call
from PIL import Image

from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views, compute_psnr, render_view
from actr.core.io.stage_cache import MemoryStageCache
from actr.core.jobs import Settings
from actr.core.mesh import Mesh
from actr.core.planning.plans import plan_mesh
from actr.core.progress import discard_progress
from actr.export.mesh_formats import decode_glb
from actr.meshing.metrics import compare_meshes
from actr.pipeline.runner import StageOutput, StageRunner
from actr.pipeline.texturing import run_texturing
from actr.reconstruct import neus, stereo, visual_hull

RECONSTRUCTORS = {"hull": visual_hull, "stereo": stereo, "neus": neus}


def render_views(mesh: Mesh, cameras: list[Camera]) -> Views:
    ray_caster = RayCaster(mesh)
    supersampled = [
        render_view(ray_caster, camera.with_size(2 * camera.width, 2 * camera.height)) for camera in cameras
    ]
    return Views(
        tuple(
            View(camera, np.asarray(Image.fromarray(image).reduce(2)))
            for camera, image in zip(cameras, supersampled, strict=True)
        )
    )


def measure_reconstructors(truth: Mesh) -> dict[str, tuple[float, ...]]:
    orbit = plan_mesh(truth).orbit
    held_out_cameras = [
        orbit.reference_view.get_camera(orbit.elevations[index], 18 * index + 9) for index in range(1, 21, 4)
    ]
    views, held_out_views, rows = render_views(truth, orbit.cameras()), render_views(truth, held_out_cameras), {}
    for name in RECONSTRUCTORS:
        seconds, surface = time_call(partial(RECONSTRUCTORS[name].reconstruct_surface, views, 0, discard_progress))
        runner = StageRunner(MemoryStageCache(), discard_progress)
        mesh = run_texturing(runner, StageOutput("", surface), StageOutput("", views), Settings()).value
        pairs = zip(render_views(mesh, held_out_cameras).items, held_out_views.items, strict=True)
        distances = compare_meshes(mesh, truth)
        rows[name] = (
            distances.cd,
            distances.f1,
            float(np.mean([compute_psnr(actual.image, expected.image) for actual, expected in pairs])),
            seconds,
        )
    return rows


if __name__ == "__main__":
    results = []
    for path in map(Path, sys.argv[1:]):
        results.append(measure_reconstructors(decode_glb(path.read_bytes(), str(path))))
        print(path.stem, *(f"{name} CD {row[0]:.3f}" for name, row in results[-1].items()), flush=True)
    for method in RECONSTRUCTORS:
        print(
            "{}: CD {:.3f}, F1 {:.1f}, PSNR {:.1f} dB, {:.0f} s".format(
                method, *np.mean([rows[method] for rows in results], axis=0)
            )
        )
