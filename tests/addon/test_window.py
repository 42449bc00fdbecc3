"""The add-on in a real Blender window on a virtual screen. One session makes all observations."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from support.commands import EXAMPLE, ROOT

RESULT_ROLES = {"blocks", "camera", "mesh", "orbit", "root"}


@pytest.fixture(scope="module")
def results(shared, archive, tmp_path_factory):
    directory = tmp_path_factory.mktemp("window")
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(directory / "profile"), "BLENDER_WINDOW_DISPLAY": "78"}

    def run_blender(*arguments):
        command = [shared / "blender-window.sh", "run", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)

    if run_blender("--version").returncode:
        pytest.skip("needs a Blender window: run ../shared/blender-window.sh setup")
    (directory / "profile").mkdir(exist_ok=True)
    (python := directory / "python").write_text(f'#!/bin/sh\nexec on-host {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    run_blender("--command", "extension", "install-file", "-r", "user_default", "-e", archive)
    hide_splash = "import bpy; bpy.context.preferences.view.show_splash = False; bpy.ops.wm.save_userpref()"
    run_blender("-b", "--python-expr", hide_splash)
    script, output_path = ROOT / "tests/support/window_session.py", directory / "results.json"
    process = run_blender("--enable-event-simulate", "--python", script, "--", python, EXAMPLE, output_path)
    assert output_path.exists(), process.stdout + process.stderr
    return json.loads(output_path.read_text()) | {"log": process.stdout + process.stderr}


def test_session_has_no_error(results):
    assert (results["failure"], results["error"]) == ("", "")
    assert "Traceback" not in results["log"]


def test_progress_names_stages(results):
    assert {"Cutting out", "Planning the orbit", "Baking the texture"} <= set(results["stages"])


def test_cancel_leaves_no_objects(results):
    assert results["after cancel"] == []


def test_job_survives_undo(results):
    assert results["running after an undo"]
    assert set(results["after the job"]) >= RESULT_ROLES


def test_result_is_one_undo_step(results):
    assert (results["after undo"], results["after redo"]) == ([], results["after the job"])


def test_play_looks_through_orbit_camera_and_keeps_scene_camera(results):
    assert (results["view while playing"], results["scene camera"]) == (["CAMERA", "camera"], "Camera")


def test_live_replanning_can_be_undone(results):
    assert (len(set(results["without blocks"])), results["after undoing the edits"]) == (1, [])


def test_erase_paints_cutout(results):
    assert results["painted"] == ["ERASE_ALPHA", True]


def test_loading_file_or_disabling_stops_job(results):
    assert results["after loading a file"] == results["after disabling"] == [[], False]
