"""Shuffled batches of the samples in shards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from actr.models.builtin.heads import PADDING_INDEX
from actr.train.data.shards import Shard, count_samples

BATCHES_PER_BUCKET = 8
"""The samples of this many batches are sorted by token count together, so that little of a batch is padding."""
TOKEN_COUNT_MULTIPLE = 8
"""Few distinct sequence lengths keep the number of compiled CPU kernels, and their memory, small."""

Batch = dict[str, Tensor]
Sample = tuple[Shard, int]
"""A shard and a row of it."""


def _shuffle_samples(shards: list[Shard], rng: Generator) -> list[Sample]:
    samples = [(shard, row) for shard in shards for row in range(count_samples(shard))]
    return [samples[index] for index in rng.permutation(len(samples))]


def _stack_samples(samples: list[Sample], keys: Iterable[str]) -> Batch:
    return {key: torch.stack([shard[key][row] for shard, row in samples]) for key in keys}


def _get_token_values(sample: Sample, key: str) -> Tensor:
    shard, row = sample
    return shard[key][shard["token_starts"][row] : shard["token_starts"][row + 1]]


def _collate_shape_samples(samples: list[Sample]) -> Batch:
    token_indices = pad_sequence([_get_token_values(sample, "token_places") for sample in samples], True, PADDING_INDEX)
    # torch cannot pad float8, so the features are padded as bytes.
    features = pad_sequence([_get_token_values(sample, "features").view(torch.uint8) for sample in samples], True)
    padding = -token_indices.shape[1] % TOKEN_COUNT_MULTIPLE
    return _stack_samples(samples, ("pictures", "elevation", "log_tangent", "places", "depths", "gaps", "normals")) | {
        "token_places": functional.pad(token_indices, (0, padding), value=PADDING_INDEX),
        "features": functional.pad(features, (0, 0, 0, padding)).view(torch.float8_e4m3fn),
    }


def iter_batches(shards: list[Shard], batch_size: int, rng: Generator) -> Iterator[Batch]:
    """Yield one epoch of `shards` whose tensors all have one row per sample."""
    samples = _shuffle_samples(shards, rng)
    for start in range(0, len(samples), batch_size):
        yield _stack_samples(samples[start : start + batch_size], shards[0])


def iter_shape_batches(shards: list[Shard], batch_size: int, rng: Generator) -> Iterator[Batch]:
    """Yield one epoch of shape `shards`, with each batch's token sequences padded to one length."""
    samples, bucket_size = _shuffle_samples(shards, rng), batch_size * BATCHES_PER_BUCKET
    for start in range(0, len(samples), bucket_size):
        bucket = samples[start : start + bucket_size]
        bucket.sort(key=lambda sample: len(_get_token_values(sample, "token_places")))
        for offset in rng.permutation(range(0, len(bucket), batch_size)):
            yield _collate_shape_samples(bucket[offset : offset + batch_size])
