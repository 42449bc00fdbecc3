"""ACT-R's own wheel, assembled from the installed packages: an installation has no pyproject.toml to build from."""

from __future__ import annotations

import re
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from wheel.wheelfile import WheelFile

from actr import __version__
from actr.core.io.hashing import hash_values

PACKAGES = ("actr", "actr_render")
_ENTRY_POINTS = "[console_scripts]\nactr = actr.cli:main\n"
_WHEEL_METADATA = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def read_package_files(package: str) -> dict[str, bytes]:
    """Return the code and data of `package` by relative path. It is not imported, which could need bpy."""
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    directory = Path(spec.origin).parent
    paths = (path.relative_to(directory) for path in sorted(directory.rglob("*")) if path.is_file())
    return {
        path.as_posix(): (directory / path).read_bytes()
        for path in paths
        if not any(part == "__pycache__" or part.startswith(".") for part in path.parts)
    }


def append_content_hash(files: dict[str, bytes]) -> str:
    """Return the version, with a hash of `files` as its local part. Blender and uv skip a version that they have."""
    # The letter keeps a hash of digits from being normalized as a number.
    return f"{__version__.partition('+')[0]}+h{hash_values(*sorted(files), *map(files.get, sorted(files)))[:12]}"


def build_wheel(output_directory: Path) -> Path:
    """Write the wheel that Blender imports the core from, and that Set Up installs as the worker."""
    files = {f"{package}/{name}": data for package in PACKAGES for name, data in read_package_files(package).items()}
    metadata = distribution("actr-blender").read_text("METADATA") or ""
    version = append_content_hash(files | {"METADATA": metadata.encode()})
    stem = f"actr_blender-{version}"
    with WheelFile(path := output_directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
        wheel.writestr(f"{stem}.dist-info/METADATA", re.sub(r"(?m)^Version: .*", f"Version: {version}", metadata))
        wheel.writestr(f"{stem}.dist-info/entry_points.txt", _ENTRY_POINTS)
        wheel.writestr(f"{stem}.dist-info/WHEEL", _WHEEL_METADATA)
    return path
