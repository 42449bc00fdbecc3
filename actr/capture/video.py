"""Decoding video frames as a player shows them: upright, with square pixels, in sRGB and with their alpha."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np

from actr.capture import hdr
from actr.core.arrays import Pixels, to_pixels
from actr.core.errors import ActrError
from actr.core.io.sources import InputFile

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's native decoders drop the alpha plane of a WebM file."""


@dataclass(frozen=True)
class DecodedFrame:
    frame: av.VideoFrame
    time: float | None
    """In seconds."""
    pixel_aspect_ratio: float

    def to_pixels(self, max_size: int) -> Pixels:
        """Return RGBA with no side longer than `max_size`."""
        frame, display_width = self.frame, self.frame.width * self.pixel_aspect_ratio
        scale = min(max_size / max(display_width, frame.height), 1)
        width, height = max(round(display_width * scale), 1), max(round(frame.height * scale), 1)
        transfer, primaries = int(frame.color_trc), int(frame.color_primaries)
        if hdr.needs_conversion(transfer, primaries):
            deep = frame.to_ndarray(width=width, height=height, format="rgba64le", interpolation="AREA")
            signal = deep.astype(np.float32) / 65535
            image = to_pixels(np.dstack([hdr.convert_to_srgb(signal[..., :3], transfer, primaries), signal[..., 3]]))
        else:
            image = np.asarray(frame.to_ndarray(width=width, height=height, format="rgba", interpolation="AREA"))
        return np.ascontiguousarray(self._apply_display_matrix(image), np.uint8)

    def _apply_display_matrix(self, image: Pixels) -> Pixels:
        side_data = self.frame.side_data.get("DISPLAYMATRIX")
        if side_data is None:
            return image
        # The stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def decode_video(file: InputFile) -> Iterator[DecodedFrame]:
    try:
        # Some formats are playlists, which would make FFmpeg open other files.
        with av.open(io.BytesIO(file.data), "r", container_options={"format_whitelist": "mov,matroska,gif"}) as video:
            stream = video.streams.video[0]
            decoder = stream.codec_context
            has_alpha = {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1"
            if has_alpha and decoder.name in _ALPHA_DECODERS:
                decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
            aspect_ratio = float(np.clip(float(stream.sample_aspect_ratio or 1), 0.1, 10))
            for packet in video.demux(stream):
                for frame in decoder.decode(packet):
                    time = None if frame.pts is None or not stream.time_base else float(frame.pts * stream.time_base)
                    yield DecodedFrame(frame, time, aspect_ratio)
    except (av.FFmpegError, IndexError) as error:
        raise ActrError(f"{file.label} is not a readable MP4, MOV, WebM or GIF video.") from error
