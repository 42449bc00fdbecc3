from dataclasses import replace

import numpy as np
import pytest

from actr.capture.frames import FrameSequence
from actr.capture.turn_search import pose_turntable_frames
from actr.core.errors import ActrError, FitError
from actr.core.io.sources import read_source
from actr.core.jobs import Settings
from actr.core.progress import discard_progress
from actr.segment import matting
from support.captures import compute_angle_errors, load_views, render_turn, write_frames, write_video


def pose_frames(directory):
    sequence = FrameSequence(read_source(directory)[0], discard_progress)
    return pose_turntable_frames(sequence, Settings(), None, discard_progress)


@pytest.mark.parametrize(("direction", "elevation", "fov", "step"), [(1, 28, 40, 20), (-1, -12, 33.6, 36)])
def test_read_views_estimates_direction_elevation_and_fov(tmp_path, direction, elevation, fov, step):
    expected = render_turn(direction * np.arange(0, 360, step), elevation, 192, fov)
    views = load_views(write_frames(tmp_path, expected))
    assert compute_angle_errors(views.items, expected).max() < 1.5
    assert views.items[0].camera.fov == pytest.approx(fov, abs=3)
    assert ("counterclockwise" in views.warnings[0]) == (direction > 0)


def test_read_views_aligns_two_rings(tmp_path):
    expected = render_turn(np.arange(0, 360, 36), 5) + render_turn(np.arange(50, 410, 36), 40)
    assert compute_angle_errors(load_views(write_frames(tmp_path, expected)).items, expected).max() < 2.5


def test_read_views_finds_two_turns_without_repeated_frame(tmp_path):
    expected = render_turn(np.arange(19) * 720 / 19)
    assert compute_angle_errors(load_views(write_frames(tmp_path, expected)).items, expected).max() < 2.5


@pytest.mark.parametrize(("direction", "backdrop", "front"), [(1, 252, 20), (-1, 252, 0), (1, 0, 0)])
def test_read_views_starts_at_last_frame_only_in_sv3d_format(tmp_path, monkeypatch, model, direction, backdrop, front):
    def key_backdrop(image, model, quick):
        return np.uint8(255) * (np.abs(image.astype(int) - backdrop).max(axis=-1) > 50)

    monkeypatch.setattr(matting, "predict_alpha", key_backdrop)
    images = [view.image for view in render_turn(direction * 360 * np.arange(1, 22) / 21, size=96)]
    first = load_views(write_video(tmp_path / "orbit.mp4", images, backdrop=backdrop), model).items[0]
    assert first.source_file == f"orbit.mp4#{front}"
    assert (first.camera.azimuth + 180) % 360 == pytest.approx(180)


def test_pose_turntable_frames_leaves_out_empty_frame(tmp_path):
    expected = render_turn(np.arange(0, 360, 30))
    blank = replace(expected[4], image=expected[4].image * np.uint8(0))
    views = pose_frames(write_frames(tmp_path, [*expected[:4], blank, *expected[5:]]))
    assert compute_angle_errors(views.items, expected[:4] + expected[5:]).max() < 2
    assert "Left out 4.png" in views.warnings[0]


def test_pose_turntable_frames_rejects_shuffled_frames(tmp_path):
    with pytest.raises(FitError, match="not an even turn"):
        pose_frames(write_frames(tmp_path, render_turn(36 * np.array([0, 5, 2, 8, 3, 7, 4, 9, 6, 1]), size=96)))


@pytest.mark.parametrize(
    ("azimuths", "cause"),
    [(np.arange(0, 150, 10), "not one full turn"), (np.zeros(12), "does not turn"), (np.arange(0, 360, 90), "from 8")],
)
def test_pose_turntable_frames_rejects_incomplete_turn(tmp_path, azimuths, cause):
    with pytest.raises(ActrError, match=cause):
        pose_frames(write_frames(tmp_path, render_turn(azimuths, size=64)))
