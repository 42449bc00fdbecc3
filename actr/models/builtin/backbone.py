"""DINOv2-small, the frozen encoder whose features the shape and cutout heads read."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from actr.core.arrays import Pixels
from actr.models.loading import load_pretrained, read_checkpoint
from actr.models.preprocessing import preprocess_images
from actr.models.vit import DINOV2, Vit

NAME = "dinov2"
"""The encoder's key in the checkpoint registry."""
PATCH = DINOV2.patch
"""Pixels per token along each axis."""
HIDDEN_WIDTH = 384
FEATURE_LAYERS = (5, 9, 12)
"""Counted from 1. Early layers encode edges and shading, late ones semantics."""
FEATURE_WIDTH = HIDDEN_WIDTH * len(FEATURE_LAYERS)


def load_dinov2(dtype: torch.dtype = torch.float32) -> Vit:
    network = load_pretrained(NAME, lambda path: Vit.from_checkpoint(read_checkpoint(path), DINOV2), dtype)
    assert isinstance(network, Vit)
    return network


@torch.no_grad()
def extract_features(images: Pixels, dtype: torch.dtype = torch.float32) -> Tensor:
    """Encode (batch, size, size, 3) RGB `images`, whose size is a multiple of PATCH.

    Returns (batch, 1 + patch_count, FEATURE_WIDTH) float32: the class token, then the patches in row-major order.
    """
    hidden_states = enumerate(load_dinov2(dtype).iter_hidden_states(preprocess_images(images).to(dtype)), 1)
    selected = [tokens.float() for layer, tokens in hidden_states if layer in FEATURE_LAYERS]
    return torch.cat([functional.layer_norm(tokens, (HIDDEN_WIDTH,)) for tokens in selected], dim=-1)
