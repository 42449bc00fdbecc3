"""SV3D's U-Net, run on the layers that diffusers holds.

Diffusers' own `forward` has one embedding for the clip, where SV3D needs one for each frame. It also copies every grid
whenever it goes from space to time. Here a grid is (frames, height, width, channels) throughout.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _apply_group_norm(norm: Any, grid: Tensor, offset: Tensor | float = 0.0, whole_clip: bool = False) -> Tensor:
    """Normalize `grid` plus a (frames, channels) `offset`. Torch's own would put the channels first."""
    deviation, mean = (statistic.float() for statistic in torch.std_mean(grid.flatten(1, 2), dim=1, correction=0))
    groups, dimensions = (len(grid), norm.num_groups, -1), (0, 2) if whole_clip else (2,)
    variance_of_means, center = torch.var_mean((mean + offset).view(groups), dim=dimensions, correction=0, keepdim=True)
    variance = variance_of_means + deviation.square().view(groups).mean(dimensions, keepdim=True)
    width = grid.shape[-1] // norm.num_groups
    scale = norm.weight * (variance + norm.eps).rsqrt().expand(-1, -1, width).flatten(1)
    shift = norm.bias + scale * (offset - center.expand(-1, -1, width).flatten(1))
    return torch.addcmul(shift.to(grid.dtype)[:, None, None], grid, scale.to(grid.dtype)[:, None, None])


def _convolve_without_bias(conv: Any, grid: Tensor) -> Tensor:
    """The caller adds the bias where that costs no extra pass over `grid`."""
    weight = conv.weight
    if weight.ndim == 5:
        # Along time: one image whose rows are the frames.
        rows = grid.flatten(1, 2)[None].permute(0, 3, 1, 2)
        return functional.conv2d(rows, weight[..., 0], padding=(1, 0)).permute(0, 2, 3, 1).reshape(grid.shape)
    return functional.conv2d(grid.permute(0, 3, 1, 2), weight, None, conv.stride, conv.padding).permute(0, 2, 3, 1)


def _apply_convolution(conv: Any, grid: Tensor) -> Tensor:
    return _convolve_without_bias(conv, grid).add_(conv.bias)


def _run_residual_branch(block: Any, grid: Tensor, embedding: Tensor, whole_clip: bool) -> Tensor:
    hidden = _convolve_without_bias(
        block.conv1, functional.silu(_apply_group_norm(block.norm1, grid, 0.0, whole_clip), inplace=True)
    )
    hidden = _apply_group_norm(block.norm2, hidden, block.time_emb_proj(embedding) + block.conv1.bias, whole_clip)
    return _apply_convolution(block.conv2, functional.silu(hidden, inplace=True))


def _get_temporal_weight(block: Any) -> Tensor:
    return (-block.time_mixer.mix_factor).sigmoid()


def _run_residual_block(block: Any, grid: Tensor, embedding: Tensor) -> Tensor:
    shortcut = block.spatial_res_block.conv_shortcut
    identity = grid if shortcut is None else functional.linear(grid, shortcut.weight.flatten(1), shortcut.bias)
    grid = _run_residual_branch(block.spatial_res_block, grid, embedding, whole_clip=False).add_(identity)
    return grid.addcmul_(
        _run_residual_branch(block.temporal_res_block, grid, embedding, whole_clip=True), _get_temporal_weight(block)
    )


def _add_product(tokens: Tensor, hidden: Tensor, weight: Tensor) -> None:
    tokens.view(-1, len(weight)).addmm_(hidden.reshape(-1, weight.shape[1]), weight.T)


def _add_feed_forward(feed_forward: Any, normalized: Tensor, tokens: Tensor) -> None:
    """Add the GEGLU feed-forward output for `normalized` to `tokens`, in place."""
    expansion, contraction = feed_forward.net[0].proj, feed_forward.net[2]
    halves = zip(expansion.weight.chunk(2), expansion.bias.chunk(2), strict=True)
    values, gates = (functional.linear(normalized, weight, bias) for weight, bias in halves)
    _add_product(tokens.add_(contraction.bias), values.mul_(functional.gelu(gates)), contraction.weight)


def _run_transformer_layer(block: Any, tokens: Tensor, image: Tensor, along_time: bool) -> None:
    """Update (frames, positions, channels) `tokens` in place."""
    attention, normalized = block.attn1, block.norm1(tokens)
    # Along time, each position's heads count as further heads of one sequence.
    shape = (*((1, len(tokens)) if along_time else tokens.shape[:2]), -1, tokens.shape[-1] // attention.heads)
    query, key, value = (
        projection(normalized).view(shape).transpose(1, 2)
        for projection in (attention.to_q, attention.to_k, attention.to_v)
    )
    attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
    # The image is one token, and a softmax over one key is 1 whatever the query.
    tokens += attention.to_out[0].bias + block.attn2.to_out[0](block.attn2.to_v(image))
    _add_product(tokens, attended, attention.to_out[0].weight)
    _add_feed_forward(block.ff, block.norm3(tokens), tokens)


def _run_transformer(block: Any, grid: Tensor, image: Tensor) -> Tensor:
    tokens = block.proj_in(_apply_group_norm(block.norm, grid).flatten(1, 2).contiguous())
    frame_embeddings = block.time_pos_embed(block.time_proj(torch.arange(len(grid), device=grid.device)).to(grid.dtype))
    for spatial, temporal in zip(block.transformer_blocks, block.temporal_transformer_blocks, strict=True):
        _run_transformer_layer(spatial, tokens, image, along_time=False)
        temporal_tokens = tokens + frame_embeddings[:, None]
        _add_feed_forward(temporal.ff_in, temporal.norm_in(temporal_tokens), temporal_tokens)
        _run_transformer_layer(temporal, temporal_tokens, image, along_time=True)
        tokens.lerp_(temporal_tokens, _get_temporal_weight(block))
    return block.proj_out(tokens).view(grid.shape).add_(grid)


def put_channels_last(unet: Any) -> None:
    """Store convolution weights channels-last, so that no step has to reorder them."""
    for weight in unet.parameters():
        if weight.ndim > 3:
            weight.data = weight.data.movedim(1, -1).contiguous().movedim(-1, 1)


def run_unet(unet: Any, frames: Tensor, embedding: Tensor, image: Tensor) -> Tensor:
    """Return (n, 4, side, side) for (n, 8, side, side) latent `frames`, (n, width) `embedding` and a CLIP token."""
    embedding = functional.silu(embedding)

    def run_layer(block: Any, index: int, grid: Tensor) -> Tensor:
        grid = _run_residual_block(block.resnets[index], grid, embedding)
        attentions = getattr(block, "attentions", ())
        return _run_transformer(attentions[index], grid, image) if index < len(attentions) else grid

    skips = [grid := _apply_convolution(unet.conv_in, frames.permute(0, 2, 3, 1).contiguous())]
    for block in unet.down_blocks:
        for index in range(len(block.resnets)):
            skips.append(grid := run_layer(block, index, grid))
        for sampler in block.downsamplers or ():
            skips.append(grid := _apply_convolution(sampler.conv, grid))
    grid = run_layer(unet.mid_block, 1, run_layer(unet.mid_block, 0, grid))
    for block in unet.up_blocks:
        for index in range(len(block.resnets)):
            grid = run_layer(block, index, torch.cat([grid, skips.pop()], dim=-1))
        for sampler in block.upsamplers or ():
            upsampled = functional.interpolate(grid.permute(0, 3, 1, 2), scale_factor=2.0)
            grid = _apply_convolution(sampler.conv, upsampled.permute(0, 2, 3, 1))
    return (
        _apply_convolution(unet.conv_out, functional.silu(_apply_group_norm(unet.conv_norm_out, grid)))
        .permute(0, 3, 1, 2)
        .float()
    )
