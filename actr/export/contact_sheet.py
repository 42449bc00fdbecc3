"""Previews of an orbit's views: a contact sheet and a looping GIF."""

from __future__ import annotations

import io
import math

import numpy as np
from PIL import Image, ImageDraw

from actr.core.geometry.views import View
from actr.core.runtime.threads import map_in_threads
from actr.export.plan_preview import FONT, PANEL_COLOR, TEXT_COLOR
from actr.imaging.codecs import encode_png

FRAME_SIZE = 256
LOOP_SECONDS = 3


def _render_frame(view: View) -> Image.Image:
    """Return the view as a square thumbnail, captioned with its azimuth and elevation."""
    image = Image.fromarray(view.image)
    image.thumbnail((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BILINEAR)
    frame = Image.new("RGB", (FRAME_SIZE, FRAME_SIZE), PANEL_COLOR)
    frame.paste(image, ((FRAME_SIZE - image.width) // 2, (FRAME_SIZE - image.height) // 2), image)
    angles = f"azimuth {round(view.camera.azimuth) % 360}°, elevation {round(view.camera.elevation)}°"
    ImageDraw.Draw(frame).text((6, 4), angles, TEXT_COLOR, FONT)
    return frame


def encode_orbit_previews(views: list[View]) -> dict[str, bytes]:
    """Return the contents of contact-sheet.png and orbit.gif for `views`, by file name."""
    frames, column_count = [_render_frame(view) for view in views], math.ceil(math.sqrt(2 * len(views)))
    sheet = Image.new(
        "RGB", (column_count * FRAME_SIZE, math.ceil(len(frames) / column_count) * FRAME_SIZE), PANEL_COLOR
    )
    for index, frame in enumerate(frames):
        sheet.paste(frame, (index % column_count * FRAME_SIZE, index // column_count * FRAME_SIZE))
    first_frame, *other_frames = map_in_threads(lambda frame: frame.quantize(method=Image.Quantize.FASTOCTREE), frames)
    gif = io.BytesIO()
    first_frame.save(
        gif, "GIF", save_all=True, append_images=other_frames, duration=1000 * LOOP_SECONDS // len(frames), loop=0
    )
    return {"contact-sheet.png": encode_png(np.asarray(sheet)), "orbit.gif": gif.getvalue()}
