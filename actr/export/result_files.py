"""The files of a result directory, encoded from a job's result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from actr.core.io import transforms
from actr.core.jobs import Result
from actr.core.runtime.threads import map_in_threads
from actr.export import pixal3d
from actr.export.block_glb import encode_blocks
from actr.export.plan_preview import render_plan_preview
from actr.imaging.codecs import encode_png


def iter_result_files(result: Result, formats: Sequence[str] = ()) -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and the content of each file of `result`, with copies of its mesh in `formats`."""
    if result.mesh is not None and result.seen is not None:
        from actr.export.mesh_formats import encode_as, encode_glb  # trimesh takes a second to import.

        yield "mesh.glb", encode_glb(result.mesh, "Draft" if result.is_draft else "Mesh", dict(result.made_by))
        yield "seen.png", encode_png(result.seen)
        if result.mesh.material and result.mesh.material.origin is not None:
            yield "origin.png", encode_png(result.mesh.material.origin)
        for name in formats:
            is_views = name == pixal3d.FORMAT_NAME
            files = pixal3d.encode_views(result.views, result.mesh) if is_views else encode_as(result.mesh, name)
            yield from ((f"export/{file_name}", content) for file_name, content in files.items())
    view_paths = [f"views/{index:02d}.png" for index in range(len(result.views))]
    yield from zip(view_paths, map_in_threads(lambda view: encode_png(view.image), result.views), strict=True)
    if result.plan and result.picture is not None and result.differences:
        yield "input.png", encode_png(result.picture)
        yield "preview.png", encode_png(render_plan_preview(result.picture, result.differences, result.plan))
        if len(result.plan.blocks.cells):
            yield "blocks.glb", encode_blocks(result.plan.blocks)
        if result.is_draft or not result.views:
            view_paths[:1] = ["input.png"]
    frames = [{"file_path": path} for path in view_paths]
    for frame, source_file in zip(frames, result.source_files, strict=False):
        frame["source_file"] = source_file
    yield transforms.FILE_NAME, transforms.encode_cameras(result.cameras, frames)
