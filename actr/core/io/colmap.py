"""The cameras of a COLMAP sparse model, binary or text. It needs only numpy, so that Blender can read one."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from actr.core.arrays import Floats, normalize_vectors
from actr.core.errors import ActrError
from actr.core.io.transforms import MAX_FRAMES, Frame

MODEL_SUBDIRECTORIES = (".", "0", "sparse/0", "sparse", "colmap/sparse/0")
_CAMERA_MODELS = {
    "SIMPLE_PINHOLE": (0, "fl_x cx cy"),
    "PINHOLE": (1, "fl_x fl_y cx cy"),
    "SIMPLE_RADIAL": (2, "fl_x cx cy k1"),
    "RADIAL": (3, "fl_x cx cy k1 k2"),
    "OPENCV": (4, "fl_x fl_y cx cy k1 k2 p1 p2"),
}
"""The id of each supported model, and its parameters by their keys in `transforms.json`."""

_CameraRecord = tuple[int, dict[str, float]]
"""Camera id and intrinsics."""
_ImageRecord = tuple[Sequence[float], int, str]
"""(qw, qx, qy, qz, tx, ty, tz) from world to camera, camera id and file name."""


def find_model(directory: Path) -> Path | None:
    """Return the `cameras.bin` or `cameras.txt` of the model in the model or project `directory`, if there is one."""
    for subdirectory in MODEL_SUBDIRECTORIES:
        for suffix in (".bin", ".txt"):
            cameras_path = directory / subdirectory / f"cameras{suffix}"
            if cameras_path.is_file() and cameras_path.with_stem("images").is_file():
                return cameras_path
    return None


def _get_parameter_keys(model: str | int) -> list[str]:
    for name, (model_id, keys) in _CAMERA_MODELS.items():
        if model in (name, model_id):
            return keys.split()
    raise ValueError(
        f"camera model {model} is none of {', '.join(_CAMERA_MODELS)}; run `colmap image_undistorter` first"
    )


def _unpack_values(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _read_binary_cameras(path: Path) -> Iterator[_CameraRecord]:
    with path.open("rb") as file:
        for _ in range(_unpack_values(file, "Q")[0]):
            camera_id, model_id, width, height = _unpack_values(file, "IiQQ")
            keys = _get_parameter_keys(model_id)
            parameters = dict(zip(keys, _unpack_values(file, f"{len(keys)}d"), strict=True))
            yield camera_id, {"w": width, "h": height, **parameters}


def _read_binary_images(path: Path) -> Iterator[_ImageRecord]:
    with path.open("rb") as file:
        for _ in range(_unpack_values(file, "Q")[0]):
            _, *transform, camera_id = _unpack_values(file, "I7dI")
            name = b"".join(iter(lambda: _unpack_values(file, "c")[0], b"\0")).decode()
            # Each keypoint is two doubles and a 64-bit point id.
            file.seek(24 * _unpack_values(file, "Q")[0], os.SEEK_CUR)
            yield transform, camera_id, name


def _read_text_cameras(path: Path) -> Iterator[_CameraRecord]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.strip() and not line.startswith("#"):
            camera_id, model, *values = line.split()
            yield int(camera_id), dict(zip(["w", "h", *_get_parameter_keys(model)], map(float, values), strict=True))


def _read_text_images(path: Path) -> Iterator[_ImageRecord]:
    with path.open(encoding="utf-8") as file:
        for line in file:
            if line.strip() and not line.startswith("#"):
                _, *transform, camera_id, name = line.strip().split(maxsplit=9)
                next(file, None)  # The keypoints, on a line that may be empty.
                yield list(map(float, transform)), int(camera_id), name


def _convert_pose(transform: Sequence[float]) -> Floats:
    """Return the (4, 4) camera-to-world pose for COLMAP's `transform`, whose camera looks down +Z with +Y down."""
    w, x, y, z = normalize_vectors(np.array(transform[:4]))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T * [1, -1, -1], -rotation.T @ np.array(transform[4:])
    return pose


def read_frames(cameras_path: Path) -> list[Frame]:
    """Return the registered images of the model that has `cameras_path`, sorted by name, in the model's world frame."""
    is_binary, images_path = cameras_path.suffix == ".bin", cameras_path.with_stem("images")
    try:
        intrinsics = dict((_read_binary_cameras if is_binary else _read_text_cameras)(cameras_path))
        images = sorted((_read_binary_images if is_binary else _read_text_images)(images_path), key=lambda row: row[2])
        frames = [Frame(_convert_pose(transform), intrinsics[camera_id], name) for transform, camera_id, name in images]
    except (ValueError, KeyError, OverflowError, struct.error) as error:
        raise ActrError(f"The COLMAP model in {cameras_path.parent} cannot be read: {error}.") from error
    if not 0 < len(frames) <= MAX_FRAMES:
        raise ActrError(f"{images_path} lists {len(frames)} images; expected from 1 to {MAX_FRAMES}.")
    return frames


def find_image_directory(cameras_path: Path, frames: Sequence[Frame]) -> Path:
    """Return the directory, in or up to three levels above the model's, that holds an image of `frames`."""
    for parent in cameras_path.resolve().parents[:4]:
        for directory in (parent / "images", parent):
            if any((directory / str(frame.file_path)).is_file() for frame in frames):
                return directory
    raise ActrError(
        f"The images of the COLMAP model in {cameras_path.parent}, such as {frames[0].file_path}, were not found. "
        "Put them in `images`, beside `sparse`."
    )
