"""The shape and cutout heads, which read the frozen backbone's features. Attribute names are checkpoint keys."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import binary_dilation
from torch import Tensor, nn
from torch.nn import functional

from actr.core.arrays import Ints, Pixels
from actr.models.builtin.backbone import FEATURE_WIDTH, PATCH

GRID = 16
"""Tokens along each side of a training image."""
IMAGE_SIZE = GRID * PATCH
IMAGE_FILL = 0.94
"""The fraction of the shape head's image that the object spans."""
BACKGROUND_GRAY = 128
MAP_SIZE = 4 * GRID
ELEVATION_BINS = torch.arange(-30.0, 81.0, 2.0)
"""Degrees."""
PADDING_INDEX = GRID * GRID + 1
"""The token index that pads the sequences of a batch to one length."""
HEAD_WIDTH = 64

FRONT, BACK = 0, 1
"""Channels of `ShapeOutput.maps`: the depths at which a pixel's ray first enters and last leaves the object."""
GAP_START, GAP_END, GAP_LOGIT = 2, 3, 4
"""The longest empty interval between them, as fractions from front to back, and the logit that there is one."""
FRONT_UNCERTAINTY, BACK_UNCERTAINTY = 5, 6
"""Logarithms of the two depths' expected absolute errors."""


class ShapeOutput(NamedTuple):
    """Depths are in half widths of the image, measured from the object's mean depth."""

    maps: Tensor
    """(batch, 7, MAP_SIZE, MAP_SIZE), with the channels FRONT to BACK_UNCERTAINTY."""
    elevation_logits: Tensor
    """(batch, len(ELEVATION_BINS))."""
    log_tangent: Tensor
    """(batch,) log(tan(fov / 2)) of the image."""


def find_token_indices(image: Pixels) -> Ints:
    """Return the indices of the class token and of the patches on the object, for an IMAGE_SIZE square RGBA `image`."""
    covered = binary_dilation(image[..., 3] > 0).reshape(GRID, PATCH, GRID, PATCH).any(axis=(1, 3))
    return np.flatnonzero(np.concatenate([[True], covered.ravel()]))


def _normalize_images(images: Tensor) -> Tensor:
    """Convert (batch, height, width, channels) bytes to (batch, channels, height, width) in [-1, 1]."""
    return (images / 127.5 - 1).permute(0, 3, 1, 2)


def _build_position_embeddings(width: int) -> Tensor:
    """Return (PADDING_INDEX + 1, width) initial sinusoidal embeddings, zero for the class and padding tokens."""
    positions = torch.cartesian_prod(torch.arange(GRID), torch.arange(GRID)) - (GRID - 1) / 2
    phases = (positions[..., None] * torch.logspace(-1.3, 0.3, width // 4)).flatten(1)
    return functional.pad(0.5 * torch.cat([phases.sin(), phases.cos()], dim=1), (0, 0, 1, 1))


class TransformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.ReLU(), nn.Linear(3 * width, width)
        )

    def forward(self, tokens: Tensor, token_mask: Tensor) -> Tensor:
        """tokens: (batch, token_count, width). token_mask: (batch, token_count), False for padding."""
        query, key, value = self.qkv(self.norm(tokens)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # Explicit attention, because torch's fused kernel trains several times slower on a CPU.
        bias = torch.where(token_mask, 0, -1e4).to(query.dtype)[:, None, None]
        attended = ((query / HEAD_WIDTH**0.5) @ key.mT + bias).softmax(-1) @ value
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(functional.relu(self.first(features)))


class UpsamplingBlock(nn.Module):
    """Doubles a feature map's resolution. A skip connection from the image localizes the edges."""

    def __init__(self, in_channels: int, out_channels: int, image_channels: int, image_stride: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(in_channels, out_channels, 1)
        self.picture = nn.Conv2d(image_channels, out_channels, image_stride + 2, image_stride, padding=1)
        self.refine = ResidualBlock(out_channels)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        upsampled = functional.interpolate(self.narrow(features), scale_factor=2, mode="bilinear")
        return self.refine(upsampled + self.picture(images))


class ShapeHead(nn.Module):
    """Predicts the camera pose and per-pixel depth layers of a centered foreground image."""

    def __init__(self, width: int = 256, block_count: int = 6) -> None:
        super().__init__()
        self.drop = nn.Dropout1d(0.05)
        self.embed = nn.Linear(FEATURE_WIDTH, width)
        self.place = nn.Embedding.from_pretrained(_build_position_embeddings(width), freeze=False)
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(block_count))
        self.norm = nn.LayerNorm(width)
        self.pose = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, len(ELEVATION_BINS) + 1))
        self.doublings = nn.ModuleList([UpsamplingBlock(width, 64, 4, 2), UpsamplingBlock(64, 32, 4, 1)])
        self.maps = nn.Conv2d(32, 7, 1)

    def forward(self, features: Tensor, token_indices: Tensor, images: Tensor) -> ShapeOutput:
        """Predict from the backbone's tokens on the object.

        features: (batch, token_count, FEATURE_WIDTH).
        token_indices: (batch, token_count) from `find_token_indices`, padded with PADDING_INDEX.
        images: (batch, MAP_SIZE, MAP_SIZE, 4) RGBA bytes.
        """
        token_mask = token_indices != PADDING_INDEX
        tokens = self.drop(self.embed(features))
        tokens = tokens + self.place(token_indices).to(tokens.dtype)
        for block in self.blocks:
            tokens = block(tokens, token_mask)
        tokens = self.norm(tokens) * token_mask[..., None]
        pose = self.pose(torch.cat([tokens[:, 0], tokens.sum(1) / token_mask.sum(1, keepdim=True)], dim=-1)).float()
        grid = tokens.new_zeros(len(tokens), PADDING_INDEX + 1, tokens.shape[-1])
        grid = grid.scatter(1, token_indices[..., None].expand_as(tokens), tokens)
        grid = grid[:, 1:PADDING_INDEX].unflatten(1, (GRID, GRID)).contiguous().permute(0, 3, 1, 2)
        normalized_images = _normalize_images(images)
        for block in self.doublings:
            grid = block(grid, normalized_images)
        # Half precision would quantize the depths into visible steps.
        with torch.autocast(grid.device.type, enabled=False):
            return ShapeOutput(self.maps(grid.float()), pose[:, :-1], pose[:, -1] - 1.5)


class CutoutHead(nn.Module):
    """Segments the main object of a square image, at any number of patches."""

    PIXELS_PER_PATCH = 16

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURE_WIDTH, width)
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(2))
        self.norm = nn.LayerNorm(width)
        self.doublings = nn.ModuleList(
            [UpsamplingBlock(width, 48, 3, 8), UpsamplingBlock(48, 32, 3, 4), UpsamplingBlock(32, 16, 3, 2)]
        )
        self.logits = nn.Conv2d(16, 4, 3, padding=1)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        """Return (batch, size, size) foreground logits.

        features: (batch, 1 + grid_size ** 2, FEATURE_WIDTH).
        images: (batch, size, size, 3) RGB bytes, where size = grid_size * PIXELS_PER_PATCH.
        """
        tokens = self.embed(features)
        token_mask = torch.ones(tokens.shape[:2], dtype=torch.bool, device=tokens.device)
        for block in self.blocks:
            tokens = block(tokens, token_mask)
        grid_size = images.shape[1] // self.PIXELS_PER_PATCH
        grid = self.norm(tokens[:, 1:]).unflatten(1, (grid_size, grid_size)).permute(0, 3, 1, 2)
        normalized_images = _normalize_images(images)
        for block in self.doublings:
            grid = block(grid, normalized_images)
        return functional.pixel_shuffle(self.logits(grid), 2)[:, 0].float()
