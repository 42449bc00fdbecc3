"""What `actr texture` is asked, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from actr.core.errors import ActrError
from actr.core.jobs import MAX_TEXTURE_SIZE, MIN_TEXTURE_SIZE


@dataclass(frozen=True)
class TextureRequest:
    mesh_path: Path
    views_path: Path
    """A directory with a `transforms.json`, or that file."""
    output_directory: Path
    texture_size: int | None = None
    """For materials that have no image. If None, 1024 or 2048, whichever keeps the views sharp."""
    up: str | None = None

    def __post_init__(self) -> None:
        if self.texture_size is not None and not MIN_TEXTURE_SIZE <= self.texture_size <= MAX_TEXTURE_SIZE:
            raise ActrError(f"texture_size is {self.texture_size}, expected {MIN_TEXTURE_SIZE} to {MAX_TEXTURE_SIZE}.")


@dataclass(frozen=True)
class TextureReport:
    seen_fraction: float
    """Of the surface area: the part that the views supplied."""
    view_count: int
    """The views that were read, including any that a warning names as left out."""
    warnings: tuple[str, ...]
