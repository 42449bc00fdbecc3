"""Stage: an image file to its foreground."""

from __future__ import annotations

from dataclasses import replace

from actr.core.io.sources import Source
from actr.core.jobs import Prompt
from actr.imaging.codecs import decode_image
from actr.models.builtin.model import BuiltinModel
from actr.pipeline.runner import StageOutput, StageRunner
from actr.segment.foreground import Foreground, extract_foreground


def run_segmentation(
    runner: StageRunner, source: Source, model: BuiltinModel, prompt: Prompt | None
) -> StageOutput[Foreground]:
    """Segment the first file of `source`. Its second file, if any, is the user's mask."""

    def segment_image() -> Foreground:
        image, *mask = (decode_image(file.data, file.label) for file in source.files[:2])
        return extract_foreground(image, model, mask[0] if mask else None, prompt)

    output = runner.run_stage("foreground", "Cutting out", Foreground, (source.key, model.label, prompt), segment_image)
    return replace(output, provenance=(("cut-out", output.value.provenance),), warnings=output.value.warnings)
