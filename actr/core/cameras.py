"""Perspective cameras. A camera looks down its own -Z, with +Y up."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Bools, Floats
from actr.core.defaults import VIEW_SIZE
from actr.core.geometry.distortion import distort_coordinates, undistort_coordinates

FIELD_OF_VIEW = 33.6
SPHERE_FILL = 0.9
"""The fraction of the field of view that a known mesh's bounding sphere fills."""


@dataclass(frozen=True, eq=False)
class Camera:
    """Pixel coordinates are (x, y) from the top left corner; the first pixel's center is (0.5, 0.5)."""

    pose: Floats
    """(4, 4) camera to world."""
    width: int
    height: int
    focal: tuple[float, float]
    """In pixels."""
    principal: tuple[float, float]
    """The principal point, in pixels."""
    distortion: tuple[float, ...] | None = None
    """OpenCV's (k1, k2, k3, p1, p2), or None for a pinhole."""

    @classmethod
    def from_fov(cls, pose: Floats, fov: float = FIELD_OF_VIEW, size: int = VIEW_SIZE) -> Camera:
        """Return a square camera of `size` pixels at the (4, 4) `pose`. `fov` is in degrees, edge to edge."""
        focal = size / 2 / float(np.tan(np.radians(fov / 2)))
        return cls(pose, size, size, (focal, focal), (size / 2, size / 2))

    @property
    def position(self) -> Floats:
        return self.pose[:3, 3]

    @property
    def fov(self) -> float:
        """The horizontal field of view in degrees, edge to edge."""
        return float(np.degrees(2 * np.arctan(self.width / 2 / self.focal[0])))

    @property
    def elevation(self) -> float:
        return float(np.degrees(np.arcsin(np.clip(self.pose[2, 2], -1, 1))))

    @property
    def azimuth(self) -> float:
        return float(np.degrees(np.arctan2(self.pose[0, 2], -self.pose[1, 2])) % 360)

    def to_local(self, points: Floats) -> Floats:
        """Transform (..., 3) `points` from the world frame to the camera's."""
        return (points - self.position.astype(points.dtype)) @ self.pose[:3, :3].astype(points.dtype)

    def to_world(self, points: Floats) -> Floats:
        """Transform (..., 3) `points` from the camera's frame to the world's."""
        return points @ self.pose[:3, :3].T + self.position

    def project_points(self, points: Floats) -> tuple[Floats, Floats]:
        """Return (..., 2) pixel coordinates and (...) depths along the optical axis for (..., 3) world `points`."""
        local = self.to_local(points)
        depth = -local[..., 2]
        divisor = np.maximum(depth, 1e-12)
        x, y = local[..., 0] / divisor, -local[..., 1] / divisor
        if self.distortion:
            x, y = distort_coordinates(x, y, self.distortion)
        return np.stack([self.principal[0] + self.focal[0] * x, self.principal[1] + self.focal[1] * y], axis=-1), depth

    def contains_points(self, points: Floats) -> Bools:
        """Return which of (..., 3) world `points` project inside the image."""
        pixel, depth = self.project_points(points)
        x, y = pixel[..., 0], pixel[..., 1]
        return (depth > 0) & (x >= 0) & (x <= self.width) & (y >= 0) & (y <= self.height)

    def compute_rays(self, pixels: Floats) -> Floats:
        """Return (..., 3) world directions through (..., 2) `pixels`, each one unit of depth long."""
        x = (pixels[..., 0] - self.principal[0]) / self.focal[0]
        y = (pixels[..., 1] - self.principal[1]) / self.focal[1]
        if self.distortion:
            x, y = undistort_coordinates(x, y, self.distortion)
        return np.stack([x, -y, -np.ones_like(x)], axis=-1) @ self.pose[:3, :3].T.astype(x.dtype)

    def get_pixel_centers(self) -> Floats:
        """Return (height, width, 2) pixel coordinates."""
        x, y = (np.arange(pixel_count, dtype=np.float32) + 0.5 for pixel_count in (self.width, self.height))
        return np.stack(np.meshgrid(x, y), axis=-1)

    def crop_window(self, box: tuple[float, float, float, float], width: int, height: int) -> Camera:
        """Return the camera of the (left, top, right, bottom) `box` of this image, resized to `width` × `height`."""
        left, top, right, bottom = box
        x_scale, y_scale = width / float(right - left), height / float(bottom - top)
        focal = self.focal[0] * x_scale, self.focal[1] * y_scale
        principal = float(self.principal[0] - left) * x_scale, float(self.principal[1] - top) * y_scale
        return replace(self, width=width, height=height, focal=focal, principal=principal)

    def with_size(self, width: int, height: int) -> Camera:
        return self.crop_window((0, 0, self.width, self.height), width, height)


def compute_direction(elevation: Floats | float, azimuth: Floats | float) -> Floats:
    """Return (..., 3) unit vectors toward cameras at `elevation` and `azimuth`, in degrees.

    Azimuth 0 is on -Y and grows counterclockwise seen from above.
    """
    pitch, yaw = np.broadcast_arrays(np.radians(elevation), np.radians(azimuth))
    return np.stack([np.cos(pitch) * np.sin(yaw), -np.cos(pitch) * np.cos(yaw), np.sin(pitch)], axis=-1)


def look_at(center: Floats, distance: float, elevation: float, azimuth: float) -> Floats:
    """Return the (4, 4) pose of a level camera at `distance` from the world point `center`. Angles are degrees."""
    right, up, back = compute_direction(
        np.array([0, elevation + 90, elevation]), np.array([azimuth + 90, azimuth, azimuth])
    )
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, up, back, center + distance * back])
    return pose


def compute_framing_distance(radius: float, fov: float = FIELD_OF_VIEW) -> float:
    """Return the distance at which a sphere of `radius` fills SPHERE_FILL of `fov` degrees."""
    return radius / float(np.sin(np.radians(SPHERE_FILL * fov / 2)))
