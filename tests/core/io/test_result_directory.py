import errno
import json
import os
from pathlib import Path

import pytest

from actr.core.errors import ActrError
from actr.core.io import transforms
from actr.core.io.result_directory import MESH_OUTPUT_NAMES, PLAN_OUTPUT_NAMES, ResultDirectory, read_manifest
from support import shapes


def publish_files(path, files, source="input", inputs=(), output_names=(), made_by=None):
    directory = ResultDirectory(path, source, output_names or {name.split("/")[0] for name in files}, inputs)
    with directory.publish_files(made_by or {"mesh": "test"}) as write_file:
        for name, content in files.items():
            write_file(name, content)
    return directory.warnings


def encode_camera(elevation, file_path="input.png"):
    return transforms.encode_cameras([shapes.create_camera(elevation, 0)], [{"file_path": file_path}])


def read_files(path):
    return {
        file.relative_to(path).as_posix(): file.read_bytes()
        for file in path.rglob("*")
        if file.is_file() and file.name != "result.json"
    }


def test_rerun_replaces_only_its_outputs(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    publish_files(tmp_path, {"mesh.glb": b"1", "views/0.png": b"1", "views/1.png": b"1"})
    publish_files(tmp_path, {"views/0.png": b"2"})
    assert read_files(tmp_path) == {"notes.txt": b"mine", "mesh.glb": b"1", "views/0.png": b"2"}
    assert json.loads((tmp_path / "result.json").read_text())["format"] == 1


def test_user_files_are_never_overwritten(tmp_path):
    publish_files(tmp_path, {"mesh.glb": b"1", "input.png": b"1"})
    (tmp_path / "mesh.glb").write_bytes(b"edited")
    (tmp_path / "preview.png").write_bytes(b"mine")
    before = read_files(tmp_path)
    for name in ("mesh.glb", "preview.png"):
        with pytest.raises(ActrError, match=f"{name} is not as ACT-R wrote it"):
            publish_files(tmp_path, {name: b"2"})
    with pytest.raises(ActrError, match="is an input"):
        publish_files(tmp_path, {"input.png": b"2"}, inputs=[tmp_path / "views" / ".." / "input.png"])
    with pytest.raises(ActrError, match="from another input"):
        publish_files(tmp_path, {"input.png": b"2"}, source="other")
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("successful_write_count", range(7))
def test_failure_at_any_write_leaves_old_or_new_result(tmp_path, monkeypatch, successful_write_count):
    old, new = {"a": b"1", "views/b": b"1", "views/c": b"1"}, {"a": b"2", "views/b": b"2"}
    publish_files(tmp_path, old)
    replace, allowed = os.replace, iter(range(successful_write_count))

    def replace_or_fail(*paths):
        if next(allowed, None) is None:
            raise OSError("No space left on device")
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_or_fail)
        try:
            publish_files(tmp_path, new)
        except OSError:
            assert successful_write_count < 6
    ResultDirectory(tmp_path, "input", ["a", "views"])
    assert read_files(tmp_path) == (old if successful_write_count < 3 else new)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ('{"format": 2}', "newer ACT-R"),
        ("[]", "damaged"),
        ("{", "damaged"),
        ('{"format": 1, "source": "", "made_by": {}, "files": {"views/../../outside": ""}}', "damaged"),
    ],
)
def test_invalid_manifest_is_rejected(tmp_path, manifest, cause):
    (tmp_path / "result.json").write_text(manifest)
    with pytest.raises(ActrError, match=cause):
        ResultDirectory(tmp_path, "input", ["views"])


def test_second_writer_is_refused_while_first_publishes(tmp_path, monkeypatch):
    monkeypatch.setattr("actr.core.io.result_directory.LOCK_TIMEOUT_SECONDS", 0)
    with ResultDirectory(tmp_path, "first", ["views"]).publish_files({}) as write_file:
        write_file("views/0.png", b"first")
        with pytest.raises(ActrError, match="Another command is writing"):
            publish_files(tmp_path, {"views/0.png": b"second"}, "second")
    assert read_files(tmp_path) == {"views/0.png": b"first"}


def test_result_published_meanwhile_is_not_replaced(tmp_path):
    slow = ResultDirectory(tmp_path, "slow", ["mesh.glb"])
    publish_files(tmp_path, {"mesh.glb": b"fast"}, "fast")
    with pytest.raises(ActrError, match="meanwhile"), slow.publish_files({}) as write_file:
        write_file("mesh.glb", b"slow")
    assert read_files(tmp_path) == {"mesh.glb": b"fast"}


def test_removed_outputs_are_reported(tmp_path):
    publish_files(tmp_path, {"mesh.glb": b"1", "export/mesh.obj": b"1", "depth/0.npy": b"1"})
    (warning,) = publish_files(tmp_path, {"mesh.glb": b"2"}, output_names=["mesh.glb", "export", "depth"])
    assert warning.endswith("export/mesh.obj, depth.")
    assert not (tmp_path / "export").exists()


def test_plan_with_other_cameras_is_refused_beside_mesh(tmp_path):
    files = {"mesh.glb": b"1", "transforms.json": encode_camera(10)}
    publish_files(tmp_path, files)
    with pytest.raises(ActrError, match="for other cameras"):
        publish_files(tmp_path, {"transforms.json": encode_camera(20)}, output_names=PLAN_OUTPUT_NAMES)
    assert read_files(tmp_path) == files


def test_plan_with_same_cameras_keeps_view_paths(tmp_path):
    files = {"views/00.png": b"1", "transforms.json": encode_camera(10, "views/00.png")}
    publish_files(tmp_path, files)
    publish_files(tmp_path, {"transforms.json": encode_camera(10), "preview.png": b"2"}, output_names=PLAN_OUTPUT_NAMES)
    assert read_files(tmp_path) == files | {"preview.png": b"2"}
    publish_files(tmp_path, files, output_names=MESH_OUTPUT_NAMES)


def test_preview_of_replaced_cameras_is_removed(tmp_path):
    publish_files(tmp_path, {"transforms.json": encode_camera(10), "preview.png": b"1"})
    files = {"transforms.json": encode_camera(20), "views/00.png": b"2"}
    assert "preview.png" in publish_files(tmp_path, files)[0]
    assert read_files(tmp_path) == files


def test_labels_last_only_as_long_as_their_outputs(tmp_path):
    publish_files(tmp_path, {"coverage.json": b"1"}, made_by={"coverage": "rays"})
    publish_files(tmp_path, {"mesh.glb": b"1"}, made_by={"shape": "TripoSR", "mesh": "draft"})
    publish_files(tmp_path, {"mesh.glb": b"2"}, made_by={"mesh": "stereo"})
    assert read_manifest(tmp_path)["made_by"] == {"coverage": "rays", "mesh": "stereo"}


@pytest.mark.parametrize("name", ["Thumbs.db", ".DS_Store", "desktop.ini"])
def test_system_files_do_not_block_rerun(tmp_path, name):
    publish_files(tmp_path, {"views/0.png": b"1"})
    (tmp_path / "views" / name).write_bytes(b"system")
    publish_files(tmp_path, {"views/0.png": b"2"})
    assert (tmp_path / "views" / "0.png").read_bytes() == b"2"


def test_mismatch_overlay_keeps_earlier_result_and_goes_with_next(tmp_path):
    publish_files(tmp_path, {"mesh.glb": b"1"})
    ResultDirectory(tmp_path, "other", ["mesh.glb"]).publish_mismatch(b"overlay")
    assert read_files(tmp_path) == {"mesh.glb": b"1", "mismatch.png": b"overlay"}
    assert publish_files(tmp_path, {"mesh.glb": b"2"}) == ()
    assert read_files(tmp_path) == {"mesh.glb": b"2"}


def test_full_disk_error_names_path(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(OSError, match=r"mesh\.glb"):
        publish_files(tmp_path, {"mesh.glb": b"1"})


def test_failed_first_publication_leaves_no_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt), ResultDirectory(tmp_path / "out", "input", ["a"]).publish_files({}) as write:
        write("a", b"1")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
