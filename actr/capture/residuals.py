"""Residuals of a set of cameras, in pixels.

Epipolar tangencies: a plane through two cameras that touches the object must touch its silhouette in both images.
Tracks: a point tracked through three views must have one position in space.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull
from skimage.measure import find_contours

from actr.capture.tracking import Tracks
from actr.core.arrays import Floats, Ints, compute_dot, compute_norm, normalize_vectors
from actr.core.cameras import Camera
from actr.core.geometry.views import View

CORNER_COUNT = 160


@dataclass(frozen=True, eq=False)
class CameraRig:
    """n pinhole cameras as arrays."""

    rotations: Floats
    """(n, 3, 3) camera to world."""
    positions: Floats
    """(n, 3)."""
    focals: Floats
    """(n, 2) in pixels."""
    principals: Floats
    """(n, 2) in pixels."""

    @classmethod
    def from_cameras(cls, cameras: Sequence[Camera]) -> CameraRig:
        poses = np.array([camera.pose for camera in cameras])
        focals = np.array([camera.focal for camera in cameras])
        return cls(poses[:, :3, :3], poses[:, :3, 3], focals, np.array([camera.principal for camera in cameras]))

    def select_cameras(self, indices: Ints) -> CameraRig:
        return CameraRig(
            self.rotations[indices], self.positions[indices], self.focals[indices], self.principals[indices]
        )

    def compute_rays(self, pixels: Floats) -> Floats:
        """Return (n, k, 3) world directions for (n, k, 2) `pixels`."""
        normalized = (pixels - self.principals[:, None]) / self.focals[:, None] * [1, -1]
        local = np.concatenate([normalized, -np.ones_like(normalized[..., :1])], axis=-1)
        return local @ self.rotations.swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class EpipolarTangencies:
    """Pairs of silhouette points that should be coplanar with their two cameras."""

    view_indices: Ints
    """(n, 2)."""
    pixels: Floats
    """(n, 2, 2)."""


def _compute_convex_silhouette(view: View) -> Floats:
    """Return (CORNER_COUNT, 2) pixel coordinates on the convex hull of the silhouette, some of them repeated."""
    points = np.concatenate(find_contours(np.pad(view.image[..., 3], 1), 127.5))[:, ::-1] - 0.5
    corners = points[ConvexHull(points).vertices]
    return corners[np.arange(CORNER_COUNT) * len(corners) // CORNER_COUNT]


def _compute_plane_angles(rays: Floats, first: CameraRig, second: CameraRig, center: Floats) -> Floats:
    """Return the angles of (n, k, 3) `rays` about the baseline of each camera pair, measured from `center`."""
    baseline = normalize_vectors(second.positions - first.positions)
    normal = normalize_vectors(np.cross(baseline, center - first.positions))
    return np.arctan2(compute_dot(rays, normal[:, None]), compute_dot(rays, np.cross(normal, baseline)[:, None]))


@dataclass(frozen=True, eq=False)
class ConvexSilhouettes:
    corners: Floats
    """(views, CORNER_COUNT, 2) pixel coordinates."""
    image_sizes: Floats
    """(views, 2) widths and heights."""

    @classmethod
    def from_views(cls, views: Sequence[View]) -> ConvexSilhouettes:
        corners = np.array([_compute_convex_silhouette(view) for view in views])
        return cls(corners, np.array([view.image.shape[1::-1] for view in views]))

    @property
    def object_size(self) -> float:
        """In pixels."""
        return float(np.ptp(self.corners, axis=1).max())

    def find_tangencies(self, rig: CameraRig, center: Floats) -> EpipolarTangencies:
        """Return the two outer tangencies of each camera pair of `rig`, for an object at the world point `center`."""
        pairs = np.argwhere(np.triu(np.ones((len(self.corners),) * 2, bool), 1))
        directions = normalize_vectors(rig.positions - center)
        # Coincident cameras have no baseline, and the baseline of opposite ones passes through the object.
        cosines = compute_dot(directions[pairs[:, 0]], directions[pairs[:, 1]])
        pairs = pairs[(cosines < 0.995) & (cosines > -0.6)]
        pair_rigs = rig.select_cameras(pairs[:, 0]), rig.select_cameras(pairs[:, 1])
        extremes = []
        for pair_rig, indices in zip(pair_rigs, pairs.T, strict=True):
            angles = _compute_plane_angles(pair_rig.compute_rays(self.corners[indices]), *pair_rigs, center)
            lowest, highest = self.corners[indices, angles.argmin(axis=1)], self.corners[indices, angles.argmax(axis=1)]
            extremes.append(np.concatenate([lowest, highest]))
        pixels, pairs = np.stack(extremes, axis=1), np.tile(pairs, (2, 1))
        # Where the image crops the object, the silhouette's contour is not the object's.
        is_interior = ((pixels > 1) & (pixels < self.image_sizes[pairs] - 1)).all(axis=(1, 2))
        return EpipolarTangencies(pairs[is_interior], pixels[is_interior])


def compute_tangency_residuals(rigs: Sequence[CameraRig], pixels: Floats) -> Floats:
    """Return (n, 1) epipolar errors. `rigs` has the cameras of each column of `EpipolarTangencies.view_indices`."""
    first, second = (rig.compute_rays(pixels[:, [column]])[:, 0] for column, rig in enumerate(rigs))
    baseline = normalize_vectors(rigs[1].positions - rigs[0].positions)
    first_normal, second_normal = np.cross(baseline, first), np.cross(baseline, second)
    mean_length = (compute_norm(first_normal) + compute_norm(second_normal)) / 2
    return (compute_dot(first_normal, second) * rigs[0].focals[:, 0] / mean_length)[:, None]


def compute_track_residuals(rigs: Sequence[CameraRig], pixels: Floats) -> Floats:
    """Return (n, 4) reprojection errors in the second and third views, of the best point on the first view's ray."""
    ray = rigs[0].compute_rays(pixels[:, :1])[:, 0]
    offsets, slopes, local_rays = [], [], []
    for column, rig in enumerate(rigs[1:], 1):
        origin, direction = (
            np.einsum("ni,nij->nj", vector, rig.rotations) for vector in (rigs[0].positions - rig.positions, ray)
        )
        observed = (pixels[:, column] - rig.principals) / rig.focals * [1, -1]
        offsets.append((origin[:, :2] + observed * origin[:, 2:]) * rig.focals)
        slopes.append((direction[:, :2] + observed * direction[:, 2:]) * rig.focals)
        local_rays.append((origin, direction))
    offset, slope = np.hstack(offsets), np.hstack(slopes)
    distance = -compute_dot(offset, slope) / (compute_dot(slope, slope) + 1e-12)
    depths = np.column_stack([np.abs(origin[:, 2] + distance * direction[:, 2]) for origin, direction in local_rays])
    return (offset + distance[:, None] * slope) / (np.repeat(depths, 2, axis=1) + 1e-12)


def compute_residuals(rig: CameraRig, observations: EpipolarTangencies | Tracks) -> Floats:
    rigs = [rig.select_cameras(column) for column in observations.view_indices.T]
    if isinstance(observations, EpipolarTangencies):
        return compute_tangency_residuals(rigs, observations.pixels)
    return compute_track_residuals(rigs, observations.pixels)


def compute_abs_percentile(residuals: Floats, percentile: float = 50) -> float:
    return float(np.percentile(np.abs(residuals), percentile)) if residuals.size else 0.0
