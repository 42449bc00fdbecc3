"""Converting images to the input tensors of pretrained networks."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from actr.core.arrays import Pixels
from actr.models.device import get_device

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
SIGNED = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
"""Each is a mean and a standard deviation for red, green and blue."""

Statistics = tuple[tuple[float, ...], tuple[float, ...]]


def composite_truncated(image: Pixels, gray: float) -> Pixels:
    """Composite (height, width, 4) `image` over `gray`, from 0 to 1, truncating as the published scripts do."""
    values = image / 255
    return ((values[..., :3] * values[..., 3:] + (1 - values[..., 3:]) * gray) * 255).astype(np.uint8)


def to_unit_tensor(images: Pixels) -> Tensor:
    """Convert (n, height, width, 3) bytes to (n, 3, height, width) from 0 to 1, on the current device."""
    return (torch.from_numpy(np.array(images)) / 255).permute(0, 3, 1, 2).to(get_device())


def standardize_tensor(values: Tensor, statistics: Statistics = IMAGENET) -> Tensor:
    mean, deviation = values.new_tensor(statistics)[..., None, None]
    return (values - mean) / deviation


def preprocess_images(images: Pixels, statistics: Statistics = IMAGENET) -> Tensor:
    """Convert (n, height, width, 3) bytes to standardized (n, 3, height, width)."""
    return standardize_tensor(to_unit_tensor(images), statistics)
