"""Samples that are rendered and encoded once and stored in shards, so that training resumes and runs many epochs.

The keys of a shard are stored in users' training directories: "pictures" holds the images, "places" the image
coordinates of the labels, and "token_places" the token indices.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from safetensors.torch import load_file, save
from torch import Tensor

from actr.core.arrays import Pixels
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayHits
from actr.core.io.atomic import write_atomically
from actr.imaging.resampling import composite_over, resize_square
from actr.models.builtin import backbone, heads
from actr.models.builtin.pose_head import extract_pose_features
from actr.models.device import get_device
from actr.train.data.dataset import PropLibrary, sample_prop
from actr.train.data.mask_samples import render_mask_sample
from actr.train.data.materials import SampleRenderer, TextureBank
from actr.train.data.shape_samples import POINT_COUNT, PoseLabels, render_shape_sample, sample_camera

SHARD_SIZE = 256
VIEWS_PER_PROP = 2
MIN_SILHOUETTE_AREA = 800
"""Pixels. Smaller silhouettes, of props seen edge on, are skipped."""
ENCODER_BATCH_SIZE = 8
CLUTTERED_FRACTION = 0.45

Shard = dict[str, Tensor]
ShardBuilder = Callable[[PropLibrary, int, Generator], Shard]
"""Takes the props, the number of samples and a random generator."""


def count_samples(shard: Shard) -> int:
    return len(shard.get("pictures", shard["features"]))


def get_training_dtype() -> torch.dtype:
    """Return bfloat16 where the hardware supports it, which is three times faster, and float32 elsewhere."""
    if get_device().type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _encode_images(images: list[Pixels], encode: Callable[[Pixels, torch.dtype], Tensor]) -> Tensor:
    """Return a frozen encoder's features as float8, which keeps the whole data set in the page cache."""
    batches = (images[start : start + ENCODER_BATCH_SIZE] for start in range(0, len(images), ENCODER_BATCH_SIZE))
    return torch.cat([encode(np.stack(batch), get_training_dtype()).cpu().to(torch.float8_e4m3fn) for batch in batches])


def _stack_labels(labels: Sequence[ArrayLike]) -> Tensor:
    return torch.from_numpy(np.array(labels, np.float16))


def _iter_renderers(library: PropLibrary, rng: Generator) -> Iterator[SampleRenderer]:
    texture_bank = TextureBank(library.textures, rng, decal_count=40)
    while True:
        yield from [SampleRenderer(sample_prop(library, rng), texture_bank)] * VIEWS_PER_PROP


def _iter_views(library: PropLibrary, rng: Generator) -> Iterator[tuple[SampleRenderer, Camera, RayHits]]:
    """Yield random props without end, each with a camera and the hits of its pixel rays."""
    for renderer in _iter_renderers(library, rng):
        camera = sample_camera(renderer.mesh, rng)
        hits = renderer.ray_caster.cast_camera_rays(camera)
        if len(hits.faces) >= MIN_SILHOUETTE_AREA:
            yield renderer, camera, hits


def build_pose_shard(library: PropLibrary, sample_count: int, rng: Generator) -> Shard:
    images, rows = [], []
    for renderer, camera, hits in islice(_iter_views(library, rng), sample_count):
        images.append(composite_over(renderer.render_image(camera, hits, rng), heads.BACKGROUND_GRAY))
        labels = PoseLabels.from_camera(renderer.mesh, camera)
        points = labels.mesh.compute_points(*labels.mesh.sample_surface(POINT_COUNT)) / labels.mesh.size
        rows.append((labels.elevation, labels.distance, labels.box, points))
    columns = map(_stack_labels, zip(*rows, strict=True))
    shard = dict(zip(("elevation", "distance", "box", "points"), columns, strict=True))
    return shard | {"features": _encode_images(images, extract_pose_features)}


def build_shape_shard(library: PropLibrary, sample_count: int, rng: Generator) -> Shard:
    """Only the tokens on the object are stored. Sample i has those from token_starts[i] to token_starts[i + 1]."""
    samples = [render_shape_sample(*view, rng) for view in islice(_iter_views(library, rng), sample_count)]
    images = [sample.image for sample in samples]
    features = _encode_images(
        [composite_over(image, heads.BACKGROUND_GRAY) for image in images], backbone.extract_features
    )
    token_indices = [torch.from_numpy(heads.find_token_indices(image)) for image in images]
    label_names = ("elevation", "log_tangent", "depths", "gaps", "normals")
    return {name: _stack_labels([getattr(sample, name) for sample in samples]) for name in label_names} | {
        "places": _stack_labels([sample.positions for sample in samples]),
        "features": torch.cat([tokens[indices] for tokens, indices in zip(features, token_indices, strict=True)]),
        "token_places": torch.cat(token_indices),
        "token_starts": torch.tensor([0, *map(len, token_indices)]).cumsum(0),
        "pictures": torch.from_numpy(np.stack([resize_square(image, heads.MAP_SIZE) for image in images])),
    }


def build_cutout_shard(library: PropLibrary, sample_count: int, rng: Generator) -> Shard:
    composites: list[Pixels] = []
    foregrounds: list[Pixels] = []
    clutter_flags = rng.random(sample_count) < CLUTTERED_FRACTION
    for is_cluttered, renderer in zip(clutter_flags, _iter_renderers(library, rng), strict=False):
        composite, foreground = render_mask_sample(renderer, foregrounds, is_cluttered, rng)
        composites.append(composite)
        foregrounds.append(foreground)
    encoder_images = [resize_square(composite, heads.IMAGE_SIZE) for composite in composites]
    return {
        "features": _encode_images(encoder_images, backbone.extract_features),
        "pictures": torch.from_numpy(np.stack(composites)),
        "masks": torch.from_numpy(np.stack([foreground[..., 3] for foreground in foregrounds])),
    }


def load_or_build_shard(path: Path, build_shard: ShardBuilder, library: PropLibrary, sample_count: int) -> Shard:
    """Return the shard at `path`, memory-mapped. A missing one is built first, with its file name as the seed."""
    if not path.exists():
        rng = np.random.default_rng(list(path.stem.encode()))
        write_atomically(path, save(build_shard(library, sample_count, rng)))
    return load_file(path)
