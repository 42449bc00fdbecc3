"""The worker's private Python environment, which the add-on creates with the uv that the extension bundles."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from platformdirs import user_data_path

from actr.core.errors import ActrError
from actr.core.runtime.processes import ChildProcess

HOME_VARIABLE = "ACTR_HOME"
LOCK_FILE = Path(__file__).with_name("worker-lock.txt")
"""Constraints that pin every dependency of the worker to the version that the tests run."""
TESTED_PYTHON, SUPPORTED_PYTHONS = "3.11", ">=3.11,<3.14"
MIN_MACOS_VERSION = 14
_STAMP_PREFIX = "ready-"
_METADATA_AT_IMPORT = tuple(Path(__file__).parents[3].glob("actr_blender-*.dist-info"))


def get_home_directory() -> Path:
    """Return ACT-R's data directory. It is outside Blender's profile, so it outlives a Blender upgrade."""
    return Path(os.environ.get(HOME_VARIABLE) or user_data_path("actr", appauthor=False))


def get_current_platform() -> str:
    """Return Blender's name for this operating system and architecture, such as "macos-arm64"."""
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    return f"{system}-{'arm64' if platform.machine().lower() in ('arm64', 'aarch64') else 'x64'}"


def describe_unsupported_platform() -> str:
    """Return why Set Up cannot succeed on this machine and what to do instead, or "" if it can."""
    current_platform, macos_version = get_current_platform(), platform.mac_ver()[0]
    if current_platform == "macos-x64":
        cause = "PyTorch has no build for Intel Macs (on Apple silicon, use Blender's Apple silicon build)"
    elif macos_version and int(macos_version.partition(".")[0]) < MIN_MACOS_VERSION:
        cause = f"PyTorch needs macOS {MIN_MACOS_VERSION} or later, and this is {macos_version}"
    elif current_platform == "windows-arm64":
        cause = "Embree has no Python build for Windows on ARM"
    else:
        return ""
    return (
        f"The worker cannot run here: {cause}. Run `actr serve` on another machine, forward its port with SSH, "
        "and enter the port and the token in the add-on's preferences."
    )


def _get_worker_directory() -> Path:
    return get_home_directory() / "worker"


def _get_python_path() -> Path:
    return _get_worker_directory() / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _find_wheel(extension_directory: Path) -> Path | None:
    return next(extension_directory.glob("wheels/actr_*.whl"), None)


def _get_stamp_path(wheel: Path) -> Path:
    """The version in the name of `wheel` ends with the hash of its contents, which include the lock file."""
    return _get_worker_directory() / f"{_STAMP_PREFIX}{wheel.stem}"


def find_worker_python() -> str:
    """Return the Python of the last Set Up that completed, for any version of the extension, or ""."""
    is_complete = any(_get_worker_directory().glob(f"{_STAMP_PREFIX}*")) and _get_python_path().exists()
    return str(_get_python_path()) if is_complete else ""


def is_worker_outdated(extension_directory: Path) -> bool:
    """Return whether Set Up installed another wheel than the one that `extension_directory` bundles."""
    wheel = _find_wheel(extension_directory)
    return bool(wheel and find_worker_python() and not _get_stamp_path(wheel).exists())


def needs_restart() -> bool:
    """Return whether an update has replaced this package on disk. Blender keeps the old modules until it restarts."""
    return not all(path.exists() for path in _METADATA_AT_IMPORT)


def _unpack_uv(uv_wheel: Path) -> Path:
    with zipfile.ZipFile(uv_wheel) as archive:
        entry = next(name for name in archive.namelist() if Path(name).stem == "uv" and ".data/scripts/" in name)
        executable = _get_worker_directory() / Path(entry).name
        executable.write_bytes(archive.read(entry))
    executable.chmod(0o755)
    return executable


def install_worker(extension_directory: Path, torch_build: str, online: bool = True) -> Iterator[tuple[str, float]]:
    """Create or update the environment, yielding (stage, fraction).

    torch_build: "auto" or "cpu" for PyTorch's own indexes, or "pypi" for no index but PyPI.
    online: if False nothing is downloaded, which is enough for an update that changes no dependency.
    """
    if reason := describe_unsupported_platform():
        raise ActrError(reason)
    wheel, directory = _find_wheel(extension_directory), _get_worker_directory()
    if wheel is None:
        raise ActrError(f"{extension_directory} bundles no worker. Install the zip that `actr addon` builds.")
    directory.mkdir(parents=True, exist_ok=True)
    uv, python = str(_unpack_uv(next(extension_directory.glob("tools/uv-*.whl")))), str(_get_python_path())
    # With the cache on the environment's disk, uv links files instead of copying them.
    variables = {"UV_CACHE_DIR": str(directory / "cache"), "UV_PYTHON_INSTALL_DIR": str(directory / "python")}
    variables |= {} if online else {"UV_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}

    def run_step(stage: str, step_index: int, command: Sequence[str]) -> Iterator[tuple[str, float]]:
        with ChildProcess(command, directory, variables) as process:
            for _ in process.wait_for_exit(stage):
                log = process.read_log()
                yield stage, (step_index + log.count("Downloaded") / (log.count("Downloading") + 1)) / 3

    if not find_worker_python():
        create = [uv, "venv", "--no-project", "--allow-existing", str(directory / "env"), "--python"]
        try:
            yield from run_step("Finding Python", 0, [*create, TESTED_PYTHON])
        except ActrError:  # uv downloads Python from GitHub, which some networks block.
            yield from run_step("Finding Python", 0, [*create, SUPPORTED_PYTHONS])

    # An interrupted update leaves a stamp that matches no wheel, so the next job resumes it.
    for stamp in directory.glob(f"{_STAMP_PREFIX}*"):
        stamp.replace(directory / f"{_STAMP_PREFIX}outdated")
    # uv splits the path of a constraints file at spaces, so it gets a name relative to its working directory.
    shutil.copyfile(LOCK_FILE, directory / LOCK_FILE.name)
    install = [uv, "pip", "install", "--python", python, "--only-binary=:all:", "--compile-bytecode"]
    install += ["--constraints", LOCK_FILE.name, *([] if torch_build == "pypi" else ["--torch-backend", torch_build])]
    # Every build of torch satisfies the same pin, so a change of build must be asked for.
    build_path = directory / "torch-build"
    if build_path.exists() and build_path.read_text() != torch_build:
        install += ["--reinstall-package", "torch"]
    yield from run_step("Installing PyTorch and the worker", 1, [*install, f"{wheel}[worker]"])
    build_path.write_text(torch_build)
    yield from run_step("Downloading DINOv2-small", 2, [python, "-P", "-m", "actr", "models", "fetch", "dinov2"])
    shutil.rmtree(directory / "cache", ignore_errors=True)
    _get_stamp_path(wheel).touch()
    (directory / f"{_STAMP_PREFIX}outdated").unlink(missing_ok=True)
