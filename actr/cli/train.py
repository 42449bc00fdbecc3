"""`actr train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from actr.cli.console import show_progress
from actr.core.runtime.extras import require_extra


def train(
    props_directory: Annotated[Path, Argument(metavar="PROPS", help="Holds GLB props, in any subdirectories.")],
    output_directory: Annotated[Path, Option("--out", "-o", help="For the weights and the cache. A rerun resumes.")],
    sample_count: Annotated[
        int | None, Option("--examples", min=1, help="Images to render. Default: as for the shipped weights.")
    ] = None,
    epoch_count: Annotated[
        int | None, Option("--epochs", min=1, help="Passes over them. Default: as for the shipped weights.")
    ] = None,
) -> None:
    """Train the built-in model on a directory of props."""
    require_extra("worker")
    from actr.train.runner import train_model

    with show_progress() as progress:
        metric_groups = train_model(props_directory, output_directory, sample_count, epoch_count, progress)
    for group, metrics in metric_groups.items():
        print(f"{group}, on held-out props:", "; ".join(f"{name} {value:.3f}" for name, value in metrics.items()))
    print(f"Wrote {output_directory}. To use it: `actr models add mine {output_directory}`, then `--predictor mine`.")
