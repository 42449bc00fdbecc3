"""Random access to the frames of a video or of a directory of images."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np
from scipy import ndimage

from actr.capture.video import decode_video
from actr.core.arrays import Floats, Pixels
from actr.core.errors import ActrError
from actr.core.io.sources import MAX_VIEWS, Source, subsample_views
from actr.core.progress import Progress, track_progress
from actr.imaging.codecs import decode_image
from actr.imaging.resampling import composite_over, limit_size, resize_square

MAX_IMAGE_SIZE = 1280
"""Larger frames are scaled down."""
MAX_FRAMES = 7200
THUMBNAIL_SIZE = 48
SHARPNESS_IMAGE_SIZE, SHARPNESS_CANDIDATE_COUNT = 480, 5
MIN_BACKGROUND_MOTION = 4
"""The median change, out of 255, of border pixels from one view to the next when the camera moves."""
_STAGE = "Reading the frames"


def create_thumbnail(image: Pixels) -> Pixels:
    """Return an RGBA `image` as a THUMBNAIL_SIZE square of RGB over white."""
    return composite_over(resize_square(image, THUMBNAIL_SIZE), 255)


def has_moving_background(thumbnails: Pixels) -> bool:
    """Return whether most of the border of (n, size, size, 3) `thumbnails` changes, other than by exposure."""
    is_border = np.pad(np.zeros((THUMBNAIL_SIZE - 8,) * 2, bool), 4, constant_values=True)
    borders = np.array(subsample_views(list(thumbnails), 24))[:, is_border].mean(axis=-1)
    changes = np.diff(borders - np.median(borders, axis=1, keepdims=True), axis=0)
    return len(changes) > 0 and bool(np.median(np.abs(changes)) > MIN_BACKGROUND_MOTION)


class FrameSequence:
    """The frames of a `source` without cameras. Only thumbnails, and the images of a short directory, stay decoded."""

    def __init__(self, source: Source, progress: Progress) -> None:
        self.source, self._progress = source, progress
        self.is_video = source.kind == "video"
        self._images: dict[int, Pixels] = {}
        thumbnails, times, shapes = [], list[float | None](), set()
        if self.is_video:
            for frame in islice(decode_video(source.files[0]), MAX_FRAMES + 1):
                progress(_STAGE, 0)
                small = frame.to_pixels(2 * THUMBNAIL_SIZE)
                thumbnails.append(create_thumbnail(small))
                times.append(frame.time)
                shapes.add(small.shape)
        else:
            for index in track_progress(range(len(source.files)), _STAGE, progress):
                image = self._decode_file(index)
                thumbnails.append(create_thumbnail(image))
                shapes.add(image.shape)
                if len(source.files) <= MAX_VIEWS:
                    self._images[index] = image
        if not 0 < len(thumbnails) <= MAX_FRAMES:
            raise ActrError(f"{source.files[0].label} must have from 1 to {MAX_FRAMES} frames.")
        self.thumbnails: Pixels = np.stack(thumbnails)
        """(frame_count, THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3)."""
        self.has_uniform_size = len(shapes) == 1
        timestamps = np.array(times, float)
        has_timestamps = len(timestamps) > 1 and (np.diff(timestamps) > 0).all()
        self.times: Floats = timestamps if has_timestamps else np.arange(len(thumbnails), dtype=float)
        """(frame_count,) seconds, or frame indices where there are no timestamps."""

    def __len__(self) -> int:
        return len(self.thumbnails)

    def _decode_file(self, index: int) -> Pixels:
        file = self.source.files[index]
        return limit_size(decode_image(file.data, file.label), MAX_IMAGE_SIZE)

    def get_name(self, index: int) -> str:
        return f"{self.source.files[0].label}#{index}" if self.is_video else self.source.files[index].label

    def read_images(self, indices: Sequence[int], max_size: int = MAX_IMAGE_SIZE) -> list[Pixels]:
        """Return the RGBA frames at `indices`, with no side longer than `max_size`."""
        if not self.is_video:
            return [
                limit_size(self._images[index] if index in self._images else self._decode_file(index), max_size)
                for index in track_progress(indices, _STAGE, self._progress)
            ]
        images, selected, stop = {}, set(indices), max(indices, default=-1) + 1
        for index, frame in enumerate(islice(decode_video(self.source.files[0]), stop)):
            self._progress(_STAGE, index / stop)
            if index in selected:
                images[index] = frame.to_pixels(max_size)
        return [images[index] for index in indices]

    def select_sharp_frames(self) -> list[int]:
        """Return up to MAX_VIEWS evenly spread indices. Of a video, each is the sharpest of several nearby frames."""
        if not self.is_video or len(self) < 2 * MAX_VIEWS:
            return subsample_views(range(len(self)))
        groups = [
            subsample_views(group[: len(group) // 2 + 1].tolist(), SHARPNESS_CANDIDATE_COUNT)
            for group in np.array_split(np.arange(len(self)), MAX_VIEWS)
        ]
        candidates = [index for group in groups for index in group]
        sharpness = {
            index: ndimage.laplace(image[..., 1].astype(np.float32)).var()
            for index, image in zip(candidates, self.read_images(candidates, SHARPNESS_IMAGE_SIZE), strict=True)
        }
        return [max(group, key=sharpness.__getitem__) for group in groups]
