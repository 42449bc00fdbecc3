"""Running the `actr` command from tests."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "teapot.png"


def run_actr(*arguments, status=0):
    process = subprocess.run(
        [sys.executable, "-m", "actr", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process
