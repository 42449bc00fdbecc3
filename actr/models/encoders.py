"""Feature grids from pretrained encoders.

Each `encode_*` takes a checkpoint's name and square RGB images, and returns (images, cells, channels) in row order.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor, nn

from actr.core.arrays import Pixels
from actr.imaging.resampling import resize_square
from actr.models import preprocessing
from actr.models.builtin import backbone
from actr.models.loading import (
    load_pretrained,
    load_state_strict,
    load_transformers_model,
    read_checkpoint,
    select_prefix,
)

SIDE = 224
VGG16_BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def _resize_images(images: Sequence[Pixels], resampling: Image.Resampling = Image.Resampling.BILINEAR) -> Pixels:
    return np.stack([resize_square(image, SIDE, resampling) for image in images])


def encode_dinov2(name: str, images: Sequence[Pixels]) -> Tensor:
    values = preprocessing.preprocess_images(_resize_images(images))
    if name == backbone.NAME:
        return backbone.load_dinov2()(values)[:, 1:]
    network = load_pretrained(name, lambda path: load_transformers_model("Dinov2Model", path.parent))
    return network(values).last_hidden_state[:, 1:]


def build_vgg16_layers(batch_norm: bool = False) -> nn.Sequential:
    layers: list[nn.Module] = []
    channels = 3
    for block in VGG16_BLOCKS:
        for width in block:
            layers += [nn.Conv2d(channels, width, 3, padding=1), *[nn.BatchNorm2d(width)] * batch_norm, nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers)


def encode_vgg16(name: str, images: Sequence[Pixels]) -> Tensor:
    def load_vgg16(path: Path) -> nn.Module:
        return load_state_strict(build_vgg16_layers, select_prefix(read_checkpoint(path), "features."))

    return load_pretrained(name, load_vgg16)(preprocessing.preprocess_images(_resize_images(images))).flatten(2).mT


def encode_clip(name: str, images: Sequence[Pixels]) -> Tensor:
    # OpenAI's repository has only a pickle; transformers reads it with `weights_only`.
    network = load_pretrained(name, lambda path: load_transformers_model("CLIPVisionModel", path.parent))
    values = preprocessing.preprocess_images(_resize_images(images, Image.Resampling.BICUBIC), preprocessing.CLIP)
    return network(values).last_hidden_state[:, 1:]
