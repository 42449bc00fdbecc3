import os
import stat

import pytest

from actr.core.io import hashing
from actr.core.io.stage_cache import DiskStageCache
from actr.core.progress import discard_progress
from actr.core.rpc.messages import Failed
from actr.pipeline.runner import StageRunner


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTR_HOME", str(tmp_path / "home"))


def is_cache_miss(cache, key):
    calls = []
    output = cache.get_or_compute("stage", key, Failed, lambda: calls.append(key) or Failed(key * 10_000))
    assert output.reason == key * 10_000
    return bool(calls)


def test_output_is_computed_once_for_each_key():
    assert [is_cache_miss(DiskStageCache(), key) for key in "aaba"] == [True, False, True, False]


def test_damaged_entry_is_computed_again():
    cache = DiskStageCache()
    is_cache_miss(cache, "a")
    (cache.directory / "stage-a.npz").write_bytes(b"truncated")
    assert is_cache_miss(cache, "a")


def test_least_recently_used_entry_is_evicted():
    cache = DiskStageCache(max_bytes=100_000)
    for index, key in enumerate("ab"):
        is_cache_miss(cache, key)
        os.utime(cache.directory / f"stage-{key}.npz", (index, index))
    assert [is_cache_miss(cache, key) for key in "ac"] == [False, True]
    assert sorted(path.stem for path in cache.directory.iterdir()) == ["stage-a", "stage-c"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_cache_directory_is_private():
    is_cache_miss(cache := DiskStageCache(), "a")
    assert stat.S_IMODE(cache.directory.stat().st_mode) == 0o700


def test_changed_source_file_invalidates_stages(tmp_path, monkeypatch):
    monkeypatch.setattr("actr.__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr("actr.pipeline.runner.get_code_revision", hashing.get_code_revision.__wrapped__)
    runner, outputs = StageRunner(DiskStageCache(), discard_progress), []
    for source, fresh_output in (("old", "first"), ("old", "second"), ("new", "third")):
        (tmp_path / "stage.py").write_text(source)
        outputs.append(runner.run_stage("stage", "", Failed, (), lambda text=fresh_output: Failed(text)).value.reason)
    assert outputs == ["first", "first", "third"]
