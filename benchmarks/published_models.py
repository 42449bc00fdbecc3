"""Time and peak GPU memory of the published networks at full size, on random weights. It needs a CUDA GPU.

python benchmarks/published_models.py
"""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from actr.core.progress import discard_progress
from actr.models import instantmesh, slice3d, triposr
from actr.models.device import get_device, select_device
from actr.models.loading import Weights, select_prefix
from actr.models.sv3d import sampling
from actr.models.sv3d.checkpoint import LATENT_SIDE, load_original_networks
from actr.models.sv3d.unet import put_channels_last, run_unet
from actr.predict.triposr import GRID_SIDE as TRIPOSR_GRID_SIDE
from actr.reconstruct.instantmesh import GRID_SIDE as INSTANTMESH_GRID_SIDE

REFERENCE_DIRECTORY = Path(__file__).parent.parent / "tests" / "data" / "published_numbers"
IMAGE = np.random.default_rng(0).integers(1, 256, (576, 576, 4), np.uint8)
POLARS, AZIMUTHS = np.radians([np.full(21, 80), 18 * np.arange(21) % 360])


def generate_weights(name: str) -> Weights:
    """Return CPU tensors in the published layout, scaled so that activations neither vanish nor explode."""
    with np.load(REFERENCE_DIRECTORY / f"{name}.npz") as file:
        shapes = json.loads(file["full"].tobytes())

    def generate_tensor(key: str, shape: list[int]) -> Tensor:
        values = torch.randn(shape, device=get_device())
        return values / math.prod(shape[1:]) ** 0.5 if len(shape) > 1 else values / 10 + key.endswith("weight")

    return {key: generate_tensor(key, shape).cpu() for key, shape in shapes.items()}


def report_timing(name: str, function: Callable[[], object]) -> None:
    """Print the second run of `function`, because the first also initializes CUDA's libraries."""
    function()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    start_time = time.perf_counter()
    function()
    torch.cuda.synchronize()
    print(f"{name}: {time.perf_counter() - start_time:.2f} s, {torch.cuda.max_memory_reserved() / 1e9:.1f} GB")


def build_unet_passes(unet: Any, side: int) -> dict[str, Callable[[], object]]:
    """Return one pass over 21 latents of `side` pixels, by diffusers and by `run_unet`.

    Diffusers' has one embedding for the whole clip, so its output is not SV3D's, but its cost is.
    """
    options = {"device": unet.device, "dtype": unet.dtype}
    frames, token = (
        torch.randn(21, 8, side, side, **options),
        torch.randn(1, 1, unet.config.cross_attention_dim, **options),
    )
    embedding = torch.randn(21, unet.time_embedding.linear_2.out_features, **options)
    time_ids = torch.zeros(1, 1280 // unet.config.addition_time_embed_dim, **options)
    return {
        "diffusers": lambda: unet(frames[None], 1.0, token, time_ids),
        "ours": lambda: run_unet(unet, frames, embedding, token),
    }


def time_sv3d() -> None:
    networks = load_original_networks(generate_weights("sv3d"), torch.float16)
    arguments = networks, IMAGE[..., :3], POLARS, AZIMUTHS, 0, "", discard_progress
    report_timing("SV3D", lambda: sampling.sample_frames(*arguments))
    passes = build_unet_passes(networks.unet.to(get_device()), LATENT_SIDE)
    report_timing("SV3D, one U-Net pass by diffusers", passes["diffusers"])
    put_channels_last(networks.unet)
    report_timing("SV3D, one U-Net pass by ours", passes["ours"])


def time_triposr() -> None:
    network = triposr.TripoSr(generate_weights("triposr")).to(get_device())
    arguments = network.decode_sdf, TRIPOSR_GRID_SIDE, 1, discard_progress
    report_timing("TripoSR", lambda: network(IMAGE, discard_progress).evaluate_grid(*arguments))


def time_instantmesh() -> None:
    network = instantmesh.InstantMesh(select_prefix(generate_weights("instantmesh"), "lrm_generator.")).to(get_device())
    views, cameras = np.stack([IMAGE[: instantmesh.SIDE, : instantmesh.SIDE, :3]] * 6), np.eye(6, 16)
    arguments = network.sdf_decoder, INSTANTMESH_GRID_SIDE, 1, discard_progress
    report_timing("InstantMesh", lambda: network(views, cameras, discard_progress).evaluate_grid(*arguments))


def time_slice3d() -> None:
    network = slice3d.Slice3d().eval().to(get_device())
    report_timing("Slice3D", lambda: network(torch.rand(1, 3, slice3d.SIDE, slice3d.SIDE, device=get_device())))


if __name__ == "__main__":
    with select_device("cuda"), torch.no_grad():
        print(torch.cuda.get_device_name(get_device()))
        time_sv3d()
        time_triposr()
        time_instantmesh()
        time_slice3d()
