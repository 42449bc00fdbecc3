import json

import numpy as np
import pytest

from actr.core.cameras import Camera, look_at
from actr.core.errors import ActrError
from actr.core.io import transforms
from support import shapes

POSE = look_at(np.zeros(3), 2, 10, 30).tolist()


def parse_frame(frame=(), **top):
    return transforms.parse_frames(json.dumps({**top, "frames": [{"transform_matrix": POSE, **dict(frame)}]}).encode())[
        0
    ]


def test_round_trip_keeps_per_frame_intrinsics():
    cameras = [Camera(np.array(POSE), 640, 480, (500.0, 510.0), (300.0, 250.0)), shapes.create_camera(20, 45)]
    for before, frame in zip(cameras, transforms.parse_frames(transforms.encode_cameras(cameras)), strict=True):
        after = frame.to_camera()
        assert after.pose == pytest.approx(before.pose)
        assert (after.width, after.height, after.focal, after.principal) == (
            before.width,
            before.height,
            before.focal,
            before.principal,
        )


@pytest.mark.parametrize(
    ("top", "frame"),
    [
        ({"camera_angle_x": 2 * np.arctan(0.4)}, {}),
        ({"fl_x": 1000}, {}),
        ({"fl_x": 7, "camera_angle_x": 1}, {"fl_x": "1000", "w": 800.0, "h": 600}),
        ({"camera_angle_y": 2 * np.arctan(0.3), "aabb_scale": 16}, {}),
        ({"camera_angle_x": 2 * np.arctan(0.4), "camera_angle_y": 0.4711}, {}),
    ],
)
def test_parse_frames_reads_intrinsics_of_other_tools(top, frame):
    camera = parse_frame(frame, **top).to_camera((800, 600))
    assert (*camera.focal, *camera.principal) == pytest.approx((1000, 1000, 400, 300))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_parse_frames_reads_windows_encodings(encoding):
    frame = {"transform_matrix": (np.array(POSE) * [3, 3, 3, 1])[:3].tolist(), "file_path": "views\\é"}
    text = json.dumps({"camera_angle_x": 1, "frames": [frame]}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (read,) = transforms.parse_frames(text.encode(encoding))
    assert read.file_path == "views/é"
    assert read.pose == pytest.approx(np.array(POSE))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({"camera_angle_x": 33.6}, "radians"),
        ({"camera_angle_x": None}, "neither"),
        ({"transform_matrix": np.zeros((4, 4)).tolist()}, "singular"),
        ({"transform_matrix": np.diag([-1, 1, 1, 1]).tolist()}, "mirrored"),
        ({"transform_matrix": np.full((4, 4), np.nan).tolist()}, "finite"),
        ({"w": 10**6}, "pixels"),
        ({"camera_model": "OPENCV_FISHEYE"}, "pinhole"),
    ],
)
def test_parse_frames_names_invalid_frame(frame, cause):
    with pytest.raises(ActrError, match=f"frame 0: .*{cause}"):
        parse_frame(frame, camera_angle_x=1)


def test_parse_frames_returns_camera_or_actr_error_for_any_value():
    bad_values = [None, True, -1, 0, 1e-320, 1e308, 10**400, float("nan"), "", "x", [], [[]], {}, {"a": 1}]
    error_count = 0
    for key in (
        "camera_angle_x",
        "fl_x",
        "fl_y",
        "w",
        "h",
        "cx",
        "k1",
        "transform_matrix",
        "file_path",
        "camera_model",
    ):
        for value in bad_values:
            try:
                assert np.isfinite(parse_frame({key: value}, camera_angle_x=1, cy=9).to_camera().focal).all()
            except ActrError:
                error_count += 1
    assert error_count > 60
    for value in bad_values:
        for document in (value, {"frames": value}, {"frames": [value]}):
            with pytest.raises(ActrError):
                transforms.parse_frames(json.dumps(document).encode())
