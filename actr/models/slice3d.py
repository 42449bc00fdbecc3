"""Slice3D's regression network (Wang et al. 2024): one image to four depth slices."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from actr.models.encoders import build_vgg16_layers
from actr.models.loading import (
    KeyRules,
    load_state_strict,
    read_checkpoint,
    rename_keys,
    select_prefix,
)

SIDE = 128
DEPTH_SLICE_INDICES = [7, 6, 5, 4]
"""Among its twelve outputs, nearest first."""
_SKIP_LAYERS = (4, 11, 21, 31)
"""The layers of VGG16 whose inputs are the skip connections."""
_KEY_RULES: KeyRules = {
    r"^down5_\.": None,
    r"^down\d\.": "down.",
    r"^trans_up(\d)\.": r"up\1.skip.",
    r"^up(\d)\.": lambda match: f"ups.{int(match[1]) - 1}.",
    r"conv\.double_conv": "mix",
    r"^outc\.conv": "out",
}


class _UpBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.up, self.skip = nn.ConvTranspose2d(width, half, 2, 2), nn.Conv2d(width, half, 1)
        self.mix = nn.Sequential()
        for input_width in (width, half):
            self.mix.extend([nn.Conv2d(input_width, half, 3, padding=1, bias=False), nn.BatchNorm2d(half), nn.ReLU()])

    def forward(self, grid: Tensor, skipped: Tensor) -> Tensor:
        return self.mix(torch.cat([self.skip(skipped).expand(len(grid), -1, -1, -1), self.up(grid)], dim=1))


class Slice3d(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(*list(build_vgg16_layers(batch_norm=True))[:41])
        self.emds, self.trans_c = nn.Embedding(12, 128), nn.Conv2d(512 + 128, 512, 1)
        self.ups, self.out = nn.ModuleList(_UpBlock(width) for width in (512, 256, 128, 64)), nn.Conv2d(32, 3, 1)

    def forward(self, image: Tensor) -> Tensor:
        """Return (4, 3, SIDE, SIDE) for (1, 3, SIDE, SIDE) `image`, both from -1 to 1."""
        grid, skips = image, []
        for index, layer in enumerate(self.down):
            skips += [grid] * (index in _SKIP_LAYERS)
            grid = layer(grid)
        codes = self.emds.weight[DEPTH_SLICE_INDICES, :, None, None].expand(-1, -1, *grid.shape[2:])
        grid = self.trans_c(torch.cat([grid.expand(len(codes), -1, -1, -1), codes], dim=1))
        for up in self.ups:
            grid = up(grid, skips.pop())
        return self.out(grid).tanh()


def load_slice3d(path: Path) -> Slice3d:
    return load_state_strict(
        Slice3d, rename_keys(select_prefix(read_checkpoint(path, "model"), "slices_generator."), _KEY_RULES)
    )
