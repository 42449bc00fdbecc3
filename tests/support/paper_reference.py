"""A direct, unoptimized transcription of the paper's planner."""

import math

import numpy as np


def build_elevations(start, a, b):
    path = [start]
    for step in [a] * 5 + [b] * 5 + [-b] * 5 + [-a] * 5:
        path.append(path[-1] + step)
    return path


def compute_position(distance, elevation, azimuth):
    e, a = math.radians(elevation), math.radians(azimuth)
    return distance * np.array([math.cos(e) * math.sin(a), -math.cos(e) * math.cos(a), math.sin(e)])


def intersects_box(start, end, low, high):
    """Test the segment from `start` to `end` against the closed box from `low` to `high`."""
    enter, leave = 0.0, 1.0
    for axis in range(3):
        run = end[axis] - start[axis]
        if run == 0:
            if not low[axis] <= start[axis] <= high[axis]:
                return False
        else:
            near, far = sorted(((low[axis] - start[axis]) / run, (high[axis] - start[axis]) / run))
            enter, leave = max(enter, near), min(leave, far)
    return enter <= leave + 1e-12


def score_camera(maps, box, distance, start, elevation, azimuth):
    """Sum the visible weights, in the reference camera's frame: x right, y down, z away, from the box center."""
    tilt = math.radians(start)
    frame = np.array([[1, 0, 0], [0, -math.sin(tilt), -math.cos(tilt)], [0, math.cos(tilt), -math.sin(tilt)]])
    eye = frame @ compute_position(distance, elevation, azimuth)
    cell = box / maps.shape[::-1]
    blocks = [
        (np.array([column, row, slab]) * cell - box / 2, maps[slab, row, column])
        for slab, row, column in np.argwhere(maps > 0)
    ]
    boxes = [(low.tolist(), (low + cell).tolist()) for low, _ in blocks]
    score = 0.0
    for index, (low, weight) in enumerate(blocks):
        center = low + cell / 2
        cosine = (center - eye) @ -eye / np.linalg.norm(center - eye) / distance
        segment = eye.tolist(), center.tolist()
        hidden = any(
            intersects_box(*segment, *other) for other_index, other in enumerate(boxes) if other_index != index
        )
        if math.degrees(math.acos(min(cosine, 1))) <= 16.8 and not hidden:
            score += weight
    return score


def score_orbit(maps, box, distance, start, a, b):
    return sum(score_camera(maps, box, distance, start, e, 18 * k) for k, e in enumerate(build_elevations(start, a, b)))
