import csv
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from actr.bench import statistics
from actr.bench.config import BenchConfig
from actr.bench.runner import run_bench
from support import shapes
from support.commands import run_actr

UNSAFE_NAME = "=cmd|'<img src=x onerror=alert(1)>' é.ply"
QUICK_OPTIONS = ("--from", "mesh", "--orbit", "static", "--orbit", "adaptive", "--elevation", 0)


def write_scan(directory, color=(200, 30, 30)):
    """A tall box on Z, laid out as Google Scanned Objects are."""
    (directory / "meshes").mkdir(parents=True, exist_ok=True)
    (directory / "materials" / "textures").mkdir(parents=True, exist_ok=True)
    box = shapes.build_box((1, 1, 4))
    lines = ["mtllib model.mtl", "usemtl m", "vt 0.5 0.5", *("v {} {} {}".format(*vertex) for vertex in box.vertices)]
    lines += ["f {}/1 {}/1 {}/1".format(*face) for face in box.faces + 1]
    (directory / "meshes" / "model.obj").write_text("\n".join(lines))
    (directory / "meshes" / "model.mtl").write_text("newmtl m\nmap_Kd texture.png\n")
    Image.new("RGB", (4, 4), color).save(directory / "materials" / "textures" / "texture.png")
    return directory / "meshes" / "model.obj"


@pytest.fixture
def props(tmp_path):
    write_scan(tmp_path / "props" / "Tower")
    shapes.build_box().export(tmp_path / "props" / UNSAFE_NAME)
    return tmp_path / "props"


def read_records(output_directory):
    records = json.loads((output_directory / "records.json").read_text())
    return {(record["object"], record["orbit"]): record for record in records}


def test_bench_writes_escaped_records_for_valid_and_invalid_meshes(props, tmp_path):
    (props / "broken.glb").write_bytes(b"glTF")
    process = run_actr(
        "bench", props, "-o", tmp_path / "out", *QUICK_OPTIONS, "--orbit", "paper-dinov2-giant", status=1
    )
    records = read_records(tmp_path / "out")
    # A level orbit sees the sides of a box, and neither its top nor its bottom.
    assert records[UNSAFE_NAME, "static"]["coverage"] == pytest.approx(100 * 4 / 6, abs=0.1)
    assert records["Tower/meshes/model.obj", "static"]["coverage"] == pytest.approx(100 * 16 / 18, abs=0.1)
    assert records[UNSAFE_NAME, "adaptive"]["coverage"] > 99.9
    assert records[UNSAFE_NAME, "paper-dinov2-giant"]["status"] == "not run"
    assert (records["broken.glb", "static"]["status"], process.stderr.count("\n")) == ("failed", 1)
    assert "bpy" in records[UNSAFE_NAME, "static"]["versions"]
    with (tmp_path / "out" / "records.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["object"] for row in csv.DictReader(file)} == {
            f"'{UNSAFE_NAME}",
            "Tower/meshes/model.obj",
            "broken.glb",
        }
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;img src=x" in page
    assert not re.findall(r'<img src=x|<script|(?:src|href)="(?!data:|#)', page)
    assert "<b>Not run:</b> paper-dinov2-giant" in page


def test_run_bench_repeats_only_changed_objects(props, tmp_path):
    def count_measured(**settings):
        stages = []
        config = BenchConfig(sources=("mesh",), **{"orbits": ("static",)} | settings)
        run_bench(props, tmp_path / "out", config, worker_count=1, progress=lambda stage, _: stages.append(stage))
        return sum(stage.startswith("Measuring") for stage in stages)

    assert [count_measured(), count_measured()] == [2, 0]
    write_scan(props / "Tower", color=(0, 0, 200))
    assert [count_measured(), count_measured(elevations=(40,))] == [1, 2]


def test_meshes_experiment_measures_available_reconstructors(tmp_path):
    (directory := tmp_path / "props").mkdir()
    shapes.build_ball(subdivisions=3).export(directory / "ball.ply")
    config = BenchConfig(("meshes",), ("mesh",), ("static",), ("render",), ("hull", "instantmesh"), (0,))
    hull, missing = run_bench(directory, tmp_path / "out", config)
    assert (hull["cd"] < 0.4, hull["f1"] > 95, missing["status"]) == (True, True, "not run")


def test_robustness_experiment_scores_true_pose_highest(tmp_path):
    (directory := tmp_path / "props").mkdir()
    shapes.build_cup().export(directory / "cup.ply")
    records = run_bench(
        directory, tmp_path / "out", BenchConfig(("robustness",), orbits=("adaptive",), elevations=(15,))
    )
    scores = {row["pose"]: row["score"] for row in records}
    assert scores["true"] > max(scores.values()) - 0.3
    assert scores["true"] > scores["elevation +20°"] + 2
    assert {row["elevations"][0] for row in records} == {15}


def test_paired_difference_matches_t_test():
    static, better = np.random.default_rng(0).normal(80, 9, 12), np.random.default_rng(1).normal(3, 1, 12)
    common_fields = {"experiment": "meshes", "planned_from": "", "generator": "render", "reconstructor": "", "pose": ""}
    records = [
        common_fields
        | {"object": index, "orbit": orbit, "status": "ok", "reason": "", "coverage": value, "cd": 100 - value}
        for orbit, values in (("static", static), ("random", static + better))
        for index, value in enumerate(values)
    ]
    first, second = statistics.group_methods(records)
    low, high = stats.ttest_rel(static + better, static).confidence_interval()
    assert vars(second.estimate_difference("coverage")) == pytest.approx(
        {"mean": (low + high) / 2, "margin": (high - low) / 2}
    )
    assert first.estimate_difference("coverage") is None
    assert "gave better meshes" in statistics.describe_coverage_effect(second)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes, which start in another directory."""
    (worker_directory := tmp_path / "worker_directory").mkdir()

    def start_dask(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--scheduler-file",
            worker_directory / "at.json",
            "--host",
            "127.0.0.1",
        ]
        process = subprocess.Popen(
            [*command, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
            cwd=worker_directory,
            stderr=subprocess.DEVNULL,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start_dask("scheduler", "--port", "0")
        workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        deadline = time.monotonic() + 60
        while not (worker_directory / "at.json").exists() or not (
            text := (worker_directory / "at.json").read_text()
        ).endswith("}"):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield json.loads(text)["address"], workers


def test_remote_cluster_survives_killed_worker(cluster, props, tmp_path, monkeypatch):
    address, workers = cluster
    for index in range(4):
        shapes.build_box((1, 1, 2 + index)).export(props / f"{index}.ply")
    monkeypatch.chdir(tmp_path)  # The paths are relative, so they do not resolve from the workers' directory.
    run_actr(
        "render",
        "props/Tower/meshes/model.obj",
        "props/0.ply",
        "-o",
        "views",
        "--flat",
        "--size",
        32,
        "--scheduler",
        address,
    )
    view = np.asarray(Image.open("views/model.obj/views/00.png"))
    assert view[view[..., 3] == 255][0] == pytest.approx([200, 30, 30, 255], abs=2)

    def kill_first_worker(stage, fraction):
        if fraction and workers[0].poll() is None:
            os.kill(workers[0].pid, 9)

    config = BenchConfig(sources=("mesh",), orbits=("static",), elevations=(0,))
    records = run_bench(
        props.relative_to(tmp_path), tmp_path / "out", config, scheduler=address, progress=kill_first_worker
    )
    assert workers[0].wait(10) == -9
    assert [record["coverage"] for record in records[:4]] == pytest.approx([80, 600 / 7, 800 / 9, 1000 / 11], abs=0.1)
    assert {record["status"] for record in records} == {"ok"}
