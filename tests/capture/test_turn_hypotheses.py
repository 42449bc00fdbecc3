import numpy as np
import pytest

from actr.capture.frames import FrameSequence
from actr.capture.turn_hypotheses import propose_turns
from actr.core.io.sources import read_source
from actr.core.progress import discard_progress
from support.captures import render_turn, write_frames, write_video


def propose_first_ring(path, front=0):
    sequence = FrameSequence(read_source(path)[0], discard_progress)
    return propose_turns(sequence.thumbnails, sequence.times, front)[0].rings[0]


def write_turn_video(path, azimuths, ticks=None):
    return write_video(path, [view.image for view in render_turn(azimuths, size=48)], ticks=ticks)


def test_propose_turns_cuts_long_video_to_one_turn_from_front(tmp_path):
    ring = propose_first_ring(write_turn_video(tmp_path / "long.mov", np.arange(0, 450, 4)), front=10)
    assert (len(ring.angles), ring.frame_indices[0]) == (36, 10)
    assert ring.angles == pytest.approx((ring.frame_indices - 10) % 90 * 4)


def test_propose_turns_cuts_repeated_turns_to_first(tmp_path):
    ring = propose_first_ring(write_turn_video(tmp_path / "thrice.mp4", np.arange(0, 1080, 30)))
    assert ring.frame_indices.tolist() == list(range(12))


def test_propose_turns_keeps_angles_of_subsampled_frames(tmp_path):
    ring = propose_first_ring(write_frames(tmp_path, render_turn(np.arange(0, 360, 9), size=48)))
    assert len(ring.angles) == 36
    assert ring.angles == pytest.approx(9 * ring.frame_indices)


def test_propose_turns_follows_timestamps_of_variable_frame_rate(tmp_path):
    ticks = np.concatenate([np.arange(0, 20), np.arange(20, 60, 2)])
    ring = propose_first_ring(write_turn_video(tmp_path / "variable.mkv", 6 * ticks, ticks))
    assert ring.angles == pytest.approx(6 * ticks[ring.frame_indices])


def test_propose_turns_drops_repeat_of_first_frame(tmp_path):
    ring = propose_first_ring(write_frames(tmp_path, render_turn(np.arange(0, 361, 30), size=48)))
    assert ring.angles == pytest.approx(np.arange(0, 360, 30))
