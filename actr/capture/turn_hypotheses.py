"""The ways in which a sequence of frames may be turns of a turntable, proposed from thumbnails."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from actr.core.arrays import Floats, Ints, Pixels
from actr.core.errors import ActrError
from actr.core.io.sources import MAX_VIEWS

MIN_RING_FRAMES = 8
MAX_RING_COUNT = MAX_TURN_COUNT = 3
MAX_REPEAT_COUNT = 4
"""Of the returns to the first frame that are tried as the end of a turn."""
MAX_STILL_FRAMES = 3 * MAX_VIEWS
"""A longer sequence is a video, in which every further turn shows as a return to the first frame."""


@dataclass(frozen=True, eq=False)
class Ring:
    """Frames from one camera position."""

    frame_indices: Ints
    angles: Floats
    """In degrees from the first of `frame_indices`, in the direction of the turn."""


@dataclass(frozen=True, eq=False)
class TurnHypothesis:
    rings: tuple[Ring, ...]
    turn_count: int = 1
    """For a single ring."""


def _compute_distances(first: Floats, second: Floats) -> Floats:
    return np.sqrt(((first - second) ** 2).mean(axis=-1))


def _find_repeats(features: Floats) -> list[int]:
    """Return the indices of the frames that repeat the first, one for each return to it."""
    distances, steps = _compute_distances(features, features[0]), _compute_distances(features[1:], features[:-1])
    has_left = np.maximum.accumulate(distances) > distances.max() / 2
    threshold = np.median(steps) * (0.35 if len(features) < 50 else 0.8)
    indices = np.flatnonzero(has_left & (distances < threshold))
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1) if len(indices) else []
    return [index for run in runs if (index := int(run[distances[run].argmin()])) >= MIN_RING_FRAMES]


def _is_closed(features: Floats) -> bool:
    """Return whether the step from the last frame to the first is no larger than a usual step."""
    stride = max(len(features) // 18, 1)
    steps = _compute_distances(features[stride:], features[:-stride])
    return bool(_compute_distances(features[-1], features[0]) <= 1.25 * np.percentile(steps, 90))


def _sample_ring(times: Floats, start: int, stop: int, front: int, max_count: int, turn_count: int = 1) -> Ring:
    """Return up to `max_count` of the frames from `start` to `stop`, evenly spaced in time from the frame `front`.

    times: (frame_count + 1,), with the end of the last frame.
    """
    phases = (times[start:stop] - times[start]) / (times[stop] - times[start])
    phases = (phases - phases[(front - start) % len(phases)]) % 1
    indices = np.argsort(phases)
    if len(indices) > max_count:
        nearest = np.abs(phases[indices] - np.arange(max_count)[:, None] / max_count).argmin(axis=1)
        indices = indices[np.unique(nearest)]
    return Ring(start + indices, 360 * turn_count * phases[indices])


def _propose_rings(features: Floats, times: Floats, front: int) -> list[TurnHypothesis]:
    """Split the frames into equal parts, and at their two largest steps."""
    frame_count, steps = len(features), _compute_distances(features[1:], features[:-1])
    jumps = (np.argsort(-steps)[:2] + 1).tolist()
    equal_splits = [
        tuple(range(frame_count // ring_count, frame_count, frame_count // ring_count))
        for ring_count in range(2, MAX_RING_COUNT + 1)
        if frame_count % ring_count == 0
    ]
    hypotheses = []
    for splits in dict.fromkeys([*equal_splits, (jumps[0],), (jumps[1],), tuple(sorted(jumps))]):
        ranges = list(pairwise([0, *splits, frame_count]))
        if all(stop - start >= MIN_RING_FRAMES and _is_closed(features[start:stop]) for start, stop in ranges):
            # The ring of the front comes first.
            ranges.sort(key=lambda bounds: not bounds[0] <= front < bounds[1])
            rings = []
            for start, stop in ranges:
                length = stop - start - (stop - start - 1 in _find_repeats(features[start:stop]))
                rings.append(_sample_ring(times, start, start + length, front, MAX_VIEWS // len(ranges)))
            hypotheses.append(TurnHypothesis(tuple(rings)))
    return hypotheses


def propose_turns(thumbnails: Pixels, times: Floats, front: int) -> list[TurnHypothesis]:
    """Return hypotheses for (n, size, size, 3) `thumbnails` at (n,) `times`, likeliest first; none for a partial turn.

    Each starts at the frame `front`.
    """
    frame_count = len(thumbnails)
    features = thumbnails.reshape(frame_count, -1).astype(np.float32)
    if _compute_distances(features, features[0]).max() < 0.5:
        raise ActrError("The frames are all alike: the object does not turn.")
    intervals = np.diff(times)
    times, frame_numbers = np.append(times, times[-1] + np.median(intervals[-5:])), np.arange(frame_count + 1.0)
    # A return to the first frame ends the turn, unless the object only looks the same from behind.
    lengths = _find_repeats(features)[:MAX_REPEAT_COUNT]
    is_closed = _is_closed(features) and not any(length >= 0.9 * frame_count for length in lengths)
    if is_closed:
        lengths.append(frame_count)
    # With a variable frame rate the object turns with time, but in an animation with held frames it turns by frame.
    clocks = [times, frame_numbers] if np.ptp(intervals) > 0.3 * np.median(intervals) else [times]
    hypotheses = [
        TurnHypothesis((_sample_ring(clock, 0, length, front, MAX_VIEWS),)) for length in lengths for clock in clocks
    ]
    if frame_count <= MAX_STILL_FRAMES:
        hypotheses += _propose_rings(features, frame_numbers, front)
        hypotheses += [
            TurnHypothesis((_sample_ring(times, 0, frame_count, front, MAX_VIEWS, turn_count),), turn_count)
            for turn_count in range(2, MAX_TURN_COUNT + 1)
            if is_closed and min(frame_count, MAX_VIEWS) >= turn_count * MIN_RING_FRAMES
        ]
    return hypotheses
