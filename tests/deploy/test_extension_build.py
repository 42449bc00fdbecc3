"""The wheel, the lock file, the repository index and `actr addon --install`."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import bpy
import pytest
from packaging.requirements import Requirement

from actr.core.errors import ActrError
from actr.core.runtime.environment import LOCK_FILE, TESTED_PYTHON, get_current_platform
from actr.deploy import wheel_builder
from actr.deploy.extension import install_extension
from support.commands import ROOT

LOCKED = {pin.name: pin for pin in map(Requirement, LOCK_FILE.read_text().splitlines()[1:])}


def test_wheel_holds_package_data(tmp_path):
    with zipfile.ZipFile(wheel_builder.build_wheel(tmp_path)) as wheel:
        names = set(wheel.namelist())
    assert {"actr/bench/report.html", "actr/core/runtime/worker-lock.txt", "actr_render/py.typed"} <= names
    assert not any(name.endswith(".pyc") for name in names)


def test_wheel_version_changes_only_with_its_contents(tmp_path, monkeypatch):
    names = []
    for content in (b"first", b"first", b"second"):
        monkeypatch.setattr(wheel_builder, "read_package_files", lambda _, content=content: {"report.html": content})
        names.append(wheel_builder.build_wheel(tmp_path).name)
    assert names[0] == names[1] != names[2]


@pytest.mark.skipif(not sys.version.startswith(f"{TESTED_PYTHON}."), reason="the lock file is for another Python")
def test_lock_file_pins_installed_worker_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["worker"]):
        if requirement.name != "pip":
            assert requirement.name in LOCKED, "Run `python3 make.py lock`."
            assert version(requirement.name) in LOCKED[requirement.name].specifier


def test_repository_index_equals_that_of_blender(archive, tmp_path):
    tool = Path(bpy.utils.system_resource("SCRIPTS"), "addons_core/bl_pkg/cli/blender_ext.py")
    shutil.copy(archive, tmp_path)
    subprocess.run([sys.executable, tool, "server-generate", "--repo-dir", tmp_path], capture_output=True, check=True)
    actual, expected = (json.loads((path / "index.json").read_text()) for path in (archive.parent, tmp_path))
    # Blender adds "3" for the pure wheels, which would also admit a Python that the compiled ones lack.
    assert set(actual["data"][0].pop("python_versions")) == set(expected["data"][0].pop("python_versions")) - {"3"}
    assert actual == expected


@pytest.mark.skipif(os.name == "nt", reason="the substitute for Blender's executable is a shell script")
def test_install_enables_extension_with_this_python_as_worker(archive, tmp_path, monkeypatch):
    blender = tmp_path / "blender"
    blender.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{ROOT}/tests/support/blender_cli.py" "$@"\n')
    blender.chmod(0o755)
    (profile := tmp_path / "profile").mkdir()
    monkeypatch.setenv("BLENDER_USER_RESOURCES", str(profile))
    install_extension({get_current_platform(): archive}, str(blender))
    script = "import bpy; print(bpy.context.preferences.addons['bl_ext.user_default.actr'].preferences.python)"
    assert sys.executable in subprocess.check_output([blender, "--python-expr", script], text=True).splitlines()


def test_install_reports_missing_blender(tmp_path):
    with pytest.raises(ActrError, match="no-blender cannot be run"):
        install_extension({get_current_platform(): tmp_path}, str(tmp_path / "no-blender"))
