"""The Slice3D predictor: four depth slices directly from the image."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from actr.core.arrays import Pixels, to_pixels
from actr.core.progress import Progress
from actr.imaging.resampling import resize_square
from actr.models import preprocessing
from actr.models.loading import load_pretrained
from actr.models.slice3d import SIDE, load_slice3d
from actr.predict.prediction import Prediction

MAX_BACKGROUND_LEVEL = 12
"""Of 255. The network has no alpha channel, and its tanh never quite reaches the black of its background."""


@torch.no_grad()
def predict_slices(image: Pixels) -> Tensor:
    """Return (4, 3, SIDE, SIDE) from -1 to 1, nearest first, for a square RGBA `image`."""
    over_black = resize_square((image[..., :3] * (image[..., 3:] / 255)).astype(np.uint8), SIDE)
    network = load_pretrained("slice3d", load_slice3d)
    return network(preprocessing.preprocess_images(over_black[None], preprocessing.SIGNED)).cpu()


def refine_prediction(image: Pixels, prediction: Prediction, progress: Progress) -> Prediction:
    """Replace the slices of `prediction`."""
    progress("Slicing with Slice3D", 0)
    colors = to_pixels(predict_slices(image).permute(0, 2, 3, 1).numpy() / 2 + 0.5)
    alpha = to_pixels(colors.max(-1, keepdims=True) > MAX_BACKGROUND_LEVEL)
    return replace(prediction, slices=np.concatenate([colors, alpha], axis=-1))
