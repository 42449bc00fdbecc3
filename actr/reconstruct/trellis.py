"""TRELLIS (Xiang et al. 2024), through the user's own installation, which needs compiled CUDA extensions."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

import numpy as np

from actr.core.arrays import to_pixels
from actr.core.geometry.views import Views
from actr.core.mesh import Mesh
from actr.core.progress import Progress
from actr.core.runtime import lifetime
from actr.core.runtime.processes import ChildProcess
from actr.imaging.codecs import encode_png
from actr.imaging.view_selection import select_six_views
from actr.meshing.alignment import align_to_views
from actr.meshing.repair import make_watertight
from actr.models import store
from actr.reconstruct.visual_hull import estimate_bounding_sphere

SCRIPT = Path(__file__).with_name("trellis_script.py")


def _run_trellis(views: Views, mode: str, seed: int, progress: Progress) -> Mesh:
    checkpoint, selected_views = store.require_checkpoint("trellis"), select_six_views(views.items)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for index, view in enumerate(selected_views):
            (directory / f"{index}.png").write_bytes(encode_png(view.image))
        # With -c, the checkout, which is the working directory, is on the import path.
        command = [str(checkpoint.python), "-c", SCRIPT.read_text("utf-8"), name, mode, str(seed), lifetime.__file__]
        with ChildProcess(command, checkpoint.path) as process:
            for _ in process.wait_for_exit("TRELLIS"):
                progress("Running TRELLIS", 0)
                time.sleep(0.05)
        with np.load(directory / "mesh.npz") as arrays:
            mesh = Mesh(
                arrays["vertices"],
                arrays["faces"],
                vertex_colors=to_pixels(arrays["colors"]) if "colors" in arrays else None,
            )
    # A single image's camera looks at the origin.
    center = estimate_bounding_sphere(selected_views)[0] if len(selected_views) > 1 else np.zeros(3)
    return align_to_views(make_watertight(mesh, progress), selected_views, center, progress)


def reconstruct_stochastic(views: Views, seed: int, progress: Progress) -> Mesh:
    return _run_trellis(views, "stochastic", seed, progress)


def reconstruct_multidiffusion(views: Views, seed: int, progress: Progress) -> Mesh:
    return _run_trellis(views, "multidiffusion", seed, progress)
