"""NeRF's `transforms.json`, as this project and other tools write it."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actr.core.arrays import Floats, compute_norm
from actr.core.cameras import Camera
from actr.core.defaults import VIEW_SIZE
from actr.core.errors import ActrError

FILE_NAME = "transforms.json"
TRAINING_FILE_NAME = "transforms_train.json"
"""As in NeRF's synthetic data sets, BlenderNeRF and 3D Gaussian Splatting."""
MAX_FRAMES = 2000
MAX_BYTES = 20_000_000
MAX_IMAGE_SIZE = 16384
DISTORTION_KEYS = ("k1", "k2", "k3", "p1", "p2")
_INTRINSICS_KEYS = ("camera_angle_x", "camera_angle_y", "fl_x", "fl_y", "cx", "cy", "w", "h", *DISTORTION_KEYS)
_PERSPECTIVE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "OPENCV", "SIMPLE_RADIAL", "RADIAL")


@dataclass(frozen=True, eq=False)
class Frame:
    pose: Floats
    """(4, 4) camera to world."""
    intrinsics: Mapping[str, float]
    """By the file's own keys. A frame's values override those at the top level."""
    file_path: str | None
    mask_path: str | None = None

    @property
    def distortion(self) -> tuple[float, ...] | None:
        """OpenCV's (k1, k2, k3, p1, p2), or None for a pinhole."""
        coefficients = tuple(self.intrinsics.get(key, 0.0) for key in DISTORTION_KEYS)
        return coefficients if any(coefficients) else None

    def to_camera(self, size: tuple[int, int] | None = None) -> Camera:
        """Return the camera at the (width, height) that the file states, else at `size`, else square."""
        intrinsics = self.intrinsics
        if size is None and intrinsics.get("cx") and intrinsics.get("cy"):
            size = round(2 * intrinsics["cx"]), round(2 * intrinsics["cy"])
        elif size is None:
            side = round(intrinsics.get("w", intrinsics.get("h", VIEW_SIZE)))
            size = side, side
        width, height = round(intrinsics.get("w", size[0])), round(intrinsics.get("h", size[1]))
        if not 1 <= min(width, height) <= max(width, height) <= MAX_IMAGE_SIZE:
            raise ActrError(f"A camera is {width}×{height} pixels; a side may have from 1 to {MAX_IMAGE_SIZE}")

        def get_focal(axis: str, pixel_count: int) -> float | None:
            angle = intrinsics.get(f"camera_angle_{axis}")
            return intrinsics.get(f"fl_{axis}") or (pixel_count / 2 / math.tan(angle / 2) if angle else None)

        # Blender exports the sensor's vertical angle, which is not the image's, so that angle comes last.
        focal_x = get_focal("x", width) or get_focal("y", height)
        assert focal_x is not None
        principal = intrinsics.get("cx", width / 2), intrinsics.get("cy", height / 2)
        return Camera(self.pose, width, height, (focal_x, intrinsics.get("fl_y", focal_x)), principal, self.distortion)


def _parse_pose(matrix: Any) -> Floats:
    values = np.array(matrix, dtype=np.float64)
    if values.shape not in ((4, 4), (3, 4)) or not (np.abs(values) < 1e12).all():
        raise ValueError("transform_matrix must be 4×4 finite numbers")
    # Cameras exported from a scaled parent carry that scale.
    axes = values[:3, :3] / np.maximum(compute_norm(values[:3, :3].T), 1e-30)
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01) or np.linalg.det(axes) < 0:
        raise ValueError("transform_matrix is singular, sheared or mirrored, so it is not a camera")
    pose = np.eye(4)
    pose[:3] = np.column_stack([axes, values[:3, 3]])
    return pose


def _parse_path(value: object) -> str | None:
    return None if value is None else str(value).replace("\\", "/")


def _parse_frame(entry: dict[str, Any]) -> Frame:
    intrinsics = {key: float(entry[key]) for key in _INTRINSICS_KEYS if entry.get(key) is not None}
    for key, value in intrinsics.items():
        if key.startswith("camera_angle") and not 1e-6 < value < math.pi:
            raise ValueError(f"{key} is {value:g}, but it must be in radians, between 0 and π")
        if not abs(value) < 1e9 or (key.startswith("fl_") and value <= 0):
            raise ValueError(f"{key} cannot be {value:g}")
    if not intrinsics.keys() & {"camera_angle_x", "camera_angle_y", "fl_x", "fl_y"}:
        raise ValueError("there is neither camera_angle_x nor fl_x")
    if entry.get("camera_model", "PINHOLE") not in _PERSPECTIVE_MODELS or entry.get("is_fisheye"):
        raise ValueError("only pinhole cameras are supported")
    if "transform_matrix" not in entry:
        raise ValueError("there is no transform_matrix")
    mask_path = _parse_path(entry.get("mask_path") or entry.get("mask_file_path"))
    frame = Frame(_parse_pose(entry["transform_matrix"]), intrinsics, _parse_path(entry.get("file_path")), mask_path)
    frame.to_camera()  # Rejects an impossible size now, while the frame can be named.
    return frame


def parse_frames(data: bytes, name: str = FILE_NAME) -> list[Frame]:
    """Parse the content `data` of a camera file. `name` is for messages."""
    if len(data) > MAX_BYTES:
        raise ActrError(f"{name} is larger than {MAX_BYTES // 10**6} MB.")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ActrError(f"{name} is not valid JSON: {error}") from error
    entries = document.get("frames") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_FRAMES:
        raise ActrError(f'{name} must list from 1 to {MAX_FRAMES} cameras under "frames".')
    frames = []
    for index, entry in enumerate(entries):
        try:
            frames.append(_parse_frame(document | entry))
        except (ActrError, ValueError, TypeError, OverflowError) as error:
            raise ActrError(f"{name}, frame {index}: {error}.") from error
    return frames


def encode_frames(frames: Sequence[Frame]) -> bytes:
    """Return a camera file that `parse_frames` reads as `frames`."""
    entries = [
        {
            **frame.intrinsics,
            "file_path": frame.file_path,
            "mask_path": frame.mask_path,
            "transform_matrix": frame.pose.tolist(),
        }
        for frame in frames
    ]
    return json.dumps({"frames": entries}).encode()


def locate_file(path: Path) -> Path:
    """Return the camera file, given its own `path` or that of its directory."""
    if not path.is_dir():
        return path
    has_only_training_file = (path / TRAINING_FILE_NAME).is_file() and not (path / FILE_NAME).is_file()
    return path / (TRAINING_FILE_NAME if has_only_training_file else FILE_NAME)


def read_bytes(path: Path) -> bytes:
    with locate_file(path).open("rb") as file:
        return file.read(MAX_BYTES + 1)


def read_cameras(path: Path) -> list[Camera]:
    return [frame.to_camera() for frame in parse_frames(read_bytes(path), str(locate_file(path)))]


def _encode_intrinsics(camera: Camera) -> dict[str, float]:
    (fl_x, fl_y), (cx, cy) = camera.focal, camera.principal
    return {
        "camera_angle_x": math.radians(camera.fov),
        "fl_x": fl_x,
        "fl_y": fl_y,
        "cx": cx,
        "cy": cy,
        "w": camera.width,
        "h": camera.height,
        **(dict(zip(DISTORTION_KEYS, camera.distortion, strict=True)) if camera.distortion else {}),
    }


def encode_cameras(cameras: Sequence[Camera], extras: Sequence[Mapping[str, str]] = ()) -> bytes:
    """Return a camera file. `extras` adds keys, such as `file_path`, to the first frames."""
    first_intrinsics = _encode_intrinsics(cameras[0])
    is_shared = all(_encode_intrinsics(camera) == first_intrinsics for camera in cameras)
    frames = [
        {
            **(extras[index] if index < len(extras) else {}),
            **({} if is_shared else _encode_intrinsics(camera)),
            "elevation": round(camera.elevation, 6),
            "azimuth": round(camera.azimuth, 6) % 360,
            "transform_matrix": camera.pose.tolist(),
        }
        for index, camera in enumerate(cameras)
    ]
    # In nerfstudio, intrinsics at the top level override those of the frames.
    top_level = first_intrinsics if is_shared else {"camera_angle_x": first_intrinsics["camera_angle_x"]}
    return json.dumps({**top_level, "frames": frames}, indent=1).encode()
