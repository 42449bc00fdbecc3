"""The paper's pose network: ResNet50, here with its trunk frozen, and a head for elevation, distance and box."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from actr.core.arrays import Pixels
from actr.models.loading import load_pretrained, load_transformers_model
from actr.models.preprocessing import preprocess_images


class Pose(NamedTuple):
    """Lengths are relative to the longest side of the prop's upright bounding box."""

    elevation: Tensor
    """(batch,) degrees."""
    distance: Tensor
    """(batch,) from the camera to the center of the box."""
    box: Tensor
    """(batch, 3) width, height and depth in the camera's frame."""


@torch.no_grad()
def extract_pose_features(images: Pixels, dtype: torch.dtype = torch.float32) -> Tensor:
    """Encode (batch, 224, 224, 3) RGB `images` as (batch, 49, 2048) ResNet50 activations on a log scale."""
    trunk = load_pretrained("resnet50", lambda path: load_transformers_model("ResNetModel", path.parent), dtype)
    grid = trunk(preprocess_images(images).to(dtype)).last_hidden_state
    return grid.flatten(2).mT.float().log1p()


class PoseHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Sequential(nn.Dropout(0.3), nn.Linear(2048, 64), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2))
        self.blocks = nn.Sequential(nn.Linear(49 * 64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
        self.values = nn.Linear(256, 5)

    def forward(self, features: Tensor) -> Pose:
        """features: (batch, 49, 2048) from `extract_pose_features`."""
        values = self.values(self.blocks(self.cells(features))).float()
        return Pose(20 + 30 * values[:, 0], 2 * (0.3 * values[:, 1]).exp(), 0.8 + 0.3 * values[:, 2:])
