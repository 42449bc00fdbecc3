"""Set Up and the model buttons, with the real uv, wheel and worker, and local substitutes for the index and the hub."""

import os
import platform
import sys
import zipfile
from importlib.metadata import distribution, distributions
from importlib.util import find_spec
from pathlib import Path

import bpy
import pytest
from wheel.wheelfile import WheelFile

from actr.core.jobs import MeshJob
from actr.core.runtime import environment
from actr.deploy import wheel_builder
from blender_addon import worker_client
from blender_addon.preferences import get_preferences
from support.hub import serve_hub

TOKEN = "hf_SecretTokenForTests"

pytestmark = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11) or not find_spec("torch"), reason="needs the worker's Python and dependencies"
)


@pytest.fixture
def preferences(options, tmp_path, monkeypatch):
    monkeypatch.setenv("ACTR_HOME", str(tmp_path / "my home é"))
    bpy.context.preferences.system.use_online_access = True
    yield get_preferences(bpy.context)
    bpy.context.preferences.system.use_online_access = False
    worker_client.available_models.clear()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serve_hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        for name in ("HF_HUB_CACHE", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server


@pytest.fixture
def package_index(tmp_path, monkeypatch):
    """Each dependency at its locked version and at a newer one. The wheels only put this environment on the path."""
    (directory := tmp_path / "index").mkdir()
    pins = [line.partition(";")[0].split("==") for line in environment.LOCK_FILE.read_text().splitlines()[1:]]
    for name, locked_version in [*pins, ("pip", "99")]:
        for version in (locked_version, "9999"):
            stem = f"{name.replace('-', '_')}-{version}"
            with WheelFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}")
                wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
                if name == "numpy":
                    wheel.writestr("tests.pth", str(distribution("numpy").locate_file("")))
    config = f"no-index = true\nfind-links = ['{directory.as_posix()}']\npython-downloads = 'never'\n"
    (tmp_path / "uv.toml").write_text(config)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return dict(pins)


def get_installed_versions():
    site_packages = next(environment.get_home_directory().glob("worker/env/**/site-packages"))
    return {package.name: package.version for package in distributions(path=[str(site_packages)])}


def test_set_up_installs_locked_worker_and_follows_updates(
    preferences, hub, package_index, archive, tmp_path, monkeypatch
):
    zipfile.ZipFile(archive).extractall(extension_directory := tmp_path / "an extension")
    monkeypatch.setattr(worker_client, "EXTENSION_DIRECTORY", extension_directory)
    preferences.torch_build = "pypi"
    bpy.ops.actr.set_up()
    versions = get_installed_versions()
    assert versions["torch"] == package_index["torch"]
    assert [name for name, version in versions.items() if version == "9999"] == ["pip"]

    next(extension_directory.glob("wheels/actr_*")).unlink()
    read_files = wheel_builder.read_package_files
    monkeypatch.setattr(wheel_builder, "read_package_files", lambda name: read_files(name) | {"new.txt": b""})
    updated_wheel = wheel_builder.build_wheel(extension_directory / "wheels")
    bpy.context.preferences.system.use_online_access = False
    bpy.ops.actr.check_worker()
    assert get_installed_versions()["actr-blender"] == updated_wheel.name.split("-")[1] != versions["actr-blender"]
    assert worker_client.available_models == {"dinov2"}
    assert not environment.is_worker_outdated(extension_directory)


@pytest.mark.parametrize(
    ("name", "macos_version", "cause"), [("macos-x64", "14.5", "Intel Macs"), ("macos-arm64", "13.6", "macOS 14")]
)
def test_set_up_refuses_unsupported_mac_before_downloading(preferences, monkeypatch, name, macos_version, cause):
    monkeypatch.setattr(environment, "get_current_platform", lambda: name)
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos_version, "", ""))
    with pytest.raises(RuntimeError, match=f"{cause}.*actr serve"):
        bpy.ops.actr.set_up()
    assert not environment.get_home_directory().exists()


def test_job_asks_for_restart_after_update_replaced_package(preferences, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "_METADATA_AT_IMPORT", (tmp_path / "actr_blender-0.dist-info",))
    with pytest.raises(RuntimeError, match="Restart Blender"):
        bpy.ops.actr.check_worker()


def test_download_button_sends_token_to_hub_and_nowhere_else(preferences, hub, tmp_path):
    preferences.python, preferences.hub_token, hub.token = sys.executable, TOKEN, TOKEN
    bpy.ops.actr.download_model(model="sv3d")
    assert "sv3d" in worker_client.available_models
    (worker,) = worker_client._running.values()
    assert TOKEN not in worker.read_log()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"), compress=False, copy=True)
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    # Blender saves exactly the stored properties in userpref.blend.
    assert "python" in preferences.keys() and "hub_token" not in preferences.keys()  # noqa: SIM118


def test_locate_button_registers_checkpoint(preferences, tmp_path):
    preferences.python = sys.executable
    (path := tmp_path / "slices.ckpt").touch()
    bpy.ops.actr.locate_model(model="slice3d", path=str(path))
    assert path.name in (environment.get_home_directory() / "models.json").read_text()


def test_job_carries_device_preference(preferences, monkeypatch):
    preferences.device, requests = "cpu", []
    monkeypatch.setattr(worker_client, "send_request", lambda request: requests.append(request) or ())
    list(worker_client.run_job(MeshJob(None, None)))
    assert requests[0].settings.device == "cpu"
