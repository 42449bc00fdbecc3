"""Our views beside a plain Cycles script's: python benchmarks/rendering.py [MESH...]

The plain script renders the same scene frame by frame, with the fewest samples that reach 35 dB, and with
the denoiser if that is faster. Quality is evaluated on three of the 21 views against 256 samples.
"""

import sys
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from common import time_call, write_ring
from PIL import Image

from actr.core.arrays import Pixels
from actr.core.cameras import Camera
from actr.core.geometry.views import compute_psnr
from actr.core.planning.plans import plan_mesh
from actr.core.progress import run_steps
from actr_render import ground_truth
from actr_render.data import cameras
from actr_render.props import Prop, open_prop
from actr_render.renderer import build_scene

EVALUATED_INDICES = (2, 9, 16)
MIN_PSNR = 35


def render_plain_views(
    scene: Any, views: Iterable[Camera], samples: int, denoise: bool, directory: Path
) -> list[Pixels]:
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    scene.cycles.samples, scene.cycles.use_denoising = samples, denoise
    scene.render.filepath, images = str(directory / "plain.png"), []
    for view in views:
        cameras.set_render_camera(scene, view)
        bpy.ops.render.render(write_still=True, scene=scene.name)
        images.append(np.asarray(Image.open(scene.render.filepath)))
    return images


def compare_renderers(prop: Prop, directory: Path) -> str:
    views, scene = plan_mesh(prop.mesh).orbit.cameras(), build_scene(prop, flat=False)
    evaluated = [views[index] for index in EVALUATED_INDICES]
    scene.cycles.seed = 9
    converged = render_plain_views(scene, evaluated, 256, False, directory)
    scene.cycles.seed = 0

    def compute_mean_psnr(images: Iterable[Pixels]) -> float:
        return float(np.mean([compute_psnr(*pair) for pair in zip(images, converged, strict=True)]))

    def time_views(look: ground_truth.Look) -> float:
        output = ground_truth.open_result_directory(directory / "ours", "")
        return time_call(lambda: run_steps(ground_truth.write_views(prop, views, output, look), ""))[0]

    samples = next(
        n for n in count(1) if compute_mean_psnr(render_plain_views(scene, evaluated, n, False, directory)) >= MIN_PSNR
    )
    plain = time_call(lambda: render_plain_views(scene, views, samples, False, directory))[0]
    # Even at one sample, the denoiser is a lower bound on that method's time.
    denoised = time_call(lambda: render_plain_views(scene, evaluated[:1], 1, True, directory))[0] * len(views)
    flat, lit = time_views(ground_truth.Look(flat=True)), time_views(ground_truth.Look())
    psnr = compute_mean_psnr(
        np.asarray(Image.open(directory / "ours" / "views" / f"{index:02d}.png")) for index in EVALUATED_INDICES
    )
    return (
        f"lit {lit:.1f} s at {psnr:.1f} dB; plain {plain:.1f} s at {samples} samples, denoised at least "
        f"{denoised:.0f} s: {min(plain, denoised) / lit:.1f}×. Flat {flat:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for path in list(map(Path, sys.argv[1:])) or [write_ring(Path(scratch), 20_000)]:
            with open_prop(path) as prop:
                print(f"{path.stem}: {compare_renderers(prop, Path(scratch))}", file=sys.stderr)
