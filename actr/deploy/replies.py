"""A job's result as a reply for Blender."""

from __future__ import annotations

from dataclasses import replace

from actr.core.arrays import Pixels
from actr.core.io.sources import InputFile
from actr.core.jobs import Result
from actr.core.rpc.messages import JobReply, Metric
from actr.core.runtime.threads import map_in_threads
from actr.export.plan_preview import render_slices_sheet
from actr.imaging.codecs import encode_png
from actr.imaging.resampling import limit_size

THUMBNAIL_SIZE = 256


def _collect_images(result: Result) -> dict[str, Pixels]:
    images = {}
    if result.picture is not None:
        images["picture"] = result.picture
        images["thumbnail"] = limit_size(result.picture * (result.picture[..., 3:] > 0), THUMBNAIL_SIZE)
        if result.plan and result.differences:
            images["plan"] = render_slices_sheet(result.picture, result.differences, result.plan)
    if result.mesh and result.mesh.material:
        images["texture"] = result.mesh.material.base_color
        if result.mesh.material.origin is not None:
            images["origin"] = result.mesh.material.origin
    if result.seen is not None:
        images["seen"] = result.seen
    return images


def build_reply(result: Result) -> JobReply:
    images = _collect_images(result)
    return JobReply(
        provenance=result.made_by,
        warnings=result.notes,
        plan=result.plan,
        visibility=result.outlook,
        uncertainty=result.doubt,
        cameras=result.cameras,
        mesh=result.mesh and replace(result.mesh, material=None),
        is_draft=result.is_draft,
        metrics=tuple(Metric(*pair) for pair in result.metrics),
        symmetry=result.symmetry,
        pngs=tuple(map(InputFile, images, map_in_threads(encode_png, images.values()))),
    )
