"""Progress reports, which are also the points at which a job can be cancelled."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[str, float], None]
"""Takes a stage's name and its completed fraction, from 0 to 1. It may raise `Cancelled`."""


class Notice(str):
    """A stage name that is printed even where no progress bar shows."""


def discard_progress(stage: str, fraction: float) -> None:
    """The default `Progress` callback."""


def track_progress(items: Sequence[Item], stage: str, progress: Progress) -> Iterator[Item]:
    """Yield `items`, reporting `stage` to `progress` before each and after the last."""
    for index, item in enumerate(items):
        progress(stage, index / len(items))
        yield item
    progress(stage, 1.0)


def run_steps(steps: Iterator[float], stage: str, progress: Progress = discard_progress) -> None:
    """Exhaust `steps`, which yields completed fractions, and report each as `stage`."""
    for fraction in steps:
        progress(stage, fraction)
    progress(stage, 1.0)
