"""`actr addon`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from actr.cli.console import show_progress


def addon(
    output_directory: Annotated[
        Path, Option("--out", "-o", help="The directory for the zips and their repository index.")
    ],
    platforms: Annotated[
        list[str] | None,
        Option("--platform", help="linux-x64, windows-x64, macos-arm64, macos-x64 or all. Default: this machine's."),
    ] = None,
    blender: Annotated[
        str | None,
        Option(
            "--install",
            metavar="BLENDER",
            help="Also install it into this Blender executable, with this Python as its worker.",
        ),
    ] = None,
) -> None:
    """Build the Blender extension, and a static repository that Blender can update it from."""
    from actr.deploy import extension, repository

    with show_progress() as progress:
        archives = extension.build_extensions(output_directory, platforms, progress)
    for path in (*archives.values(), repository.write_index(output_directory)):
        print(f"Wrote {path}")
    if blender:
        extension.install_extension(archives, blender)
        print("Installed and enabled. The panel is in the 3D view's sidebar, under ACT-R.")
    else:
        print(
            f"Drop the zip on Blender, then press Set Up, or set Worker Python in its preferences to {sys.executable}"
        )
