import numpy as np
import pytest

from actr.core.errors import Cancelled
from actr.core.progress import discard_progress
from actr.train.data.dataset import read_libraries
from actr.train.data.shards import build_shape_shard
from actr.train.runner import RECIPES
from actr.train.trainer import evaluate_head, train_head

TASK, EPOCH_COUNT = RECIPES["shape"].task, 10


@pytest.fixture(scope="module", autouse=True)
def no_warmup():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("actr.train.trainer.WARMUP_STEP_COUNT", 1)
        yield


@pytest.fixture(scope="module")
def shards(props_directory):
    return [build_shape_shard(read_libraries(props_directory, discard_progress)[0], 4, np.random.default_rng(0))]


@pytest.fixture(scope="module")
def trained_metrics(shards, tmp_path_factory):
    head = train_head(TASK, shards, EPOCH_COUNT, tmp_path_factory.mktemp("run") / "checkpoint", discard_progress)
    return evaluate_head(TASK, head, shards)


def cancel_after_half(stage, fraction):
    if fraction > 0.5:
        raise Cancelled


def test_training_reduces_loss(shards, trained_metrics):
    assert trained_metrics["loss"] < 0.85 * evaluate_head(TASK, TASK.create_head().eval(), shards)["loss"]


def test_interrupted_run_resumes_to_same_result(shards, trained_metrics, tmp_path, monkeypatch):
    monkeypatch.setattr("actr.train.trainer.CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(Cancelled):
        train_head(TASK, shards, EPOCH_COUNT, tmp_path / "checkpoint", cancel_after_half)
    fractions = []
    head = train_head(
        TASK, shards, EPOCH_COUNT, tmp_path / "checkpoint", lambda _, fraction: fractions.append(fraction)
    )
    assert fractions[0] == 0.6
    assert evaluate_head(TASK, head, shards) == pytest.approx(trained_metrics, rel=1e-3)
