"""Triplane feature fields, which InstantMesh and TripoSR output."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from actr.core.arrays import Floats
from actr.core.progress import Progress, track_progress
from actr.models.loading import Weights, count_layers, load_state_strict

_POINTS_PER_BATCH = 32_768

Decoder = Callable[[Tensor], Tensor]
"""Maps (n, 3 * channels) features to (n, outputs)."""


def load_mlp(weights: Weights, activation: Callable[[], nn.Module], output_count: int) -> nn.Sequential:
    """Load an MLP from the keys `0.weight`, `2.weight` and so on."""
    hidden_width, input_count = weights["0.weight"].shape
    widths = [input_count, *[hidden_width] * (count_layers(weights, "") - 1), output_count]

    def build_mlp() -> nn.Sequential:
        layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), activation())]
        return nn.Sequential(*layers[:-1])

    return load_state_strict(build_mlp, weights)


@dataclass(frozen=True, eq=False)
class Triplane:
    planes: Tensor
    """(3, channels, side, side) over the cube from -1 to 1."""
    axes: tuple[tuple[int, int], ...]
    """For each plane, the coordinates that run along its width and its height."""

    def query_points(self, decoder: Decoder, points: Floats, stage: str, progress: Progress) -> Floats:
        """Return (n, outputs) at (n, 3) `points`."""
        batches, outputs = torch.from_numpy(points.astype(np.float32)).split(_POINTS_PER_BATCH), []
        for batch in track_progress(batches, stage, progress):
            coordinates = batch.to(self.planes.device)[:, torch.tensor(self.axes)].transpose(0, 1)[:, None]
            features = functional.grid_sample(self.planes, coordinates, align_corners=False)
            outputs.append(decoder(features.flatten(0, 2).T).cpu())
        return torch.cat(outputs).numpy()

    def evaluate_grid(self, sdf_decoder: Decoder, side: int, half_extent: float, progress: Progress) -> Floats:
        """Return an (x, y, z) SDF, negative inside, on `side` points from -`half_extent` to `half_extent`.

        `side` must be odd. Every second point is evaluated, and the others only near the surface.
        """

        def evaluate_indices(indices: Floats) -> Floats:
            points = (indices * (2 / (side - 1)) - 1) * half_extent
            return self.query_points(sdf_decoder, points, "Finding the surface", progress)[:, 0]

        coarse_shape = (side // 2 + 1,) * 3
        coarse_indices = 2 * np.indices(coarse_shape, np.float32).reshape(3, -1).T
        coarse_sdf = torch.from_numpy(evaluate_indices(coarse_indices)).view(1, 1, *coarse_shape)
        inside = (coarse_sdf < 0).float()
        crossings = functional.max_pool3d(inside, 3, 1, 1) * functional.max_pool3d(1 - inside, 3, 1, 1)
        sdf, near_surface = (
            functional.interpolate(grid, side, mode="trilinear", align_corners=True)[0, 0].numpy()
            for grid in (coarse_sdf, crossings)
        )
        if (near_surface > 0).any():
            sdf[near_surface > 0] = evaluate_indices(np.argwhere(near_surface > 0).astype(np.float32))
        return sdf
