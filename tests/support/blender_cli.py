"""The two forms of Blender's command line that `actr addon --install` uses, on the bpy module."""

import os
import sys
import traceback

import bpy


def run_arguments(arguments):
    bpy.ops.wm.read_userpref()
    if arguments[:2] == ["--command", "extension"]:
        from bl_pkg.bl_extension_cli import cli_extension_handler

        return cli_extension_handler(arguments[2:])
    exec(arguments[arguments.index("--python-expr") + 1], {})
    return 0


if __name__ == "__main__":
    try:
        status = run_arguments(sys.argv[1:])
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status)  # The module hangs at exit while an add-on is enabled.
