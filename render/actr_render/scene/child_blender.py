"""Running a script in a second, headless Blender, for work that would block the user interface."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import bpy

from actr.core.runtime.processes import ChildProcess

# The child imports what this process does, and exits when its standard input closes. It skips the interpreter's
# shutdown, during which some versions of the bpy module crash.
_BOOTSTRAP = """\
import bpy, os, runpy, sys, threading
sys.path[:0] = {search_path!a}
sys.argv = {arguments!a}
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
runpy.run_path(sys.argv[0], run_name="__main__")
sys.stdout.flush()
os._exit(0)
"""


def start_blender(script: Path, *arguments: str) -> ChildProcess:
    """Start `script` with `arguments` as `sys.argv[1:]`, in factory settings."""
    code = _BOOTSTRAP.format(search_path=[str(entry) for entry in sys.path], arguments=[str(script), *arguments])
    if bpy.app.binary_path:
        command = [bpy.app.binary_path, "-b", "--factory-startup", "--python-exit-code", "1", "--python-expr", code]
    else:
        command = [sys.executable, "-P", "-c", code]
    return ChildProcess(command, variables={"PYTHONPATH": os.environ.get("PYTHONPATH", "")})
