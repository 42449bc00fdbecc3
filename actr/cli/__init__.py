"""The `actr` command. Commands import their libraries when they run, so that `--help` is quick."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Annotated

import typer

from actr import __version__
from actr.cli import interrupts, models
from actr.cli.addon import addon
from actr.cli.bench import bench
from actr.cli.console import EXIT_FAILURE, configure_streams, print_error
from actr.cli.evaluate import compare, coverage, render
from actr.cli.export import export
from actr.cli.reconstruct import plan, reconstruct
from actr.cli.serve import serve
from actr.cli.texture import texture
from actr.cli.train import train

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    reconstruct,
    texture,
    export,
    plan,
    render,
    coverage,
    compare,
    bench,
    serve,
    addon,
    train,
    models.doctor,
):
    app.command()(command)
app.add_typer(models.app, name="models")


@app.callback(invoke_without_command=True)
def _print_version(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """One image of a prop becomes blocks, an orbit and a mesh."""
    if version:
        print(f"actr {__version__}")
        raise typer.Exit


def main() -> None:
    interrupts.install_interrupt_handler()
    configure_streams()
    # Numpy's products here are small and run in our own threads, where a second pool only gets in the way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Libraries' warnings are for their developers, and would bury a one-line error.
    if not os.environ.get("ACTR_DEBUG"):
        warnings.simplefilter("ignore")
    try:
        sys.exit(app(prog_name="actr", standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("ACTR_DEBUG"):
            raise
        if hasattr(error, "format_message"):
            print(error.format_message(), file=sys.stderr)
            sys.exit(2)
        print_error(error)
        sys.exit(EXIT_FAILURE)
