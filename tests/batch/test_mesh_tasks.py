import json
import os

import pytest

from support import shapes
from support.commands import run_actr


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe to make the importer hang")
def test_coverage_batch_reports_hung_file_and_measures_the_rest(tmp_path):
    os.mkfifo(tmp_path / "pipe.mtl")
    (tmp_path / "hung.obj").write_text("mtllib pipe.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    shapes.build_box().export(tmp_path / "box.glb")
    paths = tmp_path / "hung.obj", tmp_path / "box.glb"
    result = run_actr("coverage", *paths, "--json", "--workers", 2, "--timeout", 30, status=1)
    hung, box = map(json.loads, result.stdout.splitlines())
    assert "timed out after 30 s" in hung["error"]
    assert box["coverage"] > 0.99
