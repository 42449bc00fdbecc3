"""Cameras for masked frames of a turntable: its direction, and each ring's elevation and field of view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares, minimize

from actr.capture.residuals import CameraRig, ConvexSilhouettes, compute_abs_percentile, compute_residuals
from actr.capture.tracking import Tracks, track_features
from actr.capture.validation import measure_robust_fit
from actr.core.arrays import Floats, Pixels
from actr.core.cameras import FIELD_OF_VIEW, Camera, look_at
from actr.core.geometry.views import View
from actr.reconstruct.fit import Fit

CAMERA_DISTANCE = 2.0
"""Of the first ring. A turn has no scale of its own."""
MIN_FOV, MAX_FOV = 5.0, 90.0
REVERSAL_COST_RATIO = 0.9
"""The direction opposite to that of the tracks is taken if its fit costs under this fraction of theirs."""
_ORIGIN = np.zeros(3)


@dataclass(frozen=True)
class RingPose:
    """The camera of one ring. Angles are in degrees."""

    direction: int
    """1 if the camera moves counterclockwise seen from above, else -1."""
    elevation: float
    fov: float = FIELD_OF_VIEW
    """Across the longer side of the image."""
    axis_offset: float = 0.0
    """Of the turntable's axis from the image center, in percent of the width."""
    start_azimuth: float = 0.0
    distance: float = CAMERA_DISTANCE
    target_height: float = 0.0


class RingFrames:
    """Masked RGBA `images` of one size, at (n,) `angles` in degrees from the first."""

    def __init__(self, images: Sequence[Pixels], angles: Floats) -> None:
        self.images, self.angles = images, angles
        self.silhouettes = ConvexSilhouettes.from_views(self.build_views(RingPose(1, 0)))

    def build_cameras(self, pose: RingPose) -> list[Camera]:
        height, width = self.images[0].shape[:2]
        focal = max(width, height) / 2 / float(np.tan(np.radians(pose.fov / 2)))
        principal, target = (width * (0.5 + pose.axis_offset / 100), height / 2), np.array([0, 0, pose.target_height])
        return [
            Camera(look_at(target, pose.distance, pose.elevation, azimuth), width, height, (focal, focal), principal)
            for azimuth in pose.start_azimuth + pose.direction * self.angles
        ]

    def build_views(self, pose: RingPose) -> list[View]:
        return list(map(View, self.build_cameras(pose), self.images))

    @property
    def mean_box(self) -> Floats:
        """(2, 2): the mean of the silhouettes' top left corners, and of their bottom right corners."""
        corners = self.silhouettes.corners
        return np.array([corners.min(axis=1).mean(axis=0), corners.max(axis=1).mean(axis=0)])

    @cached_property
    def min_residual(self) -> float:
        """The median tangency residual in pixels at the best elevation: a quick test of `angles`."""
        axis_offset = 100 * (float(self.mean_box[:, 0].mean()) / self.images[0].shape[1] - 0.5)
        # Reversing the direction is nearly the same as negating the elevation.
        poses = (RingPose(1, elevation, axis_offset=axis_offset) for elevation in range(-70, 71, 7))
        rigs = (CameraRig.from_cameras(self.build_cameras(pose)) for pose in poses)
        return min(
            compute_abs_percentile(compute_residuals(rig, self.silhouettes.find_tangencies(rig, _ORIGIN)))
            for rig in rigs
        )


def _search_pose(ring: RingFrames, tracks: Tracks, direction: int, fixed_elevation: float | None) -> RingPose:
    def to_pose(values: Floats) -> RingPose:
        elevation = float(values[0]) if fixed_elevation is None else fixed_elevation
        return RingPose(direction, elevation, float(np.clip(values[1], MIN_FOV, MAX_FOV)), float(values[2]))

    def compute_cost(values: Floats) -> float:
        rig = CameraRig.from_cameras(ring.build_cameras(to_pose(values)))
        log_errors = [
            np.log(np.abs(compute_residuals(rig, observations)) + 0.002 * ring.silhouettes.object_size)
            for observations in (ring.silhouettes.find_tangencies(rig, _ORIGIN), tracks)
        ]
        # The priors decide only where the views say nothing about the field of view or the elevation.
        prior = 0.05 * ((values[1] - FIELD_OF_VIEW) / 15) ** 2 + 1e-6 * (values[0] - 15) ** 2
        return sum(float(errors.mean()) for errors in log_errors if errors.size > 40) + float(prior)

    start = min((np.array([elevation, FIELD_OF_VIEW, 0.0]) for elevation in range(-30, 71, 5)), key=compute_cost)
    options = {"initial_simplex": start + np.vstack([np.zeros(3), np.diag([3, 6, 1])]), "xatol": 0.05, "maxfev": 120}
    return to_pose(minimize(compute_cost, start, method="Nelder-Mead", options=options).x)


def fit_ring(ring: RingFrames, elevation: float | None = None) -> tuple[RingPose, Fit]:
    """Estimate the camera of `ring`, at `elevation` degrees if that is given, and measure its fit."""
    frame_count = len(ring.images)
    triples = (np.arange(frame_count)[:, None] + [0, -1, 1]) % frame_count
    tracks = track_features(ring.build_views(RingPose(1, 0)), triples, ring.silhouettes.object_size, None)
    # The near side moves left in the image as the camera moves to its right.
    flow = tracks.pixels[:, 2, 0] - tracks.pixels[:, 1, 0]
    direction = -1 if len(flow) and np.median(flow) > 0 else 1
    pose = _search_pose(ring, tracks, direction, elevation)
    fit = measure_robust_fit(ring.build_views(pose))
    if fit.is_conclusive:
        return pose, fit
    # Tracks across large steps may be false, and they then spoil the pose as well as the direction.
    no_tracks = Tracks(tracks.view_indices[:0], tracks.pixels[:0])
    for other_direction in (direction, -direction):
        other_pose = _search_pose(ring, no_tracks, other_direction, elevation)
        other_fit = measure_robust_fit(ring.build_views(other_pose))
        if other_fit.cost < REVERSAL_COST_RATIO * fit.cost:
            pose, fit = other_pose, other_fit
    return pose, fit


def _initialize_ring(ring: RingFrames, pose: RingPose, first_ring: RingFrames, first_pose: RingPose) -> RingPose:
    """Return `pose` at the distance and height at which the object has the size and height of the first ring's."""

    def compute_center_height(frames: RingFrames, frames_pose: RingPose) -> float:
        camera = frames.build_cameras(frames_pose)[0]
        ray = camera.compute_rays(frames.mean_box.mean(axis=0))
        return float(camera.position[2] + ray[2] * np.hypot(*camera.position[:2]) / np.hypot(*ray[:2]))

    width_ratio = float(np.ptp(first_ring.mean_box[:, 0]) / np.ptp(ring.mean_box[:, 0]))
    pose = replace(pose, fov=first_pose.fov, distance=first_pose.distance * width_ratio)
    height = compute_center_height(first_ring, first_pose) - compute_center_height(ring, pose)
    return replace(pose, target_height=height)


def align_rings(rings: Sequence[RingFrames], poses: Sequence[RingPose], is_elevation_fixed: bool) -> list[RingPose]:
    """Bring separately fitted `poses` of `rings` into the frame of the first, with one field of view.

    is_elevation_fixed: whether the first ring keeps its elevation.
    """
    aligned = [poses[0]]
    for ring, pose in zip(rings[1:], poses[1:], strict=True):
        aligned.append(_initialize_ring(ring, pose, rings[0], poses[0]))
        aligned = _optimize_rings(rings[: len(aligned)], aligned, is_elevation_fixed)
    return aligned


def _optimize_rings(rings: Sequence[RingFrames], poses: list[RingPose], is_elevation_fixed: bool) -> list[RingPose]:
    """Search the start azimuth of the last ring, then minimize the tangency residuals over all `poses`."""
    silhouettes = ConvexSilhouettes(
        np.concatenate([ring.silhouettes.corners for ring in rings]),
        np.concatenate([ring.silhouettes.image_sizes for ring in rings]),
    )

    def build_rig(candidates: Sequence[RingPose]) -> CameraRig:
        pairs = zip(rings, candidates, strict=True)
        return CameraRig.from_cameras([camera for ring, pose in pairs for camera in ring.build_cameras(pose)])

    def compute_mean_residual(candidates: Sequence[RingPose]) -> float:
        rig = build_rig(candidates)
        return float(np.abs(compute_residuals(rig, silhouettes.find_tangencies(rig, _ORIGIN))).mean())

    def apply_updates(updates: Floats) -> list[RingPose]:
        fov, rows = float(np.clip(poses[0].fov + updates[0], MIN_FOV, MAX_FOV)), updates[1:].reshape(-1, 5).copy()
        rows[0] *= [not is_elevation_fixed, 1, 0, 0, 0]
        return [
            RingPose(
                pose.direction,
                pose.elevation + elevation,
                fov,
                pose.axis_offset + axis_offset,
                pose.start_azimuth + azimuth,
                pose.distance * (1 + distance / 100),
                pose.target_height + height / 100,
            )
            for pose, (elevation, axis_offset, azimuth, distance, height) in zip(poses, rows.tolist(), strict=True)
        ]

    def compute_errors(updates: Floats) -> Floats:
        return np.append(compute_residuals(build_rig(apply_updates(updates)), tangencies), 0.01 * updates)

    starts = ([*poses[:-1], replace(poses[-1], start_azimuth=azimuth)] for azimuth in range(0, 360, 10))
    poses = min(starts, key=compute_mean_residual)
    for _ in range(3):
        tangencies = silhouettes.find_tangencies(build_rig(poses), _ORIGIN)
        poses = apply_updates(least_squares(compute_errors, np.zeros(1 + 5 * len(poses)), loss="soft_l1", max_nfev=8).x)
    return poses
