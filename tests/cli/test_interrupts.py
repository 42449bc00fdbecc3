import subprocess
import sys

import pytest

LIBRARY = "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept BaseException:\n    print('swallowed')"
PROGRAM = """
import importlib, signal
from actr.cli import interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts.install_interrupt_handler()
try:
    {statement}
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    "statement", ["import library", "importlib.import_module('library')", "signal.raise_signal(signal.SIGINT)"]
)
def test_interrupt_reaches_program_despite_library_that_swallows_it(statement, tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    command = [sys.executable, "-c", PROGRAM.format(statement=statement)]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == "interrupted"
