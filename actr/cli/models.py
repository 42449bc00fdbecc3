"""`actr models` and `actr doctor`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from actr.cli.console import EXIT_FAILURE, show_progress
from actr.core.errors import ActrError, require_choice
from actr.core.registry.checkpoints import CHECKPOINTS
from actr.core.runtime.extras import require_extra

app = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, Argument(help="As `actr models` lists it.")]


@app.callback(invoke_without_command=True)
def _list_models(context: typer.Context) -> None:
    """List, fetch and add the weights of published models, and your own."""
    require_extra("worker")
    if context.invoked_subcommand:
        return
    from actr.models import store

    rows = [("name", "size", "license", "gated", "present")]
    for name, spec in CHECKPOINTS.items():
        checkpoint = store.find_checkpoint(name)
        presence = f"yes: {checkpoint.origin}" if checkpoint else "no"
        rows.append((name, spec.size, spec.license, "yes" if spec.gated else "no", presence))
    rows += [(name, "", "your own", "no", f"yes: {added.path}") for name, added in store.list_custom_models().items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@app.command()
def fetch(
    name: Name, agree: Annotated[bool, Option("--agree", help="Accept the terms that are shown.")] = False
) -> None:
    """Download a model from huggingface.co. A gated one needs a token in $HF_TOKEN."""
    from actr.models import store

    require_choice("model", name, CHECKPOINTS)
    if terms := CHECKPOINTS[name].terms:
        print(terms)
        if not agree and not (
            sys.stdin.isatty() and typer.confirm(f"Download {CHECKPOINTS[name].size} on these terms?")
        ):
            raise ActrError(f"Nothing was downloaded. To accept the terms, run `actr models fetch {name} --agree`.")
    with show_progress() as progress:
        checkpoint = store.fetch_checkpoint(name, progress)
    print(f"{name} is at {checkpoint.path}")


@app.command()
def add(
    name: Annotated[str, Argument(help="A published model's name, or a new one for a directory from `actr train`.")],
    path: Annotated[Path, Argument(help="A checkpoint, a model's directory, or the TRELLIS checkout.")],
    python: Annotated[Path | None, Option(help="For trellis: the Python that it is installed in.")] = None,
) -> None:
    """Use weights that are already on this machine. They are not copied."""
    from actr.models import store

    store.add_model(name, path, python)
    print(f"Added {name}. `actr doctor {name}` tests it.")


@app.command()
def remove(name: Name) -> None:
    """Forget a model that was added. No file is deleted."""
    from actr.models import store

    store.remove_model(name)


@app.command()
def trust(name: Name) -> None:
    """Use a model's current weights without its self-test. Results say so."""
    from actr.models import store

    store.trust_model(name)


def doctor(
    model: Annotated[str | None, Argument(help="Test this model, or builtin, on a known shape.")] = None,
) -> None:
    """Say what is missing and how to get it, or check one model."""
    if model:
        require_extra("worker")
        from actr.doctor.model_checks import check_model

        with show_progress() as progress:
            findings = check_model(model, progress)
    else:
        from actr.doctor.installation import check_installation

        findings = check_installation()
    for finding in findings:
        print(finding)
    if any(finding.state == "FAILED" for finding in findings):
        raise typer.Exit(EXIT_FAILURE)
