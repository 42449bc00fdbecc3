#!/usr/bin/env python3
"""Sets up .venv, then runs one task in it. Any Python from 3.8 runs this.

    python3 make.py example    reconstruct examples/teapot.png into out/teapot
    python3 make.py test       run the tests; further arguments go to pytest
    python3 make.py lint       run ruff, mypy and import-linter
    python3 make.py speed      time every feature and interface beside its baseline (15 minutes)
    python3 make.py setup      only set up
    python3 make.py blender    set up without torch, to name in ACTR_OTHER_BLENDERS when testing
    python3 make.py lock       pin the worker's dependencies to the versions in .venv
    python3 make.py windows PYTHON [ARGUMENTS]
                               run the platform tests, or pytest's ARGUMENTS, in a Windows Python that has
                               the dependencies; PYTHON is a command such as "wine C:/Python311/python.exe"

ACTR_PYTHON=3.13 selects the Python version, and ACTR_VENV another directory.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("ACTR_VENV", ROOT / ".venv")).resolve()
LOCK_FILE = ROOT / "actr" / "core" / "runtime" / "worker-lock.txt"
BPY_REQUIREMENTS = {"3.11": "bpy==4.5.*", "3.13": "bpy==5.2.*"}
"""By Python version. bpy has wheels for no other."""
PLATFORM_TESTS = ["tests/deploy/test_platform.py"]

TASKS = {
    "setup": ("all", []),
    "example": ("all", ["actr reconstruct examples/teapot.png -o out/teapot"]),
    "blender": ("render,dev", []),
    "test": ("all,dev", ["pytest --numprocesses=2 --dist=loadfile"]),
    "speed": (
        "all",
        [f"python benchmarks/{name}.py" for name in ("interfaces", "planning", "uv_coverage", "rendering")],
    ),
    "lint": ("all,dev", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
}
"""For each task, the extras that it needs and its commands."""


def get_executable(environment: Path, name: str) -> str:
    return str(environment / ("Scripts" if os.name == "nt" else "bin") / name)


def run_command(*command: str) -> None:
    """Run `command` in the repository, and exit with its status if it fails."""
    status = subprocess.run(command, cwd=ROOT, check=False).returncode
    if status:
        sys.exit(status)


def get_python_version(*python: str) -> str:
    """Return "major.minor" for the command `python`, or "" if it does not run, as with a version manager's shim."""
    if not shutil.which(python[0]):
        return ""
    command = [*python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def create_environment() -> None:
    versions = [os.environ["ACTR_PYTHON"]] if "ACTR_PYTHON" in os.environ else list(BPY_REQUIREMENTS)
    for version in versions:
        pyenv_pythons = [[str(path)] for path in Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
        for python in ([sys.executable], [f"python{version}"], ["py", f"-{version}"], *pyenv_pythons):
            if get_python_version(*python) == version:
                return run_command(*python, "-m", "venv", str(VENV))
    print(f"Python {versions[0]} is not on the path; asking uv to find or download it.", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        run_command(sys.executable, "-m", "venv", directory)
        run_command(get_executable(Path(directory), "python"), "-m", "pip", "install", "--quiet", "uv")
        options = ["--no-project", "--seed", "--allow-existing", "--python", versions[0]]
        return run_command(get_executable(Path(directory), "uv"), "venv", *options, str(VENV))


def install_dependencies(extras: str) -> None:
    """Install the project with `extras` at the locked versions, unless the requirements have not changed."""
    stamp, python = VENV / "actr-installed", get_executable(VENV, "python")
    requirements = (ROOT / "pyproject.toml").read_bytes() + LOCK_FILE.read_bytes()
    key = hashlib.sha256(requirements + repr((ROOT, BPY_REQUIREMENTS)).encode()).hexdigest()
    if stamp.exists() and stamp.read_text().startswith(f"{key} {extras}"):
        return
    if not get_python_version(python) or not shutil.which(get_executable(VENV, "pip")):
        create_environment()
    print(f"Installing into {VENV}. The first time, this downloads a few GB.", flush=True)
    options = ["--quiet", "--only-binary=:all:", "--constraint", str(LOCK_FILE), "--editable", f".[{extras}]"]
    run_command(python, "-m", "pip", "install", *options, BPY_REQUIREMENTS.get(get_python_version(python), "bpy"))
    stamp.write_text(f"{key} {extras}")


def write_lock_file() -> None:
    """Resolve the worker extra for every platform, keeping the versions that are installed in the environment."""
    python = get_executable(VENV, "python")
    installed = subprocess.check_output([python, "-m", "pip", "list", "--format=freeze"], text=True)
    with tempfile.TemporaryDirectory() as directory:
        # uv prefers the versions in its output file. Local versions, such as torch's +cpu, are left to Set Up.
        output_path = Path(directory) / "resolved.txt"
        output_path.write_text(re.sub(r"\+.*", "", installed))
        options = ["--universal", "--extra=worker", "--python", python, "--no-header", "--no-annotate", "--quiet"]
        run_command(python, "-m", "uv", "pip", "compile", "pyproject.toml", *options, "-o", str(output_path))
        resolved = output_path.read_text()
    # The CUDA libraries depend on the build of torch, which pins them itself. pip comes with each Python.
    pins = re.findall(r"(?m)^(?!nvidia-|cuda-|triton=|pip=)([\w.-]+)==([^\s+;]+)", resolved)
    versions = dict(reversed(pins))  # Where versions fork by Python, the lowest is that of 3.11.
    # bpy 4.5 needs NumPy 1, which has no wheels for Python 3.13.
    markers = {"numpy": '; python_version < "3.13"'}
    lines = [f"{name}=={version}{markers.get(name, '')}\n" for name, version in sorted(versions.items())]
    LOCK_FILE.write_text("# Constraints for Set Up and the tests. `python3 make.py lock` writes it.\n" + "".join(lines))


def run_windows_tests(python: str, *pytest_arguments: str) -> None:
    run_command(*shlex.split(python), "-m", "pytest", "-p", "no:cacheprovider", *(pytest_arguments or PLATFORM_TESTS))


def main() -> None:
    task, arguments = sys.argv[1] if len(sys.argv) > 1 else "", sys.argv[2:]
    if task == "lock":
        write_lock_file()
    elif task == "windows" and arguments:
        run_windows_tests(*arguments)
    elif task in TASKS:
        extras, commands = TASKS[task]
        install_dependencies(extras)
        for name, *options in map(str.split, commands):
            run_command(get_executable(VENV, name), *options, *arguments)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
