"""Building the Blender extension from this installation: the add-on, ACT-R's wheel, its libraries and uv."""

from __future__ import annotations

import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from actr import __version__
from actr.core.errors import ActrError, require_choice
from actr.core.io.atomic import write_atomically
from actr.core.progress import Progress, discard_progress, track_progress
from actr.core.runtime.environment import LOCK_FILE, get_current_platform
from actr.core.runtime.threads import map_in_threads
from actr.deploy.wheel_builder import append_content_hash, build_wheel, read_package_files

PLATFORM_TAGS = {
    "linux-x64": ("manylinux_2_28_x86_64", "manylinux2014_x86_64"),
    "windows-x64": ("win_amd64",),
    "macos-arm64": ("macosx_14_0_arm64",),
    "macos-x64": ("macosx_14_0_x86_64",),
}
"""Wheel tags by Blender's platform name."""
PURE_LIBRARIES = ("websockets", "platformdirs", "filelock")
COMPILED_LIBRARIES = ("embreex", "vhacdx")
BLENDER_PYTHONS = ("3.11", "3.13")
MANIFEST_NAME = "blender_manifest.toml"


def get_archive_name(platform: str) -> str:
    return f"actr-{__version__}-{platform}.zip"


def _run_command(command: Sequence[str], error_prefix: str) -> None:
    try:
        process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        raise ActrError(f"{command[0]} cannot be run: {error.strerror}.") from error
    if process.returncode:
        last_line = (process.stderr.strip() or process.stdout.strip()).rpartition("\n")[2]
        raise ActrError(f"{error_prefix}: {last_line}")


def _pin_library(name: str) -> str:
    """Return a requirement for the version of library `name` in the lock file, or else for the installed one."""
    if match := re.search(rf"(?m)^{name}==\S+", LOCK_FILE.read_text(encoding="utf-8")):
        return match[0]
    try:
        return f"{name}=={version(name)}"
    except PackageNotFoundError:
        return name


def _download_wheels(libraries: Sequence[str], platform: str, python_version: str, directory: Path) -> None:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", str(directory)]
    command += [f"--platform={tag}" for tag in PLATFORM_TAGS.get(platform, [platform])]
    command += ["--python-version", python_version, *map(_pin_library, libraries)]
    _run_command(command, f"The libraries for {platform} could not be downloaded")


def _decompress_wheel(wheel: Path) -> bytes:
    """Blender unpacks the wheels each time the extension is enabled, so only the zip around them is compressed."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(buffer, "w") as copy:
        for entry in source.infolist():
            copy.writestr(entry, source.read(entry), zipfile.ZIP_STORED)
    return buffer.getvalue()


def build_extension(output_directory: Path, platform: str) -> Path:
    """Write the zip for `platform`, a key of `PLATFORM_TAGS`, and return its path."""
    addon_files, buffer = read_package_files("blender_addon"), io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as directory_name,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as archive,
    ):
        directory = Path(directory_name)
        build_wheel(directory)
        downloads = [
            (PURE_LIBRARIES, "any", BLENDER_PYTHONS[0], directory),
            (["uv"], platform, BLENDER_PYTHONS[0], directory / "tools"),
            *((COMPILED_LIBRARIES, platform, python_version, directory) for python_version in BLENDER_PYTHONS),
        ]
        map_in_threads(lambda arguments: _download_wheels(*arguments), downloads)
        wheels = {f"wheels/{wheel.name}": wheel for wheel in sorted(directory.glob("*.whl"))}
        for name, wheel in wheels.items():
            archive.writestr(name, _decompress_wheel(wheel))
        # Blender would unpack uv without its execute bit, so it is not listed among the wheels.
        for tool in directory.glob("tools/*"):
            archive.write(tool, f"tools/{tool.name}", zipfile.ZIP_STORED)
        fields = {
            "version": append_content_hash(addon_files | dict.fromkeys(wheels, b"")),
            "platforms": [platform],
            "wheels": [f"./{name}" for name in wheels],
        }
        header = "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())
        for name, data in addon_files.items():
            archive.writestr(name, header.encode() + data if name == MANIFEST_NAME else data)
    write_atomically(path := output_directory / get_archive_name(platform), buffer.getvalue())
    return path


def build_extensions(
    output_directory: Path, platforms: Sequence[str] | None = None, progress: Progress = discard_progress
) -> dict[str, Path]:
    """Return the zip for each of `platforms`, which may be ["all"]. The default is this machine's."""
    platforms = list(PLATFORM_TAGS) if platforms and "all" in platforms else platforms or [get_current_platform()]
    for platform in platforms:
        require_choice("platform", platform, PLATFORM_TAGS)
    return {
        platform: build_extension(output_directory, platform)
        for platform in track_progress(platforms, "Building the extension", progress)
    }


def install_extension(archives: Mapping[str, Path], blender: str) -> None:
    """Install and enable this machine's zip in the executable `blender`, with this Python as its worker."""
    if (platform := get_current_platform()) not in archives:
        raise ActrError(f"Only the {platform} extension can be installed here, not {', '.join(archives)}.")
    install = [blender, "--command", "extension", "install-file", "-r", "user_default", "-e", str(archives[platform])]
    _run_command(install, "Blender refused the extension")
    script = (
        "import bpy; addon = bpy.context.preferences.addons['bl_ext.user_default.actr']; "
        f"addon.preferences.python = {sys.executable!a}; "
        "bpy.ops.wm.save_userpref()"
    )
    configure = [blender, "-b", "--python-exit-code", "1", "--python-expr", script]
    _run_command(configure, "The extension did not start in Blender")
