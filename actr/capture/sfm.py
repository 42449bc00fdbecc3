"""Cameras and sparse points for unordered photos, by structure from motion."""

from __future__ import annotations

import io
import json
import math
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from actr.core.arrays import Floats, Pixels
from actr.core.cameras import Camera
from actr.core.io import colmap
from actr.core.progress import Progress
from actr.core.runtime.processes import ChildProcess
from actr.core.runtime.threads import THREAD_COUNT
from actr.imaging.codecs import FORMATS
from actr.imaging.resampling import composite_over, limit_size

MAX_FEATURE_IMAGE_SIZE = 1024
FULL_FRAME_DIAGONAL = math.hypot(36, 24)
"""In millimeters."""
POLL_INTERVAL = 0.1


@dataclass(frozen=True, eq=False)
class SparseModel:
    """In an arbitrary frame and scale."""

    cameras: dict[int, Camera]
    """By the index of each registered image, with its size and lens distortion."""
    points: Floats
    """(n, 3)."""


def read_focal_length(data: bytes) -> float | None:
    """Return the 35 mm equivalent focal length in the EXIF of the valid image file `data`, if it has one."""
    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        value = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    return float(value) if isinstance(value, int) and 8 <= value <= 800 else None


def _write_inputs(directory: Path, images: Sequence[Pixels], focal_lengths: Sequence[float | None]) -> None:
    (directory / "images").mkdir()
    names_by_intrinsics = defaultdict(list)
    for index, (image, focal_length) in enumerate(zip(images, focal_lengths, strict=True)):
        gray = Image.fromarray(composite_over(limit_size(image, MAX_FEATURE_IMAGE_SIZE), 0)).convert("L")
        gray.save(directory / "images" / f"{index:04d}.png", compress_level=1)
        names_by_intrinsics[gray.size, focal_length].append(f"{index:04d}.png")
    groups = []
    for ((width, height), focal_length), names in names_by_intrinsics.items():
        focal = focal_length and focal_length * math.hypot(width, height) / FULL_FRAME_DIAGONAL
        groups.append({"names": names, "parameters": f"{focal},{width / 2},{height / 2},0" if focal else ""})
    (directory / "groups.json").write_text(json.dumps(groups))


def estimate_sparse_model(
    images: Sequence[Pixels], focal_lengths: Sequence[float | None], progress: Progress
) -> SparseModel:
    """Register as many of the RGBA `images` as possible. `focal_lengths` are as from `read_focal_length`."""
    with tempfile.TemporaryDirectory(prefix="actr-", ignore_cleanup_errors=True) as directory_name:
        directory = Path(directory_name)
        _write_inputs(directory, images, focal_lengths)
        command = [sys.executable, "-P", "-m", "actr.capture.sfm_process", directory_name, str(THREAD_COUNT)]
        with ChildProcess(command) as process:
            for _ in process.wait_for_exit("Structure from motion"):
                progress("Finding the cameras", 0)
                time.sleep(POLL_INTERVAL)
        if not (directory / "points.npy").exists():
            return SparseModel({}, np.zeros((0, 3)))
        frames = {
            int(Path(str(frame.file_path)).stem): frame for frame in colmap.read_frames(directory / "cameras.bin")
        }
        cameras = {
            index: frame.to_camera().with_size(images[index].shape[1], images[index].shape[0])
            for index, frame in frames.items()
        }
        return SparseModel(cameras, np.load(directory / "points.npy"))
