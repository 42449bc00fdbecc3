"""Which parts of ACT-R this Python can run."""

from __future__ import annotations

import platform
import subprocess
import sys

from actr import __version__
from actr.core.errors import ActrError
from actr.core.registry.checkpoints import CHECKPOINTS, get_install_hint
from actr.core.runtime.extras import require_extra
from actr.core.runtime.threads import map_in_threads
from actr.doctor import Finding

_EXTRAS = {
    "worker": (
        "images, views and training",
        "import torch, transformers, diffusers, xatlas, av, skimage, fast_simplification\n"
        "from actr.models.device import resolve_device\n"
        "device = resolve_device('auto')\n"
        "print(f'torch {torch.__version__} on {device.label}. {device.warning}'.strip(' .'))",
    ),
    "render": (
        "mesh files, rendering and coverage",
        "import bpy, embreex, distributed; print('Blender', bpy.app.version_string)",
    ),
}
"""For each dependency group, its purpose and a script that imports it and prints one line."""
X_LIBRARIES = "libx11-6 libxrender1 libxxf86vm1 libxfixes3 libxi6 libxkbcommon0 libsm6 libgl1"


def _check_extra(extra: str) -> Finding:
    """Import dependency group `extra` in a child process, because a broken library may crash."""
    purpose, script = _EXTRAS[extra]
    try:
        require_extra(extra)
    except ActrError as error:
        return Finding("absent", f"{purpose}: {error}")
    command = [sys.executable, "-P", "-c", script]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if not process.returncode:
        return Finding("ok", f"{purpose}: {process.stdout.splitlines()[0]}")
    cause = process.stderr.strip().rpartition("\n")[2]
    hint = f"apt-get install {X_LIBRARIES}" if ".so" in cause and extra == "render" else f'pip install ".[{extra}]"'
    return Finding("FAILED", f"{purpose}: {cause}. Run: {hint}")


def _check_checkpoint(name: str) -> Finding:
    from actr.models import store

    if checkpoint := store.find_checkpoint(name):
        return Finding("ok", f"{name}: {checkpoint.origin}")
    spec = CHECKPOINTS[name]
    hint = f"{spec.size}, downloaded when first selected" if spec.is_downloaded_on_demand else get_install_hint(name)
    return Finding("absent", f"{name}: {hint}")


def check_installation() -> list[Finding]:
    worker, render = map_in_threads(_check_extra, _EXTRAS)
    findings = [Finding("ok", f"ACT-R {__version__} on Python {platform.python_version()}"), render, worker]
    return findings + list(map(_check_checkpoint, CHECKPOINTS)) if worker.state == "ok" else findings
