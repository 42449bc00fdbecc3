import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import Views, render_view
from actr.core.io import transforms
from actr.core.io.stage_cache import DiskStageCache
from actr.core.mesh import Mesh
from actr.core.orbits import Limits, build_paper_candidates
from actr.core.progress import discard_progress
from actr.export.mesh_formats import decode_glb
from actr.meshing.metrics import compare_meshes
from actr.reconstruct import visual_hull
from support import shapes
from support.commands import EXAMPLE, ROOT, run_actr


def read_elevations(directory):
    return np.array([frame["elevation"] for frame in json.loads((directory / "transforms.json").read_text())["frames"]])


@pytest.fixture(scope="module")
def teapot(tmp_path_factory):
    out = tmp_path_factory.mktemp("a result") / "théière"
    return out, run_actr("reconstruct", EXAMPLE, "-o", out).stdout


@pytest.fixture
def crate(tmp_path):
    shapes.build_box((1, 2, 3)).export(tmp_path / "crate.glb")
    return tmp_path / "crate.glb"


def test_reconstruct_image_writes_labeled_draft_that_matches_its_views(teapot, model):
    out, stdout = teapot
    manifest = json.loads((out / "result.json").read_text())
    assert manifest["made_by"]["mesh"] == f"draft from the {model.label}"
    assert manifest["fit"]["silhouette_iou"] > 0.97
    assert "draft" in stdout
    assert list(trimesh.load_scene(out / "mesh.glb").geometry) == ["Draft"]
    assert Limits().is_feasible(read_elevations(out))
    assert not list(out.rglob("*.npz"))
    frames = transforms.parse_frames((out / "transforms.json").read_bytes())
    mesh = decode_glb((out / "mesh.glb").read_bytes(), "mesh")
    for frame in (frames[0], frames[7]):
        rendered, stored = (
            render_view(RayCaster(mesh), frame.to_camera()),
            np.asarray(Image.open(out / frame.file_path)),
        )
        assert shapes.compute_iou(rendered[..., 3] > 127, stored[..., 3] > 127) > 0.97
        assert np.abs(rendered - stored.astype(int))[(rendered[..., 3] == 255) & (stored[..., 3] == 255)].mean() < 3
    assert frames[0].file_path == "input.png"
    assert read_elevations(out)[0] == pytest.approx(20, abs=10)


def test_changed_face_budget_reuses_prediction_and_plan(teapot, tmp_path):
    out = shutil.copytree(teapot[0], tmp_path / "again")
    before = {path.name for path in DiskStageCache().directory.iterdir()}
    run_actr("reconstruct", EXAMPLE, "-o", out, "--faces", 500, "--format", "obj")
    recomputed = {path.name.split("-")[0] for path in DiskStageCache().directory.iterdir() if path.name not in before}
    assert "decimated" in recomputed
    assert recomputed.isdisjoint({"foreground", "prediction", "differences", "plan"})
    assert len(trimesh.load_mesh(out / "export" / "mesh.obj").faces) in range(480, 501)


def test_reconstruct_is_deterministic(teapot, tmp_path, monkeypatch):
    from actr import api

    monkeypatch.setenv("ACTR_HOME", str(tmp_path / "empty cache"))
    api.reconstruct(EXAMPLE, tmp_path)
    assert json.loads((tmp_path / "result.json").read_text()) == json.loads((teapot[0] / "result.json").read_text())


def test_plan_mesh_imports_neither_torch_nor_bpy(crate, tmp_path):
    script = (
        "import sys, pathlib; from actr import api; api.plan(*map(pathlib.Path, sys.argv[1:])); "
        "print({'torch', 'bpy'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, crate, tmp_path / "plan"], text=True).strip() == "set()"
    )
    assert len(trimesh.load_mesh(tmp_path / "plan" / "blocks.glb").faces) % 12 == 0
    assert Image.open(tmp_path / "plan" / "preview.png").width > 1000


def test_plan_applies_limits_and_planner_options(crate, tmp_path):
    stdout = run_actr(
        "plan", crate, "-o", tmp_path / "a", "--elevation", 30, "--views", 9, "--step", 8, "--lowest", 10
    ).stdout
    assert "(static " in stdout
    assert read_elevations(tmp_path / "a")[0] == 30
    assert Limits(9, 8, 10).is_feasible(read_elevations(tmp_path / "a"))
    assert "(facebook/dinov2-small)" in run_actr("plan", crate, "-o", tmp_path / "b", "--orbit", "paper").stdout
    assert read_elevations(tmp_path / "b").tolist() in build_paper_candidates(15, Limits()).tolist()


def test_rendered_views_reconstruct_to_source_mesh(tmp_path):
    surface = shapes.remove_buried_faces(shapes.build_asymmetric_mesh())
    trimesh.Trimesh(surface.vertices + [5, -3, 2], surface.faces).export(truth := tmp_path / "prop.ply")
    run_actr("render", truth, "-o", tmp_path / "views", "--flat", "--size", 200)
    assert Image.open(tmp_path / "views" / "orbit.gif").n_frames == 21
    assert (
        "Visual hull"
        in run_actr("reconstruct", tmp_path / "views", "-o", tmp_path / "out", "--reconstructor", "hull").stdout
    )
    moved = Mesh(surface.vertices + [5, -3, 2], surface.faces)
    exact = Views(tuple(shapes.render_patterned_views(moved, transforms.read_cameras(tmp_path / "views"))))
    cd = json.loads(run_actr("compare", tmp_path / "out" / "mesh.glb", truth, "--json").stdout)["cd"]
    assert cd == pytest.approx(
        compare_meshes(visual_hull.reconstruct_surface(exact, 0, discard_progress), moved).cd, rel=0.05
    )
    assert "is an input" in run_actr("reconstruct", tmp_path / "views", "-o", tmp_path / "views", status=1).stderr


def test_coverage_batch_continues_after_invalid_file(teapot, crate, tmp_path):
    mesh, broken = teapot[0] / "mesh.glb", tmp_path / "broken.glb"
    broken.write_bytes(mesh.read_bytes()[:500])
    process = run_actr("coverage", broken, mesh, crate, "--json", "-o", tmp_path / "heat", status=1)
    bad, good, bare = map(json.loads, process.stdout.splitlines())
    assert (set(bad), good["measure"], bare["measure"]) == ({"mesh", "error"}, "uv", "surface")
    assert 0.9 < good["well_seen"] <= good["coverage"] == good["by_camera"]["coverage"][-1] <= 1
    assert process.stderr.count("\n") == 1
    assert len(list((tmp_path / "heat" / "mesh.glb" / "heat").iterdir())) == 1
    stored = decode_glb((tmp_path / "heat" / "mesh.glb" / "heat.glb").read_bytes(), "heat")
    assert stored.bounds == pytest.approx(decode_glb(mesh.read_bytes(), "mesh").bounds, abs=1e-4)
    assert stored.material.base_color.shape == (1024, 1024, 3)
    (tmp_path / "one.json").write_bytes(transforms.encode_cameras([shapes.create_camera(0, 0, 9)]))
    run_actr("coverage", crate, "--cameras", tmp_path / "one.json", "--fail-under", 0.5, status=3)


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        (("reconstruct", "nothing.png"), "nothing.png does not exist", 1),
        (("reconstruct", __file__), "not an image", 1),
        (("reconstruct", EXAMPLE, "--faces", 3), "face budget", 1),
        (("reconstruct", EXAMPLE, "--reconstructor", "magic"), "Choose one of: stereo", 1),
        (("plan", EXAMPLE, "--elevation", 88), "outside the allowed", 1),
        (("plan", "nothing.obj"), "nothing.obj", 1),
        (("plan", EXAMPLE, "--views", "many"), "--views", 2),
        (("plan", EXAMPLE, "--point", "300,200"), "fractions from 0 to 1", 1),
        (("plan", EXAMPLE, "--box", "left"), "--box", 2),
        (("plan", "prop.glb", "--mask", EXAMPLE), "is a mesh", 1),
        (("render", __file__), "mesh format", 1),
    ],
)
def test_error_is_one_line_and_writes_nothing(arguments, cause, status, tmp_path):
    process = run_actr(*arguments, "-o", tmp_path / "out", status=status)
    assert cause in process.stderr
    assert (process.stderr.count("\n"), process.stdout, list(tmp_path.iterdir())) == (1, "", [])


def test_help_does_not_import_numpy():
    script = "import sys, actr.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_coverage_and_cameras_match_referee(shared, tmp_path):
    def run_referee(*arguments):
        return subprocess.check_output([sys.executable, "-B", shared / "referee.py", *arguments], text=True)

    scan, cameras = shared / "data" / "gso" / "Dino_5.glb", tmp_path / "theirs" / "transforms.json"
    run_referee("views", scan, cameras.parent)
    measured, expected = (
        json.loads(run_actr("coverage", scan, "--cameras", cameras, "--json").stdout),
        json.loads(run_referee("coverage", scan, cameras)),
    )
    assert {key: measured[key] for key in expected} == pytest.approx(expected, abs=0.003)
    run_actr("render", scan, "--cameras", cameras, "--flat", "-o", tmp_path / "ours")
    for index in (0, 8, 13):
        a, b = (
            np.asarray(Image.open(path / f"{index:02d}.png"))[..., 3] > 127
            for path in (cameras.parent, tmp_path / "ours" / "views")
        )
        assert np.argwhere(a).mean(axis=0) == pytest.approx(np.argwhere(b).mean(axis=0), abs=0.2)
        assert shapes.compute_iou(a, b) > 0.985


def test_format_1_result_directory_is_measured_and_rerun(tmp_path):
    fixtures = ROOT / "tests" / "data" / "format_1"
    out = shutil.copytree(fixtures / "result", tmp_path / "result")
    assert json.loads(run_actr("coverage", out / "mesh.glb", "--cameras", out, "--json").stdout)["coverage"] > 0.6
    arguments = "--faces", 600, "--texture-size", 256, "--views", 3
    assert "export/mesh.ply" in run_actr("reconstruct", fixtures / "teapot.png", "-o", out, *arguments).stderr
    assert not (out / "stages").exists()
