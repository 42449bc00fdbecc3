"""The training loop of one head, resumable from a checkpoint."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from actr.core.io.atomic import write_atomically
from actr.core.progress import Progress
from actr.models.device import get_device
from actr.train.data.batches import Batch
from actr.train.data.shards import Shard, count_samples, get_training_dtype
from actr.train.losses import Metrics
from actr.train.muon import Muon

CHECKPOINT_INTERVAL_SECONDS = 60
WARMUP_STEP_COUNT = 60
DECAY_FRACTION = 0.6
"""The learning rate falls linearly to 0 over this last fraction of the steps."""
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class TrainingTask:
    name: str
    create_head: Callable[[], nn.Module]
    iter_batches: Callable[[list[Shard], int, Generator], Iterator[Batch]]
    compute_metrics: Callable[[nn.Module, Batch], Metrics]
    batch_size: int
    learning_rate: float


class _AutocastHead(nn.Module):
    """Runs a head in mixed precision, so that the loss around it stays float32."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, *inputs: Tensor) -> object:
        with torch.autocast(get_device().type, torch.bfloat16, enabled=get_training_dtype() == torch.bfloat16):
            return self.head(*inputs)


def _create_optimizers(head: nn.Module, learning_rate: float) -> list[Optimizer]:
    """Muon, which needs fewer samples, for the matrices of `head.blocks`, and AdamW for the other parameters."""
    matrices: list[Tensor] = []
    other_parameters: list[Tensor] = []
    for name, parameter in head.named_parameters():
        (matrices if name.startswith("blocks") and parameter.ndim == 2 else other_parameters).append(parameter)
    return [
        Muon(matrices, learning_rate, get_training_dtype()),
        AdamW(other_parameters, learning_rate, (0.9, 0.98), fused=True),
    ]


def _save_checkpoint(path: Path, step: int, head: nn.Module, optimizers: list[Optimizer]) -> None:
    tensors = {"step": torch.tensor(step)} | {f"head/{name}": tensor for name, tensor in head.state_dict().items()}
    for optimizer_index, optimizer in enumerate(optimizers):
        for parameter_index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{optimizer_index}/{parameter_index}/{name}": tensor for name, tensor in state.items()}
    write_atomically(path, save({key: tensor.cpu().contiguous() for key, tensor in tensors.items()}))


def _restore_checkpoint(path: Path, head: nn.Module, optimizers: list[Optimizer]) -> int:
    """Load `path` into `head` and `optimizers`. Return the number of completed steps, which is 0 without a file."""
    if not path.exists():
        return 0
    tensors = load_file(path)
    head.load_state_dict({name: tensors[f"head/{name}"] for name in head.state_dict()})
    for optimizer_index, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            if key.startswith(f"{optimizer_index}/"):
                _, parameter_index, name = key.split("/")
                state[int(parameter_index)][name] = tensor.clone()
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return int(tensors["step"])


def _compute_batch_metrics(task: TrainingTask, head: nn.Module, batch: Batch) -> Metrics:
    return task.compute_metrics(_AutocastHead(head), {key: tensor.to(get_device()) for key, tensor in batch.items()})


def train_head(
    task: TrainingTask, shards: list[Shard], epoch_count: int, checkpoint_path: Path, progress: Progress
) -> nn.Module:
    """Train from scratch or from `checkpoint_path`. Every step is seeded, so an interruption does not alter the run."""
    torch.manual_seed(0)
    head = task.create_head().to(get_device())
    optimizers = _create_optimizers(head, task.learning_rate)
    step = _restore_checkpoint(checkpoint_path, head, optimizers)
    steps_per_epoch = math.ceil(sum(map(count_samples, shards)) / task.batch_size)
    step_count, checkpoint_time = epoch_count * steps_per_epoch, time.monotonic()
    for epoch in range(step // steps_per_epoch, epoch_count):
        batches = task.iter_batches(shards, task.batch_size, np.random.default_rng(epoch))
        for batch in islice(batches, step % steps_per_epoch, None):
            progress(f"Training the {task.name} head", step / step_count)
            torch.manual_seed(step)
            head.zero_grad()
            _compute_batch_metrics(task, head, batch)["loss"].backward()
            nn.utils.clip_grad_norm_(head.parameters(), MAX_GRADIENT_NORM)
            schedule = min((step + 1) / WARMUP_STEP_COUNT, 1, (1 - step / step_count) / DECAY_FRACTION)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = task.learning_rate * schedule
                optimizer.step()
            step += 1
            if step == step_count or time.monotonic() - checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
                _save_checkpoint(checkpoint_path, step, head, optimizers)
                checkpoint_time = time.monotonic()
    return head.eval()


@torch.no_grad()
def evaluate_head(task: TrainingTask, head: nn.Module, shards: list[Shard]) -> dict[str, float]:
    """Return each of the task's metrics, averaged over the batches of `shards`."""
    batches = task.iter_batches(shards, task.batch_size, np.random.default_rng(0))
    rows = [_compute_batch_metrics(task, head, batch) for batch in batches]
    return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}
