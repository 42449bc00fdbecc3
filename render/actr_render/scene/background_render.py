"""Ground truth of objects in the open scene, rendered by a second Blender so that this one stays usable."""

from __future__ import annotations

import tempfile
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.io.hashing import hash_values
from actr.core.io.serialization import deserialize_record, serialize_record
from actr.core.progress import Progress
from actr_render import ground_truth
from actr_render.devices import find_backend
from actr_render.props import scene_prop
from actr_render.scene.background_job import load_prop, run_background_job, write_prop


@dataclass(frozen=True, eq=False)
class RenderRequest:
    cameras: tuple[Camera, ...]
    look: ground_truth.Look
    output_directory: str
    source_key: str


def _run_render(directory: Path, progress: Progress) -> None:
    request = deserialize_record((directory / "request").read_bytes(), RenderRequest)
    with scene_prop(load_prop(directory), keep_all=True) as prop:
        output = ground_truth.open_result_directory(Path(request.output_directory), request.source_key)
        for fraction in ground_truth.write_views(prop, request.cameras, output, request.look):
            progress("Rendering", fraction)
    (directory / "warnings").write_text("\n".join(output.warnings), encoding="utf-8")


def render_in_background(
    objects: Sequence[Any], cameras: Sequence[Camera], output_directory: Path, is_flat: bool
) -> Generator[float, None, tuple[str, ...]]:
    """Yield the progress from 0 to 1, and return warnings. `objects` are copied before the first yield.

    Closing the generator stops the render and leaves the earlier files in `output_directory` as they were.
    """
    with tempfile.TemporaryDirectory(prefix="actr-", ignore_cleanup_errors=True) as temporary_path:
        directory = Path(temporary_path)
        with scene_prop(objects) as prop:
            source_key, warnings = hash_values(prop.mesh.vertices.tobytes()), prop.notes
            ground_truth.open_result_directory(output_directory, source_key)  # It refuses an unusable directory.
            write_prop(prop, directory)
        look = ground_truth.Look(is_flat, device=find_backend("auto").lower())  # The child has factory preferences.
        request = RenderRequest(tuple(cameras), look, str(output_directory), source_key)
        (directory / "request").write_bytes(serialize_record(request))
        try:
            yield from run_background_job("Rendering", _run_render, directory)
        except BaseException:
            with suppress(ActrError):  # Opening the directory discards an incomplete publication.
                ground_truth.open_result_directory(output_directory, source_key)
            raise
        return (*warnings, *(directory / "warnings").read_text(encoding="utf-8").splitlines())
