"""SV3D_p's conditioning and sampling, as in Stability AI's own script."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from diffusers.models.embeddings import get_timestep_embedding
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from actr.core.arrays import Floats, Pixels
from actr.core.progress import Progress, track_progress
from actr.models import preprocessing
from actr.models.device import get_device
from actr.models.sv3d.checkpoint import Sv3dNetworks
from actr.models.sv3d.unet import put_channels_last, run_unet

STEP_COUNT = 50
IMAGE_NOISE, LATENT_SCALE, MAX_GUIDANCE = 1e-5, 0.18215, 2.5
MAX_SIGMA, MIN_SIGMA, RHO = 700.0, 0.002, 7
CLIP_SIDE = 224


@contextmanager
def _move_to_device(network: Any) -> Iterator[Any]:
    """Keep `network` on the device for the block. Its CPU weights are kept, which saves copying them back."""
    originals = [(weight, weight.data) for weight in network.parameters()]
    try:
        yield network.to(get_device())
    finally:
        for weight, data in originals:
            weight.data = data
        network.cpu()


def preprocess_for_clip(image: Pixels) -> Tensor:
    """Return standardized (1, 3, 224, 224) for a square RGB `image`, antialiased as kornia does it."""
    values, deviation = image / np.float32(255), (len(image) / CLIP_SIDE - 1) / 2
    if deviation > 0:
        radius = int(max(4 * deviation, 3)) // 2
        values = ndimage.gaussian_filter(values, deviation, mode="mirror", radius=radius, axes=(0, 1))
    square = torch.from_numpy(values).permute(2, 0, 1)[None].to(get_device())
    return preprocessing.standardize_tensor(
        functional.interpolate(square, CLIP_SIDE, mode="bicubic", align_corners=True), preprocessing.CLIP
    )


def _embed_sinusoidal(values: Tensor, width: int) -> Tensor:
    return get_timestep_embedding(values, width, flip_sin_to_cos=True, downscale_freq_shift=0)


@torch.no_grad()
def sample_frames(
    networks: Sv3dNetworks,
    image: Pixels,
    polars: Floats,
    azimuths: Floats,
    seed: int,
    stage: str,
    progress: Progress,
    step_count: int = STEP_COUNT,
) -> Floats:
    """Return (frames, side, side, 3) from 0 to 1, for (side, side, 3) `image` over white.

    polars, azimuths: (frames,) radians, from the zenith and from the last frame.
    """
    # Noise is drawn on the CPU, so that a seed means the same on every device.
    generator, frame_count = torch.Generator().manual_seed(seed), len(polars)
    noise = torch.randn(1, 3, *image.shape[:2], generator=generator).to(get_device())
    with _move_to_device(networks.clip) as clip:
        token = clip(preprocess_for_clip(image).to(clip.dtype)).image_embeds[None]
    with _move_to_device(networks.vae) as vae:
        latent = vae.encode(
            preprocessing.preprocess_images(image[None], preprocessing.SIGNED) + IMAGE_NOISE * noise
        ).latent_dist.mode()
    angles = torch.tensor(
        np.array([np.full(frame_count, IMAGE_NOISE), polars, azimuths], np.float32), device=get_device()
    )
    vector = torch.cat(
        [_embed_sinusoidal(values, width) for values, width in zip(angles, (256, 512, 512), strict=True)], dim=1
    )
    guidance = (
        (MAX_GUIDANCE - (MAX_GUIDANCE - 1) * torch.linspace(-1, 1, frame_count).abs())
        .view(-1, 1, 1, 1)
        .to(get_device())
    )
    sigmas = [*np.linspace(MAX_SIGMA ** (1 / RHO), MIN_SIGMA ** (1 / RHO), step_count) ** RHO, 0.0]
    frames = (
        torch.randn(frame_count, *latent.shape[1:], generator=generator).to(get_device()) * (1 + MAX_SIGMA**2) ** 0.5
    )

    with _move_to_device(networks.unet) as unet:
        put_channels_last(unet)
        cameras = unet.add_embedding(vector.to(unet.dtype))
        for step, (sigma, next_sigma) in enumerate(itertools.pairwise(map(float, sigmas))):
            input_scale, outputs = (1 + sigma**2) ** 0.5, []
            time = unet.time_proj(frames.new_tensor([0.25 * np.log(sigma)]))
            embedding = unet.time_embedding(time.to(unet.dtype)) + cameras
            # The unconditional and the conditional pass run separately, which halves the peak memory.
            for is_conditioned in (0, 1):
                progress(stage, (step + is_conditioned / 2) / step_count)
                unet_input = torch.cat(
                    [frames / input_scale, is_conditioned * latent.expand(frame_count, -1, -1, -1)], dim=1
                )
                outputs.append(run_unet(unet, unet_input.to(unet.dtype), embedding, is_conditioned * token))
            denoised = frames / input_scale**2 - outputs[0].lerp(outputs[1], guidance) * sigma / input_scale
            frames = frames + (next_sigma - sigma) * (frames - denoised) / sigma

    with _move_to_device(networks.vae) as vae:
        latents = track_progress(frames.split(1), "Decoding the views", progress)
        decoded = torch.cat([vae.decode(frame_latent / LATENT_SCALE).sample.cpu() for frame_latent in latents])
    return (decoded / 2 + 0.5).clamp(0, 1).permute(0, 2, 3, 1).numpy()
