"""DINO's ViT-B/16, in the layout of InstantMesh and TripoSR, and DINOv2-small.

`transformers` has since changed the first one's keys and resizing, and importing it takes longer than a whole draft.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from actr.core.progress import Progress, discard_progress
from actr.models.loading import KeyRules, Weights, count_layers, load_state_strict, rename_keys

HEAD_WIDTH = 64


@dataclass(frozen=True)
class VitConfig:
    patch: int
    trained_grid: int
    epsilon: float
    interpolation_offset: float
    """Added to the grid's side when the position embeddings are resized. It shifts every sample slightly."""
    modulated: bool = False


DINO, DINOV2 = VitConfig(16, 14, 1e-12, 0.1), VitConfig(14, 37, 1e-6, 0.0)
_KEY_RULES: KeyRules = {
    r"^pooler\.|mask_token": None,
    r"^embeddings\.(patch_embeddings\.)?": "",
    r"^encoder\.layer\.": "layers.",
    r"attention\.attention\.": "attention.",
    r"attention\.output\.dense": "attention.out",
    r"intermediate\.dense": "mlp.0",
    r"output\.dense": "mlp.2",
    r"\.norm1": ".layernorm_before",
    r"\.norm2": ".layernorm_after",
    r"mlp\.fc(\d)": lambda match: f"mlp.{2 * int(match[1]) - 2}",
    r"adaLN_modulation\.1": "modulation",
}


class Attention(nn.Module):
    def __init__(self, width: int, context_width: int, bias: bool, out_bias: bool) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(width, width, bias), nn.Linear(width, width, out_bias)
        self.key, self.value = nn.Linear(context_width, width, bias), nn.Linear(context_width, width, bias)

    def forward(self, tokens: Tensor, context: Tensor | None = None) -> Tensor:
        """Attend from (n, tokens, width) `tokens` to themselves, or to (n, tokens, context_width) `context`."""
        context = tokens if context is None else context
        query, key, value = (
            projected.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for projected in (self.query(tokens), self.key(context), self.value(context))
        )
        return self.out(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class _Layer(nn.Module):
    def __init__(self, width: int, config: VitConfig) -> None:
        super().__init__()
        self.layernorm_before, self.layernorm_after = (nn.LayerNorm(width, config.epsilon) for _ in range(2))
        self.attention = Attention(width, width, bias=True, out_bias=True)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.modulation = nn.Linear(width, 4 * width) if config.modulated else None

    def forward(self, tokens: Tensor, condition: Tensor | None) -> Tensor:
        if self.modulation is None or condition is None:
            tokens = tokens + self.attention(self.layernorm_before(tokens))
            return tokens + self.mlp(self.layernorm_after(tokens))
        shift, scale, mlp_shift, mlp_scale = self.modulation(functional.silu(condition))[:, None].chunk(4, dim=-1)
        tokens = tokens + self.attention(self.layernorm_before(tokens) * (1 + scale) + shift)
        return tokens + self.mlp(self.layernorm_after(tokens) * (1 + mlp_scale) + mlp_shift)


class Vit(nn.Module):
    def __init__(self, width: int, layer_count: int, config: VitConfig) -> None:
        super().__init__()
        self.config, self.cls_token = config, nn.Parameter(torch.empty(1, 1, width))
        self.position_embeddings = nn.Parameter(torch.empty(1, 1 + config.trained_grid**2, width))
        self.projection = nn.Conv2d(3, width, config.patch, config.patch)
        self.layers = nn.ModuleList(_Layer(width, config) for _ in range(layer_count))
        self.layernorm = nn.LayerNorm(width, config.epsilon)

    @classmethod
    def from_checkpoint(cls, state: Weights, config: VitConfig) -> Vit:
        weights = rename_keys(state, _KEY_RULES)
        # DINOv2 scales each branch's output, which is the same as scaling the branch's last layer.
        for key in [key for key in weights if "layer_scale" in key]:
            scale, (layer, branch) = weights.pop(key), key.split("layer_scale")
            last_layer = layer + ("attention.out" if branch.startswith("1") else "mlp.2")
            weights[f"{last_layer}.weight"] = weights[f"{last_layer}.weight"] * scale[:, None]
            weights[f"{last_layer}.bias"] = weights[f"{last_layer}.bias"] * scale
        return load_state_strict(
            lambda: cls(weights["cls_token"].shape[-1], count_layers(weights, "layers."), config), weights
        )

    def iter_hidden_states(self, images: Tensor, condition: Tensor | None = None) -> Iterator[Tensor]:
        """Yield each layer's (n, 1 + patches, width), for standardized square `images` and (n, width) `condition`."""
        patches, positions, side = self.projection(images), self.position_embeddings, self.config.trained_grid
        # The epsilon keeps a rounded scale factor from losing a row.
        factor = (patches.shape[-1] + self.config.interpolation_offset + 1e-9) / side
        grid = positions[:, 1:].mT.unflatten(2, (side, side)).float()
        grid = functional.interpolate(grid, scale_factor=factor, mode="bicubic").to(patches.dtype)
        class_tokens = (self.cls_token + positions[:, :1]).expand(len(images), -1, -1)
        tokens = torch.cat([class_tokens, (patches + grid).flatten(2).mT], dim=1)
        for layer in self.layers:
            yield (tokens := layer(tokens, condition))

    def forward(
        self, images: Tensor, condition: Tensor | None = None, stage: str = "", progress: Progress = discard_progress
    ) -> Tensor:
        for layer_number, tokens in enumerate(self.iter_hidden_states(images, condition), 1):  # noqa: B007
            progress(stage, layer_number / len(self.layers))
        return self.layernorm(tokens)
