"""`actr train`: render and encode samples, then train and evaluate each head of the built-in model."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save

from actr.core.errors import ActrError
from actr.core.io.atomic import write_atomically
from actr.core.io.hashing import hash_values
from actr.core.progress import Progress, discard_progress, track_progress
from actr.models.builtin.heads import CutoutHead, ShapeHead
from actr.models.builtin.model import BuiltinModel
from actr.models.builtin.pose_head import PoseHead
from actr.train import losses
from actr.train.data.batches import iter_batches, iter_shape_batches
from actr.train.data.dataset import PropLibrary, find_prop_paths, read_libraries
from actr.train.data.shards import (
    SHARD_SIZE,
    Shard,
    ShardBuilder,
    build_cutout_shard,
    build_pose_shard,
    build_shape_shard,
    load_or_build_shard,
)
from actr.train.evaluation import MetricGroups, evaluate_model
from actr.train.trainer import TrainingTask, evaluate_head, train_head

EVALUATION_IMAGE_COUNT = 60


@dataclass(frozen=True)
class Recipe:
    task: TrainingTask
    build_shard: ShardBuilder
    sample_count: int
    held_out_sample_count: int
    epoch_count: int


RECIPES = {
    "cutout": Recipe(
        TrainingTask(
            "cutout", CutoutHead, iter_batches, losses.compute_cutout_metrics, batch_size=8, learning_rate=2e-3
        ),
        build_cutout_shard,
        sample_count=24 * SHARD_SIZE,
        held_out_sample_count=SHARD_SIZE,
        epoch_count=4,
    ),
    "shape": Recipe(
        TrainingTask(
            "shape", ShapeHead, iter_shape_batches, losses.compute_shape_metrics, batch_size=32, learning_rate=1.2e-3
        ),
        build_shape_shard,
        sample_count=200 * SHARD_SIZE,
        held_out_sample_count=2 * SHARD_SIZE,
        epoch_count=4,
    ),
    "pose": Recipe(
        TrainingTask("pose", PoseHead, iter_batches, losses.compute_pose_metrics, batch_size=64, learning_rate=1e-3),
        build_pose_shard,
        sample_count=32 * SHARD_SIZE,
        held_out_sample_count=SHARD_SIZE,
        epoch_count=8,
    ),
}
"""The settings of the shipped weights."""


def _load_shards(
    recipe: Recipe, library: PropLibrary, sample_count: int, path_prefix: Path, progress: Progress
) -> list[Shard]:
    sizes = [min(SHARD_SIZE, sample_count - start) for start in range(0, sample_count, SHARD_SIZE)]
    return [
        load_or_build_shard(Path(f"{path_prefix}-{index:03d}.safetensors"), recipe.build_shard, library, size)
        for index, size in enumerate(track_progress(sizes, f"Rendering {path_prefix.name} examples", progress))
    ]


def _prepare_output_directory(output_directory: Path, settings: dict[str, object]) -> None:
    """Record `settings` in an empty `output_directory`, or check that they match those of the run that it holds."""
    path = output_directory / "training.json"
    if path.exists():
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ActrError(f"{path} is damaged: expected a JSON object. Choose another output directory.") from error
        for key, value in settings.items():
            if stored.get(key) != value:
                raise ActrError(
                    f"{output_directory} holds a training run with other props or settings: "
                    f"{key} is {stored.get(key)} there and {value} now. Choose another output directory."
                )
    elif output_directory.exists() and any(output_directory.iterdir()):
        raise ActrError(f"{output_directory} is not empty. Choose a new output directory for a training run.")
    write_atomically(path, json.dumps(settings).encode())


def train_model(
    props_directory: Path,
    output_directory: Path,
    sample_count: int | None = None,
    epoch_count: int | None = None,
    progress: Progress = discard_progress,
) -> MetricGroups:
    """Write each head's weights into `output_directory`, and return the metrics on held-out props. A rerun resumes.

    sample_count: of the shape head; the other heads keep their proportion to it. None means as in RECIPES.
    epoch_count: of every head. None means as in RECIPES.
    """
    props_hash = hash_values(*(path.read_bytes() for path in find_prop_paths(props_directory)))
    _prepare_output_directory(output_directory, {"props": props_hash, "examples": sample_count, "epochs": epoch_count})
    training_props, held_out_props = read_libraries(props_directory, progress)
    cache_directory, default_count, metrics = output_directory / "cache", RECIPES["shape"].sample_count, {}
    for name, recipe in RECIPES.items():
        count = max(recipe.task.batch_size, recipe.sample_count * (sample_count or default_count) // default_count)
        shards = _load_shards(recipe, training_props, count, cache_directory / name, progress)
        checkpoint_path = cache_directory / f"{name}.checkpoint"
        head = train_head(recipe.task, shards, epoch_count or recipe.epoch_count, checkpoint_path, progress)
        weights = {key: tensor.cpu().half().contiguous() for key, tensor in head.state_dict().items()}
        write_atomically(output_directory / f"{name}.safetensors", save(weights))
        count = min(count, recipe.held_out_sample_count)
        shards = _load_shards(recipe, held_out_props, count, cache_directory / f"{name}-held", progress)
        metrics[f"{name} head"] = evaluate_head(recipe.task, head, shards)
    image_count = min(EVALUATION_IMAGE_COUNT, sample_count or EVALUATION_IMAGE_COUNT)
    metrics |= evaluate_model(BuiltinModel(output_directory), held_out_props, image_count, progress)
    write_atomically(output_directory / "figures.json", json.dumps(metrics, indent=1).encode())
    return metrics
