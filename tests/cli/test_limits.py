"""Input past a limit, damaged input, interruption and offline use, through the real command."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
from PIL import Image

from actr.core.io.hashing import hash_values
from actr.core.io.stage_cache import DiskStageCache
from support import shapes
from support.commands import EXAMPLE, run_actr

RESOURCE_LIMITED_MAIN = (
    "import resource, runpy; "
    "resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2); "
    "resource.setrlimit(resource.RLIMIT_CPU, (30, 30)); "
    "runpy.run_module('actr', run_name='__main__')"
)


def write_oversized_image(directory):
    data = bytearray(EXAMPLE.read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (directory / "vast.png").write_bytes(data)
    return "reconstruct", directory / "vast.png"


def make_sparse_file_writer(command, name, size):
    def write_input(directory):
        with (directory / name).open("wb") as file:
            file.truncate(size)
        return command, directory / name

    return write_input


def write_too_many_cameras(directory):
    frames = [{"transform_matrix": np.eye(4).tolist(), "file_path": "a.png"}] * 2001
    (directory / "transforms.json").write_text(json.dumps({"camera_angle_x": 0.6, "frames": frames}))
    return "reconstruct", directory


def write_too_many_instances(directory):
    import trimesh

    scene = trimesh.Scene({"ball": shapes.build_ball(subdivisions=6)})
    for index in range(250):
        scene.graph.update(str(index), geometry="ball", translation=(index, 0, 0))
    scene.export(directory / "forest.glb")
    return "coverage", directory / "forest.glb"


def make_obj_writer(text):
    def write_input(directory):
        (directory / "bad.obj").write_text(text)
        return "plan", directory / "bad.obj"

    return write_input


def write_ply_with_nan(directory):
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 3\n" + "".join(
        f"property float {axis}\n" for axis in "xyz"
    )
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    (directory / "bad.ply").write_bytes(
        header.encode() + struct.pack("<9fB3i", 0, 0, 0, 1, 0, 0, 0, np.nan, 0, 3, 0, 1, 2)
    )
    return "plan", directory / "bad.ply"


@pytest.mark.parametrize(
    ("write_input", "cause"),
    [
        (write_oversized_image, "80 megapixels"),
        (make_sparse_file_writer("reconstruct", "long.mp4", 10**10), "500 MB"),
        (make_sparse_file_writer("coverage", "vast.stl", 10**10), "4 GB"),
        (write_too_many_cameras, "2000 cameras"),
        (write_too_many_instances, "20 million triangles"),
        (lambda directory: ("reconstruct", EXAMPLE, "--texture-size", 10**5), "256 to 4096"),
        (lambda directory: ("plan", EXAMPLE, "--views", 10**9), "3 to 361"),
        (make_obj_writer("v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n"), "no area"),
        (write_ply_with_nan, "not finite"),
    ],
)
def test_invalid_input_is_rejected_in_one_line_within_resource_limits(write_input, cause, tmp_path):
    command = [sys.executable, "-c", RESOURCE_LIMITED_MAIN, *map(str, write_input(tmp_path)), "-o", tmp_path / "out"]
    process = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert (process.returncode, process.stderr.count("\n"), (tmp_path / "out" / "result.json").exists()) == (
        1,
        1,
        False,
    ), process.stderr
    assert cause in process.stderr


def test_interrupted_offline_run_leaves_last_result_intact(tmp_path, monkeypatch, model):
    def list_intact_files():
        files = json.loads((out / "result.json").read_text())["files"]
        return {name: key for name, key in files.items() if hash_values((out / name).read_bytes()) == key}

    run_actr("plan", EXAMPLE, "-o", tmp_path / "online")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    image, out = tmp_path / "my 急須 é.WEBP", tmp_path / "результат 1"
    Image.open(EXAMPLE).save(image, "WEBP")
    run_actr("reconstruct", image, "-o", out, "--faces", 1000)
    before = list_intact_files()
    for lowest, (signal_number, status) in enumerate(((signal.SIGINT, 130), (signal.SIGKILL, -9))):
        plans = set(DiskStageCache().directory.glob("plan-*"))
        arguments = ["reconstruct", image, "-o", out, "--lowest", str(lowest), "--texture-size", "4096"]
        # Tests started as a shell's background job would pass on that they ignore Ctrl-C.
        with subprocess.Popen(
            [sys.executable, "-m", "actr", *arguments],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while set(DiskStageCache().directory.glob("plan-*")) <= plans:
                assert process.poll() is None
                time.sleep(0.02)
            process.send_signal(signal_number)
            assert (process.communicate()[1].strip(), process.returncode) == ("", status)
        assert list_intact_files() == before
    assert "mesh.glb" in before
