"""InstantMesh's large reconstruction network (Xu et al. 2024): posed views to a triplane."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from actr.core.arrays import Floats, Pixels
from actr.core.progress import Progress, track_progress
from actr.models import preprocessing
from actr.models.device import get_device
from actr.models.loading import (
    Weights,
    count_layers,
    load_state_strict,
    read_checkpoint,
    rename_keys,
    select_prefix,
)
from actr.models.triplane import Triplane, load_mlp
from actr.models.vit import DINO, Attention, Vit

SIDE = 320
_PROJECTION_KEYS = {r"q_proj_weight": "query.weight", r"k_proj_weight": "key.weight", r"v_proj_weight": "value.weight"}


class _Block(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.cross_attn, self.self_attn = (
            Attention(width, key_width, bias=False, out_bias=False) for key_width in (context_width, width)
        )
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Identity(), nn.Linear(4 * width, width))

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        tokens = tokens + self.cross_attn(self.norm1(tokens), context)
        tokens = tokens + self.self_attn(self.norm2(tokens))
        return tokens + self.mlp(self.norm3(tokens))


class _TriplaneTransformer(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        width, context_width = weights["layers.0.cross_attn.key.weight"].shape
        self.pos_embed = nn.Parameter(torch.empty(1, weights["pos_embed"].shape[1], width))
        self.layers = nn.ModuleList(_Block(width, context_width) for _ in range(count_layers(weights, "layers.")))
        self.norm, self.deconv = nn.LayerNorm(width, 1e-6), nn.ConvTranspose2d(width, len(weights["deconv.bias"]), 2, 2)

    def forward(self, context: Tensor, progress: Progress) -> Tensor:
        tokens, side = self.pos_embed.data, math.isqrt(self.pos_embed.shape[1] // 3)
        for layer in track_progress(list(self.layers), "Running InstantMesh", progress):
            tokens = layer(tokens, context)
        return self.deconv(self.norm(tokens).reshape(3, side, side, -1).permute(0, 3, 1, 2))


class InstantMesh(nn.Module):
    def __init__(self, state: Weights) -> None:
        super().__init__()
        weights = rename_keys(select_prefix(state, "transformer."), _PROJECTION_KEYS | {"out_proj": "out"})
        for key in [key for key in weights if key.endswith("in_proj_weight")]:
            for part, chunk in zip(_PROJECTION_KEYS.values(), weights.pop(key).chunk(3), strict=True):
                weights[key.replace("in_proj_weight", part)] = chunk
        self.vit = Vit.from_checkpoint(select_prefix(state, "encoder.model."), replace(DINO, modulated=True))
        self.camera = load_mlp(select_prefix(state, "encoder.camera_embedder."), nn.SiLU, self.vit.cls_token.shape[-1])
        self.planes = load_state_strict(lambda: _TriplaneTransformer(weights), weights)
        self.sdf_decoder = load_mlp(select_prefix(state, "synthesizer.decoder.net_sdf."), nn.ReLU, 1)
        self.color_decoder = load_mlp(select_prefix(state, "synthesizer.decoder.net_rgb."), nn.ReLU, 3)

    def forward(self, images: Pixels, cameras: Floats, progress: Progress) -> Triplane:
        """Encode (n, SIDE, SIDE, 3) `images` over white, with (n, 16) `cameras`: 3 pose rows, then intrinsics."""
        condition = self.camera(torch.from_numpy(cameras).float().to(get_device()))
        context = self.vit(preprocessing.preprocess_images(images), condition, "Encoding for InstantMesh", progress)
        return Triplane(self.planes(context.flatten(0, 1)[None], progress), ((0, 1), (0, 2), (2, 1)))

    def decode_colors(self, features: Tensor) -> Tensor:
        return 1.002 * self.color_decoder(features).sigmoid() - 0.001


def load_instantmesh(path: Path) -> InstantMesh:
    return InstantMesh(select_prefix(read_checkpoint(path, "state_dict"), "lrm_generator."))
