"""The TripoSR network (Tochilkin et al. 2024): one image to a triplane."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from actr.core.arrays import Pixels
from actr.core.progress import Progress, track_progress
from actr.models import preprocessing
from actr.models.loading import (
    KeyRules,
    Weights,
    count_layers,
    load_state_strict,
    read_checkpoint,
    rename_keys,
    select_prefix,
)
from actr.models.triplane import Triplane, load_mlp
from actr.models.vit import DINO, Attention, Vit

SIDE, FILL = 512, 0.85
SURFACE_LOGIT = 1 + math.log(25)
"""The decoder's first output at which the density, exp(output - 1), is the authors' threshold of 25."""
_KEY_RULES: KeyRules = {
    r"^(image_tokenizer|decoder)\.": None,
    r"^(backbone|tokenizer|post_processor)\.": "",
    r"^transformer_blocks": "blocks",
    r"to_q": "query",
    r"to_k": "key",
    r"to_v": "value",
    r"to_out\.0": "out",
    r"ff\.net\.0\.proj": "widen",
    r"ff\.net\.2": "narrow",
}


class _Block(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.attn1, self.attn2 = (
            Attention(width, key_width, bias=False, out_bias=True) for key_width in (width, context_width)
        )
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        tokens = tokens + self.attn1(self.norm1(tokens))
        tokens = tokens + self.attn2(self.norm2(tokens), context)
        values, gates = self.widen(self.norm3(tokens)).chunk(2, dim=-1)
        return tokens + self.narrow(values * functional.gelu(gates))


class _TriplaneTransformer(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        width, context_width = weights["blocks.0.attn2.key.weight"].shape
        self.embeddings = nn.Parameter(torch.empty(3, width, *weights["embeddings"].shape[2:]))
        self.norm = nn.GroupNorm(32, width, 1e-6)
        self.proj_in, self.proj_out = nn.Linear(width, width), nn.Linear(width, width)
        self.blocks = nn.ModuleList(_Block(width, context_width) for _ in range(count_layers(weights, "blocks.")))
        self.upsample = nn.ConvTranspose2d(width, len(weights["upsample.bias"]), 2, 2)

    def forward(self, context: Tensor, progress: Progress) -> Tensor:
        embeddings = self.embeddings.transpose(0, 1)
        tokens = self.proj_in(self.norm(embeddings.flatten(1)[None]).mT)
        for block in track_progress(list(self.blocks), "Running TripoSR", progress):
            tokens = block(tokens, context)
        return self.upsample((embeddings + self.proj_out(tokens)[0].T.reshape(embeddings.shape)).transpose(0, 1))


class TripoSr(nn.Module):
    def __init__(self, state: Weights) -> None:
        super().__init__()
        weights = rename_keys(state, _KEY_RULES)
        self.vit = Vit.from_checkpoint(select_prefix(state, "image_tokenizer.model."), DINO)
        self.planes = load_state_strict(lambda: _TriplaneTransformer(weights), weights)
        self.decoder = load_mlp(select_prefix(state, "decoder.layers."), nn.SiLU, 4)

    def forward(self, image: Pixels, progress: Progress) -> Triplane:
        """Encode a (height, width, 4) `image`. The viewer is on +X, with +Y to the right and +Z up."""
        values = functional.interpolate(
            preprocessing.to_unit_tensor(_frame_object(image)[None]), SIDE, mode="bilinear", antialias=True
        )
        context = self.vit(preprocessing.standardize_tensor(values), None, "Encoding for TripoSR", progress)
        return Triplane(self.planes(context, progress), ((0, 1), (0, 2), (1, 2)))

    def decode_sdf(self, features: Tensor) -> Tensor:
        return SURFACE_LOGIT - self.decoder(features)[:, :1]

    def decode_colors(self, features: Tensor) -> Tensor:
        return self.decoder(features)[:, 1:].sigmoid()


def _frame_object(pixels: Pixels) -> Pixels:
    """Return RGB over gray, framed exactly as the authors do: they drop the object's last row and column."""
    image = Image.fromarray(pixels)
    left, top, right, bottom = image.getbbox() or (0, 0, *image.size)
    cropped = image.crop((left, top, right - 1, bottom - 1))
    longest = max(cropped.size)
    side = int(longest / FILL)
    x, y = ((longest - length) // 2 + (side - longest) // 2 for length in cropped.size)
    return preprocessing.composite_truncated(np.asarray(cropped.crop((-x, -y, side - x, side - y))), 0.5)


def load_triposr(path: Path) -> TripoSr:
    return TripoSr(read_checkpoint(path))
