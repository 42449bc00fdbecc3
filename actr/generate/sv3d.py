"""SV3D_p (Voleti et al. 2024): a video of the prop along the planned orbit."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from actr.core.arrays import Pixels, to_pixels
from actr.core.defaults import VIEW_SIZE
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.mesh import Mesh
from actr.core.orbits import Orbit
from actr.core.progress import Notice, Progress
from actr.imaging.resampling import resize_square
from actr.models import preprocessing, store
from actr.models.device import get_device
from actr.models.loading import report_checkpoint_errors
from actr.models.sv3d import sampling
from actr.models.sv3d.checkpoint import Sv3dNetworks, load_networks

FRAME_COUNT = 21
FIELD_OF_VIEW = 33.8
"""In degrees. SV3D takes no intrinsics; the paper's authors assume this for its frames."""
FLOPS_PER_PARAMETER = 69e12 / 1.525e9
"""In one guided step at full size."""


def _estimate_cpu_minutes(networks: Sv3dNetworks) -> float:
    """Extrapolate from one large matrix product, whose throughput a whole network does not reach."""
    square = torch.ones(1536, 1536)
    square @ square
    start_time = time.perf_counter()
    square @ square
    flops_per_second = 0.7 * 2 * len(square) ** 3 / (time.perf_counter() - start_time)
    flops_per_step = FLOPS_PER_PARAMETER * networks.unet.num_parameters() * (networks.side / VIEW_SIZE) ** 2
    return sampling.STEP_COUNT * flops_per_step / flops_per_second / 60


def generate_views(image: Pixels, shape: Mesh, orbit: Orbit, seed: int, progress: Progress) -> Views:
    """Return a view for each camera of `orbit`. The object must be centered in the square RGBA `image`."""
    if len(orbit.elevations) != FRAME_COUNT:
        raise ActrError(f"SV3D makes {FRAME_COUNT} views, not {len(orbit.elevations)}.")
    progress("Loading SV3D", 0)
    on_cpu, stage = get_device().type == "cpu", "Generating views with SV3D"
    with report_checkpoint_errors("sv3d"):
        networks = load_networks(store.require_checkpoint("sv3d").path, torch.float32 if on_cpu else torch.float16)
    if on_cpu:
        minutes = _estimate_cpu_minutes(networks)
        duration = f"{minutes / 60:.0f} hours" if minutes > 90 else f"{math.ceil(minutes)} min"
        stage = Notice(f"SV3D has no GPU here, and will take about {duration}")
        progress(stage, 0)
    square = resize_square(image, networks.side, Image.Resampling.LANCZOS)
    polars, azimuths = np.radians(90 - orbit.elevations), np.radians(orbit.azimuths % 360)
    frames = sampling.sample_frames(
        networks, preprocessing.composite_truncated(square, 1), polars, azimuths, seed, stage, progress
    )
    # Another field of view from another distance, so that the prop keeps its size in the frame and in the world.
    zoom = math.tan(math.radians(orbit.reference_view.fov / 2)) / math.tan(math.radians(FIELD_OF_VIEW / 2))
    reference_view = replace(orbit.reference_view, fov=FIELD_OF_VIEW, distance=orbit.reference_view.distance * zoom)
    cameras = [
        camera.with_size(networks.side, networks.side) for camera in Orbit(reference_view, orbit.elevations).cameras()
    ]
    # The first and the last frame are both at the image's own pose, and the image is the better view of it.
    images = [square, *to_pixels(np.pad(frames[1:-1], [(0, 0)] * 3 + [(0, 1)], constant_values=1)), square]
    return Views(tuple(map(View, cameras, images)))
