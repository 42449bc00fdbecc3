"""The settings and the report of a game-asset export."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from actr.core.errors import ActrError, require_choice
from actr.core.io.selection import Selection

ASSET_FORMATS = ("glb", "fbx", "obj")
TEXTURE_SIZES = (128, 256, 512, 1024, 2048, 4096)
MIN_FACE_BUDGET, MAX_FACE_BUDGET = 12, 200_000
MAX_LOD_COUNT = 6
MIN_LOD_TEXTURE_SIZE = 256


@dataclass(frozen=True)
class ExportSettings:
    face_budget: int = 3000
    """The most triangles that LOD0 may have. Each further LOD has half the budget of the one before."""
    lod_count: int = 1
    """The number of levels of detail, including LOD0."""
    collision: bool = False
    height: float | None = None
    """In meters. None keeps the input's scale."""
    formats: tuple[str, ...] = ("glb",)
    texture_size: int = 1024
    """Of LOD0. Each further LOD has half the size of the one before, down to MIN_LOD_TEXTURE_SIZE."""
    align: bool = True
    """Whether to level the prop's base and square it to the axes."""
    delight: bool | None = None
    """Whether to remove shading from the base color. None does so for ACT-R results, whose textures are lit."""
    roughness: float | None = None
    """None keeps the input material's."""
    metallic: float | None = None
    name: str | None = None
    """Of the files and nodes. None takes the input's."""

    def __post_init__(self) -> None:
        for parameter, value, low, high in (
            ("faces", self.face_budget, MIN_FACE_BUDGET, MAX_FACE_BUDGET),
            ("lods", self.lod_count, 1, MAX_LOD_COUNT),
            ("height", self.height, 0.001, 10_000),
            ("roughness", self.roughness, 0, 1),
            ("metallic", self.metallic, 0, 1),
        ):
            if value is not None and not low <= value <= high:
                raise ActrError(f"{parameter} is {value}, expected {low} to {high}.")
        require_choice("texture size", str(self.texture_size), [str(size) for size in TEXTURE_SIZES])
        for file_format in self.formats or ("",):
            require_choice("format", file_format, ASSET_FORMATS)

    def get_lod_texture_size(self, level: int) -> int:
        return max(self.texture_size >> level, min(self.texture_size, MIN_LOD_TEXTURE_SIZE))


@dataclass(frozen=True)
class ExportRequest:
    source: Path
    """A result directory or a mesh file."""
    output_directory: Path
    settings: ExportSettings = field(default_factory=ExportSettings)
    selection: Selection = field(default_factory=Selection)


@dataclass(frozen=True)
class LodReport:
    face_count: int
    island_count: int
    atlas_fraction: float
    """The area of the UV islands, from 0 to 1."""
    deviation: float
    """The 99th percentile of the distance between this LOD and the input, as a fraction of the longest side."""


@dataclass(frozen=True)
class ExportReport:
    name: str
    file_names: tuple[str, ...]
    """Relative to the output directory, with the asset files first."""
    lods: tuple[LodReport, ...]
    hull_count: int
    dimensions: tuple[float, ...]
    """(x, y, z) in meters, Z up."""
    matrix: tuple[tuple[float, ...], ...]
    """(4, 4) from the input's world frame to the asset's, both Z up."""
    warnings: tuple[str, ...]

    def format_summary(self) -> str:
        face_counts, dimensions = (
            (str(lod.face_count) for lod in self.lods),
            (f"{side:.3g}" for side in self.dimensions),
        )
        return (
            f"{' / '.join(face_counts)} triangles, {' × '.join(dimensions)} m, "
            f"{self.lods[0].island_count} UV islands on {self.lods[0].atlas_fraction:.0%} of the atlas"
            + (f", {self.hull_count} collision hull(s)" if self.hull_count else "")
        )


def sanitize_asset_name(name: str) -> str:
    """Return `name` as at most 40 bytes of letters, digits and underscores, which file systems and engines accept.

    A trailing `_LOD0` is dropped, so that exporting an exported node does not repeat it.
    """
    name = re.sub(r"_LOD\d+$", "", name)
    return re.sub(r"\W+", "_", name).encode()[:40].decode(errors="ignore").strip("_") or "Prop"
