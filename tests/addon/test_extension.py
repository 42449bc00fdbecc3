"""The built zip, installed into a new profile of each Blender, with a real worker over the real socket."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import bpy
import pytest

from support import fakes
from support.commands import EXAMPLE, ROOT

OTHER_BLENDERS = [os.path.abspath(path) for path in os.environ.get("ACTR_OTHER_BLENDERS", "").split(os.pathsep) if path]
"""Pythons with another version of bpy. The worker stays this one."""


def run_scenarios(python, archive, directory, *scenario_names):
    """Run scenarios of blender_session.py, and return a function that gives one's value or fails with its error."""
    for name in ("profile", "packages"):
        (directory / name).mkdir()
    search_path = json.loads(subprocess.check_output([python, "-c", "import json, sys; print(json.dumps(sys.path))"]))
    for package in (next(iter(distributions(name=name, path=search_path))) for name in ("bpy", "numpy")):
        for top_name in {file.parts[0] for file in package.files} - {".."}:
            (directory / "packages" / top_name).symlink_to(package.locate_file(top_name))
    subdirectories = {"ACTR_HOME": "home", "BLENDER_USER_RESOURCES": "profile", "PYTHONPATH": "packages"}
    environment = os.environ | {variable: str(directory / name) for variable, name in subdirectories.items()}
    script = ROOT / "tests/support/blender_session.py"
    command = [python, "-S", script, archive, sys.executable, EXAMPLE, directory, *scenario_names]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert process.returncode == 0, process.stderr[-3000:]
    results = json.loads((directory / "results.json").read_text())

    def get_value(scenario_name):
        assert "error" not in results[scenario_name], results[scenario_name]["error"]
        return results[scenario_name]["value"]

    return get_value


@pytest.fixture(scope="module", params=[sys.executable, *OTHER_BLENDERS], ids=lambda python: Path(python).parts[-3])
def get_outcome(request, archive, tmp_path_factory):
    scenario_names = "reconstruct_image", "render_cube", "replace_dead_worker"
    return run_scenarios(request.param, archive, tmp_path_factory.mktemp("blender"), *scenario_names)


@pytest.mark.parametrize("python", OTHER_BLENDERS)
@pytest.mark.parametrize("package", ["render", "addon"])
def test_source_tests_pass_on_other_blender(python, package):
    ignored = [f"--ignore={ROOT}/tests/addon/{name}" for name in ("test_extension.py", "test_window.py")]
    command = [python, "-m", "pytest", "-p", "no:cacheprovider", *ignored, ROOT / "tests" / package]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    # Not by the exit status: the bpy 4.2 module crashes at exit once it has written a glTF file.
    assert re.search(r"= \d+ passed(, \d+ (skipped|warnings?))* in ", process.stdout), process.stdout[-3000:]


def test_blender_validates_zip(archive):
    tool = Path(bpy.utils.system_resource("SCRIPTS"), "addons_core/bl_pkg/cli/blender_ext.py")
    process = subprocess.run([sys.executable, tool, "validate", archive], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
    assert archive.stat().st_size < 90e6


def test_ground_truth_renders_on_bundled_wheels(get_outcome):
    outcome = get_outcome("render_cube")
    assert "profile/extensions/.local" in outcome["core_path"]
    assert outcome["views"] == ["00.png", "01.png", "02.png"]


def test_reconstruct_makes_closed_textured_draft(get_outcome, model):
    mesh = get_outcome("reconstruct_image")["first"]
    assert (mesh["name"], mesh["non_manifold_edge_count"], mesh["texture_size"]) == ("teapot (draft)", 0, 512)
    assert model.label in mesh["provenance"]["mesh"]


def test_update_meets_new_face_budget(get_outcome):
    outcome = get_outcome("reconstruct_image")
    assert outcome["updated"]["face_count"] <= 500 < outcome["first"]["face_count"]


def test_token_is_not_saved_in_blend_file(get_outcome):
    assert not get_outcome("reconstruct_image")["is_token_saved"]


def test_dead_worker_is_replaced(get_outcome):
    assert get_outcome("replace_dead_worker").startswith("paper orbit")


def test_disabling_addon_stops_worker(get_outcome):
    assert not get_outcome("disable_addon")["is_worker_alive"]


@pytest.fixture(scope="module")
def sv3d_meshes(archive, tmp_path_factory):
    fakes.add_all(directory := tmp_path_factory.mktemp("routes"))
    return run_scenarios(sys.executable, archive, directory, "run_published_routes")("run_published_routes")


@pytest.mark.parametrize(("name", "title"), [("hull", "Visual hull"), ("trellis", "TRELLIS")])
def test_small_sv3d_feeds_reconstructor(sv3d_meshes, name, title):
    assert sv3d_meshes[name]["provenance"]["views"].startswith("SV3D_p")
    assert sv3d_meshes[name]["provenance"]["mesh"].startswith(title)
    assert sv3d_meshes[name]["non_manifold_edge_count"] == 0


@pytest.mark.parametrize("name", ["stereo", "instantmesh"])
def test_surface_that_contradicts_generated_views_is_refused(sv3d_meshes, name):
    # The fake's frames are identical, so stereo finds no parallax, and InstantMesh's weights are random.
    assert "No mesh fits the views" in sv3d_meshes[name]["refusal"]
    assert name in sv3d_meshes[name]["refusal"]
