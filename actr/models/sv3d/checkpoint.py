"""SV3D_p's three networks, from Stability AI's checkpoint or from a directory in the diffusers layout.

Unexpected tensors are ignored, as Stability AI's own loader ignores them. A missing one is an error.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, UNetSpatioTemporalConditionModel
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from actr.models.loading import (
    KeyRules,
    Weights,
    count_layers,
    load_state_strict,
    load_transformers_model,
    read_checkpoint,
    rename_keys,
    select_prefix,
)

VECTOR_WIDTH, LATENT_SIDE = 1280, 72
UNET_HEAD_WIDTH, CLIP_HEAD_WIDTH = 64, 80


def _rename_down_block(match: re.Match[str]) -> str:
    block, layer = divmod(int(match[1]) - 1, 3)
    return f"down_blocks.{block}.{('resnets', 'attentions')[int(match[2])]}.{layer}."


def _rename_up_block(match: re.Match[str]) -> str:
    block, layer = divmod(int(match[1]), 3)
    return f"up_blocks.{block}.{('resnets', 'attentions')[int(match[2])]}.{layer}."


_UNET_KEY_RULES: KeyRules = {
    r"^time_embed\.": "time_embedding.",
    r"^label_emb\.0\.": "add_embedding.",
    r"(_embedding|time_pos_embed)\.([02])\.": lambda match: f"{match[1]}.linear_{int(match[2]) // 2 + 1}.",
    r"^input_blocks\.0\.0\.": "conv_in.",
    r"^out\.0\.": "conv_norm_out.",
    r"^out\.2\.": "conv_out.",
    r"^input_blocks\.(\d)\.0\.op\.": lambda match: f"down_blocks.{int(match[1]) // 3 - 1}.downsamplers.0.conv.",
    r"^output_blocks\.(\d)\.\d\.conv\.": lambda match: f"up_blocks.{int(match[1]) // 3}.upsamplers.0.conv.",
    r"^input_blocks\.(\d+)\.(\d)\.": _rename_down_block,
    r"^output_blocks\.(\d+)\.(\d)\.": _rename_up_block,
    r"^middle_block\.1\.": "mid_block.attentions.0.",
    r"^middle_block\.(\d)\.": lambda match: f"mid_block.resnets.{int(match[1]) // 2}.",
    r"(resnets\.\d\.)(?!time_)": r"\1spatial_res_block.",
    r"(resnets\.\d\.)time_stack": r"\1temporal_res_block",
    r"time_stack": "temporal_transformer_blocks",
    r"in_layers\.0": "norm1",
    r"in_layers\.2": "conv1",
    r"out_layers\.0": "norm2",
    r"out_layers\.3": "conv2",
    r"emb_layers\.1": "time_emb_proj",
    r"skip_connection": "conv_shortcut",
}
_VAE_KEY_RULES: KeyRules = {
    r"down\.(\d)\.": r"down_blocks.\1.",
    r"up\.(\d)\.": lambda match: f"up_blocks.{3 - int(match[1])}.",
    r"\.block\.": ".resnets.",
    r"(down|up)sample\.": r"\1samplers.0.",
    r"mid\.block_(\d)": lambda match: f"mid_block.resnets.{int(match[1]) - 1}",
    r"mid\.attn_1\.norm": "mid_block.attentions.0.group_norm",
    r"mid\.attn_1\.proj_out": "mid_block.attentions.0.to_out.0",
    r"mid\.attn_1\.": "mid_block.attentions.0.to_",
    r"nin_shortcut": "conv_shortcut",
    r"norm_out": "conv_norm_out",
}
_CLIP_KEY_RULES = {
    r"^class_embedding": "embeddings.class_embedding",
    r"^conv1\.": "embeddings.patch_embedding.",
    r"^positional_embedding": "embeddings.position_embedding.weight",
    r"^ln_pre": "pre_layrnorm",
    r"^ln_post": "post_layernorm",
    r"^transformer\.resblocks": "encoder.layers",
    r"ln_(\d)": r"layer_norm\1",
    r"c_fc": "fc1",
    r"c_proj": "fc2",
    r"\.attn\.": ".self_attn.",
    r"^": "vision_model.",
}


@dataclass(frozen=True)
class Sv3dNetworks:
    unet: Any
    vae: Any
    clip: Any

    @property
    def side(self) -> int:
        """The frames' width and height in pixels."""
        return int(self.unet.config.sample_size * 2 ** (len(self.vae.config.block_out_channels) - 1))


def _load_unet(weights: Weights, dtype: torch.dtype, **config: Any) -> Any:
    unet: Any = load_state_strict(
        lambda: UNetSpatioTemporalConditionModel.from_config(config), weights, dtype, ignore_unexpected=True
    )
    for name, module in unet.named_modules():
        if "_res_block.norm" in name:
            module.eps = 1e-5  # As in the original; diffusers has 1e-6 in most blocks.
    return unet


def _load_original_unet(state: Weights, dtype: torch.dtype) -> Any:
    weights = rename_keys(select_prefix(state, "model.diffusion_model."), _UNET_KEY_RULES)
    if weights["add_embedding.linear_1.weight"].shape[1] != VECTOR_WIDTH:
        raise ValueError("it takes no cameras, so it may be SV3D_u or SVD")
    widths = [len(weights[f"down_blocks.{block}.resnets.0.spatial_res_block.conv1.bias"]) for block in range(4)]
    return _load_unet(
        weights,
        dtype,
        sample_size=LATENT_SIDE,
        block_out_channels=widths,
        num_attention_heads=[width // UNET_HEAD_WIDTH for width in widths],
        cross_attention_dim=weights["mid_block.attentions.0.transformer_blocks.0.attn2.to_k.weight"].shape[1],
        projection_class_embeddings_input_dim=VECTOR_WIDTH,
    )


def _load_original_vae(state: Weights) -> Any:
    """The conditioner's encoder with the first stage's decoder, as the authors run them."""
    encoder = rename_keys(
        select_prefix(state, "conditioner.embedders.1.encoder."), {r"^(decoder|post_quant_conv)\.": None}
    )
    weights = rename_keys(
        encoder | rename_keys(select_prefix(state, "first_stage_model.decoder."), {"^": "decoder."}), _VAE_KEY_RULES
    )
    weights |= {key: value.flatten(1) for key, value in weights.items() if ".to_" in key and value.ndim == 4}
    config = {
        "block_out_channels": [len(weights[f"encoder.down_blocks.{block}.resnets.0.conv1.bias"]) for block in range(4)],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
    }
    return load_state_strict(
        lambda: AutoencoderKL.from_config(config, layers_per_block=2, use_post_quant_conv=False),
        weights,
        ignore_unexpected=True,
    )


def _load_original_clip(state: Weights, dtype: torch.dtype) -> Any:
    weights = rename_keys(select_prefix(state, "conditioner.embedders.0.open_clip.model.visual."), _CLIP_KEY_RULES)
    projection = weights["visual_projection.weight"] = weights.pop("vision_model.proj").T
    for key in [key for key in weights if "in_proj_" in key]:
        for part, chunk in zip("qkv", weights.pop(key).chunk(3), strict=True):
            weights[key.replace("in_proj_", f"{part}_proj.")] = chunk
    config = CLIPVisionConfig(
        hidden_size=projection.shape[1],
        intermediate_size=len(weights["vision_model.encoder.layers.0.mlp.fc1.bias"]),
        projection_dim=len(projection),
        num_hidden_layers=count_layers(weights, "vision_model.encoder.layers."),
        num_attention_heads=projection.shape[1] // CLIP_HEAD_WIDTH,
        patch_size=14,
        hidden_act="gelu",
    )
    clip: Any = load_state_strict(lambda: CLIPVisionModelWithProjection(config), weights, dtype, ignore_unexpected=True)
    embeddings = clip.vision_model.embeddings
    embeddings.position_ids = torch.arange(embeddings.num_positions)[None]  # No checkpoint holds these.
    return clip


def load_original_networks(state: Weights, dtype: torch.dtype) -> Sv3dNetworks:
    return Sv3dNetworks(_load_original_unet(state, dtype), _load_original_vae(state), _load_original_clip(state, dtype))


def load_networks(path: Path, dtype: torch.dtype) -> Sv3dNetworks:
    """Load the file or directory `path` on the CPU. The VAE stays in float32, as it overflows in float16."""
    if path.is_file():
        return load_original_networks(read_checkpoint(path), dtype)
    weights = read_checkpoint(path / "unet" / "diffusion_pytorch_model.safetensors")
    unet = _load_unet(weights, dtype, **UNetSpatioTemporalConditionModel.load_config(path / "unet"))
    vae, report = AutoencoderKL.from_pretrained(path / "vae", output_loading_info=True, low_cpu_mem_usage=False)
    if report["missing_keys"]:
        raise KeyError(min(report["missing_keys"]))
    return Sv3dNetworks(
        unet, vae, load_transformers_model("CLIPVisionModelWithProjection", path / "image_encoder").to(dtype)
    )
