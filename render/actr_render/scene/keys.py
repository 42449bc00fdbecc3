"""Typed access to the custom properties in which results are stored.

The names are part of the .blend format: add new keys, and never rename one. This module does not import numpy, so
panels may use it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

HELPER_ROLES = ("blocks", "orbit", "rivals", "heat", "symmetry")
"""Values of `ROLE` for objects that are never part of a prop. The others are `root`, `mesh` and `camera`."""


@dataclass(frozen=True)
class Key(Generic[Value]):
    """A custom property. `decode` copies the stored value, or `default` if there is none, into a Python value."""

    name: str
    decode: Callable[[Any], Value]
    default: Any

    def is_set(self, owner: Any) -> bool:
        return owner is not None and self.name in owner

    def get(self, owner: Any) -> Value:
        """Return the value on the data-block `owner`, which may be None."""
        return self.decode(owner[self.name] if self.is_set(owner) else self.default)

    def set(self, owner: Any, value: Value) -> None:
        owner[self.name] = value

    def clear(self, owner: Any) -> None:
        if self.is_set(owner):
            del owner[self.name]


def _to_dict(group: Any) -> dict[str, Any]:
    return group.to_dict() if hasattr(group, "to_dict") else dict(group)


def _to_floats(array: Any) -> list[float]:
    return [float(value) for value in array]


def _to_ints(array: Any) -> list[int]:
    return [int(value) for value in array]


def _to_data_block(data_block: Any) -> Any:
    return data_block


# On objects.
ROLE = Key("actr_role", str, "")
PLACED_LOCATION = Key("actr_placed", _to_floats, (0, 0, 0))
"""On a root: its location when ACT-R last placed it."""
FRAME_COUNT = Key("actr_frames", int, 0)
"""On an orbit camera: it is keyed on frames 1 to this."""
IMAGE_SIZE = Key("actr_size", _to_ints, ())
"""On an orbit camera: (width, height) in pixels."""
DISTORTION = Key("actr_distortion", _to_floats, ())
"""On an orbit camera: five distortion coefficients for each frame, which Blender's cameras cannot hold."""
SYMMETRY = Key("actr_symmetry", _to_dict, {})
"""On a symmetry object: the fields of its `Symmetry`, and `is_pinned` if the artist chose it."""

# On meshes and images.
BLOCK_GRID = Key("actr_grid", _to_floats, ())
"""On the blocks' mesh: the grid's origin and three axes, 12 numbers."""
CUTOUT_SOURCE_KEY = Key("actr_source", str, "")
"""On a cut-out image: the hash of the source that it masks."""
HAS_MANAGED_FILE = Key("actr_has_file", bool, False)
"""On a packed texture: `images.write_image_file` keeps a copy of it on disk."""

# On a result's collection.
FORMAT = Key("actr_format", int, 0)
SUBJECTS = Key("actr_subjects", _to_dict, {})
"""The objects that the result describes, by index."""
SUBJECT_MATRICES = Key("actr_subject_matrices", _to_floats, ())
"""Each subject's 4×4 matrix in the result's frame when it was planned for, row by row."""
CACHE_TOKEN = Key("actr_ticket", str, "")
"""Identifies the subjects' geometry in the visibility cache."""
PROVENANCE_TEXT = Key("actr_made_by", str, "")
PROVENANCE = Key("actr_provenance", _to_dict, {})
"""The model or method of each stage."""
WARNINGS = Key("actr_warnings", str, "")
METRICS = Key("actr_metrics", _to_dict, {})
SLICES_IMAGE = Key("actr_sheet", _to_data_block, None)
PENDING_SOURCE_KEY = Key("actr_awaits", str, "")
"""The hash of the source of a plan that has no reconstructed mesh yet."""
SOURCE = Key("actr_input", _to_dict, {})
"""See `stored_source`."""
JOB_OPTIONS = Key("actr_job_options", _to_dict, {})
"""The scene options with which the mesh was made."""
CONTENT_HASH = Key("actr_content", str, "")
"""On a result's mesh data: a hash of its geometry and textures when it was made."""
JOB_PATH = Key("actr_job_path", _to_floats, ())
"""The `Settings.path` with which the mesh was made, if any."""
ORBIT_OPTIONS = Key("actr_orbit_options", _to_dict, {})
"""The scene options with which the orbit was last planned or validated."""

REFERENCE_VIEW = Key("actr_start", _to_floats, ())
"""The center (x, y, z), distance, elevation and field of view, in the result's frame and in degrees."""
ELEVATIONS = Key("actr_path", _to_floats, ())
HAS_PAPER_BLOCKS = Key("actr_lifted", bool, False)
VERTEX_GROUP = Key("actr_group", str, "")
UNCERTAINTY = Key("actr_doubt", _to_dict, {})
PLAN_SUMMARY = Key("actr_summary", str, "")
VIOLATION = Key("actr_fault", str, "")
"""Why the orbit breaks the limits; empty if it does not."""
CUMULATIVE_COVERAGE = Key("actr_growth", _to_floats, ())
WELL_SEEN_FRACTION = Key("actr_well", float, 0)
BLOCKS_SEEN = Key("actr_seen", bytes, b"")
"""Packed (view_count, block_count) bits, with the blocks in the order of their cell codes."""
BLOCKS_HASH = Key("actr_blocks", str, "")
IS_EDITED = Key("actr_edited", bool, False)
"""Whether the orbit has changed since the worker planned it."""
IS_HAND_SHAPED = Key("actr_hand_shaped", bool, False)
BASELINE_SUMMARY = Key("actr_rivals", str, "")

MEASURED_SUMMARY = Key("actr_coverage", str, "")
MEASURED_CUMULATIVE_COVERAGE = Key("actr_coverage_growth", _to_floats, ())
MEASURED_FRAMES = Key("actr_coverage_frames", _to_ints, (1, 1))
"""The first frame and the frame step of the measured camera."""

PLAN_KEYS: tuple[Key[Any], ...] = (
    REFERENCE_VIEW,
    ELEVATIONS,
    HAS_PAPER_BLOCKS,
    VERTEX_GROUP,
    UNCERTAINTY,
    PLAN_SUMMARY,
    VIOLATION,
    CUMULATIVE_COVERAGE,
    WELL_SEEN_FRACTION,
    BLOCKS_SEEN,
    BLOCKS_HASH,
    IS_EDITED,
    IS_HAND_SHAPED,
    SLICES_IMAGE,
)
MEASUREMENT_KEYS: tuple[Key[Any], ...] = (
    BASELINE_SUMMARY,
    MEASURED_SUMMARY,
    MEASURED_CUMULATIVE_COVERAGE,
    MEASURED_FRAMES,
)
