"""Posing a frame sequence as a turntable capture, by the hypothesis that fits it best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from actr.capture.frames import FrameSequence
from actr.capture.masking import MAX_EMPTY_FRACTION, has_object, mask_images
from actr.capture.turn_hypotheses import MIN_RING_FRAMES, TurnHypothesis, propose_turns
from actr.capture.turntable import RingFrames, RingPose, align_rings, fit_ring
from actr.capture.validation import measure_robust_fit, validate_views
from actr.core.arrays import Pixels
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.io.sources import format_names
from actr.core.jobs import Settings
from actr.core.progress import Progress, track_progress
from actr.imaging.masks import get_border_pixels
from actr.models.builtin.model import BuiltinModel
from actr.reconstruct.fit import Fit

SV3D_FRAME_COUNT = 21
MIN_SV3D_BACKDROP_LEVEL = 245
LIKELY_CAUSE = (
    "The frames are probably not an even turn of one rigid object in front of a fixed camera. "
    "Check their order and their masks, or give cameras."
)


@dataclass(frozen=True, eq=False)
class _Solution:
    hypothesis: TurnHypothesis
    poses: Sequence[RingPose]
    views: Sequence[View]
    fit: Fit
    residual: float


def _fit_hypothesis(
    hypothesis: TurnHypothesis, rings: Sequence[RingFrames], names: Sequence[str], elevation: float | None
) -> _Solution:
    pose, fit = fit_ring(rings[0], elevation)
    poses = [pose]
    if len(rings) > 1:
        poses = align_rings(rings, [pose, *(fit_ring(ring)[0] for ring in rings[1:])], elevation is not None)
    views = [view for ring, pose in zip(rings, poses, strict=True) for view in ring.build_views(pose)]
    views = [replace(view, source_file=name) for view, name in zip(views, names, strict=True)]
    fit = measure_robust_fit(views) if len(rings) > 1 else fit
    return _Solution(hypothesis, poses, views, fit, max(ring.min_residual for ring in rings))


def _is_sv3d_video(sequence: FrameSequence, solution: _Solution) -> bool:
    """SV3D writes one counterclockwise turn in 21 square, opaque frames on white, and ends on the input view."""
    frame_counts = len(sequence), len(solution.views)
    if not sequence.is_video or frame_counts != (SV3D_FRAME_COUNT,) * 2 or solution.hypothesis.turn_count > 1:
        return False
    (image,) = sequence.read_images([0])
    is_on_white = np.median(get_border_pixels(image), axis=0).min() >= MIN_SV3D_BACKDROP_LEVEL
    return bool(is_on_white) and image.shape[0] == image.shape[1] and solution.poses[0].direction > 0


def _describe_solution(solution: _Solution) -> str:
    turn_count = max(solution.hypothesis.turn_count, len(solution.poses))
    direction = "counterclockwise" if solution.poses[0].direction > 0 else "clockwise"
    turns = f"one {direction} turn" if turn_count == 1 else f"{turn_count} {direction} turns"
    elevations = " and ".join(f"{pose.elevation:.1f}°" for pose in solution.poses)
    return (
        f"Took {len(solution.views)} frames as {turns} at an elevation of {elevations} "
        f"and a field of view of {solution.poses[0].fov:.1f}°."
    )


def rotate_views(views: Sequence[View], degrees: float) -> tuple[View, ...]:
    """Add `degrees` to the azimuth of each of `views`."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    return tuple(replace(view, camera=replace(view.camera, pose=matrix @ view.camera.pose)) for view in views)


def pose_turntable_frames(
    sequence: FrameSequence, settings: Settings, model: BuiltinModel, progress: Progress
) -> Views:
    """Return masked, posed views of `sequence`, with the front at azimuth 0. Raises `FitError` if no turn fits."""
    if len(sequence) < MIN_RING_FRAMES:
        raise ActrError(
            f"A turn without cameras needs from {MIN_RING_FRAMES} frames, and there are {len(sequence)}. "
            "Add frames, or name 2 to 6 images front, right, back, left, top and bottom."
        )
    if not sequence.has_uniform_size:
        raise ActrError("The frames differ in size. Those of a turn without cameras must all have one size.")
    hypotheses = propose_turns(sequence.thumbnails, sequence.times, settings.front or 0)
    if not hypotheses:
        raise ActrError(
            "This is not one full turn: the last frame does not lead back to the first. Trim it, or give cameras."
        )

    masked: dict[int, Pixels] = {}
    warnings: list[str] = []
    best: _Solution | None = None
    for hypothesis in track_progress(hypotheses, "Finding the cameras", progress):
        new_indices = sorted({int(index) for ring in hypothesis.rings for index in ring.frame_indices} - masked.keys())
        images, mask_warnings = mask_images(sequence.read_images(new_indices), model, progress)
        masked |= dict(zip(new_indices, images, strict=True))
        warnings += mask_warnings
        rings, names = [], []
        for ring in hypothesis.rings:
            is_usable = np.array([has_object(masked[index]) for index in ring.frame_indices])
            if 1 - is_usable.mean() > MAX_EMPTY_FRACTION:
                empty_names = format_names([sequence.get_name(index) for index in ring.frame_indices[~is_usable]])
                raise ActrError(f"No object was found in {empty_names}. Give the frames an alpha channel.")
            rings.append(RingFrames([masked[index] for index in ring.frame_indices[is_usable]], ring.angles[is_usable]))
            names += [sequence.get_name(index) for index in ring.frame_indices[is_usable]]
        residual = max(ring.min_residual for ring in rings)
        if best and residual > best.residual * (1.1 if best.fit.is_acceptable else 2):
            continue
        solution = _fit_hypothesis(hypothesis, rings, names, settings.elevation)
        best = solution if best is None or solution.fit.cost < best.fit.cost else best
        if best.fit.is_conclusive:
            break

    assert best is not None
    if empty_names := format_names([sequence.get_name(index) for index in masked if not has_object(masked[index])]):
        warnings.append(f"Left out {empty_names}, in which no object was found.")
    warnings.append(_describe_solution(best))
    items = best.views
    if settings.front is None and _is_sv3d_video(sequence, best):
        items = rotate_views([items[-1], *items[:-1]], -items[-1].camera.azimuth)
        warnings.append("The video has SV3D's format, so its last frame is the front. `--front 0` selects the first.")
    views = validate_views(items, LIKELY_CAUSE, progress)
    # Refinement moves the front a little, unless it was left out.
    is_front_kept = views.items[0].source_file == items[0].source_file
    items = rotate_views(views.items, -views.items[0].camera.azimuth if is_front_kept else 0)
    return Views(items, (*dict.fromkeys(warnings), *views.warnings))
