"""The object frame, and its mapping to the frustum coordinates in which the prediction is stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from actr.core.arrays import Floats
from actr.core.cameras import look_at
from actr.meshing.primitives import build_rotation


@dataclass(frozen=True)
class ObjectFrame:
    """A frame in which the mirror plane is X = 0 and the rotation axis is Z, with the camera that sees it.

    Frustum coordinates are (x, y, depth): the image position from -1 to 1 with y up, and the predicted depth
    behind the camera's target. They do not change when a fit changes the camera or corrects the depth.
    """

    elevation: float
    """Of the camera, in degrees."""
    log_tangent: float
    """The logarithm of the tangent of half the field of view."""
    yaw: float = 0.0
    """Of the frame about the world's Z axis, in degrees."""
    offset_x: float = 0.0
    offset_y: float = 0.0
    """The frame's origin relative to the camera's target, along the frame's own axes."""
    log_depth_scale: float = 0.0
    shear_x: float = 0.0
    shear_y: float = 0.0
    """True depth = exp(log_depth_scale) * predicted depth + shear_x * x + shear_y * y."""
    tilt: float = 0.0
    """Of the frame about its own Y axis, in degrees. Only a user's plane or axis is tilted."""

    def get_parameters(self, names: tuple[str, ...]) -> Floats:
        return np.array([getattr(self, name) for name in names])

    def with_parameters(self, names: tuple[str, ...], values: Floats) -> ObjectFrame:
        return replace(self, **dict(zip(names, map(float, values), strict=True)))

    def rotate_about_origin(self, degrees: float) -> ObjectFrame:
        """Return this upright frame rotated about its own Z axis."""
        offset_x, offset_y, _ = (self._offset @ build_rotation(2, degrees)).tolist()
        return replace(self, yaw=self.yaw + degrees, offset_x=offset_x, offset_y=offset_y)

    @property
    def tangent(self) -> float:
        return float(np.exp(self.log_tangent))

    @cached_property
    def rotation(self) -> Floats:
        """(3, 3) from the object frame to the world frame."""
        return build_rotation(2, self.yaw) @ build_rotation(1, self.tilt)

    @cached_property
    def camera_axes(self) -> Floats:
        """(3, 3) whose columns are the camera's right, up and forward directions in the object frame."""
        world_axes = look_at(np.zeros(3), 0.0, self.elevation, 0.0)[:3, :3] * [1, 1, -1]
        return (self.rotation.T @ world_axes).astype(np.float32)

    @cached_property
    def _offset(self) -> Floats:
        return np.array([self.offset_x, self.offset_y, 0], np.float32)

    @property
    def camera_position(self) -> Floats:
        return -self.camera_axes[:, 2] / self.tangent - self._offset

    def to_world(self, points: Floats) -> Floats:
        """Map (..., 3) object points to the upright frame whose origin is the camera's target."""
        return (points + self._offset) @ self.rotation.T

    def to_frustum(self, points: Floats) -> Floats:
        """Map (..., 3) object points to frustum coordinates."""
        local = (points.reshape(-1, 3) + self._offset) @ self.camera_axes
        x, y, depth = local.T
        scale = np.maximum(1 + self.tangent * depth, 0.05)
        x /= scale
        y /= scale
        depth -= self.shear_x * x + self.shear_y * y
        depth *= float(np.exp(-self.log_depth_scale))
        return local.reshape(points.shape)

    def from_frustum(self, coordinates: Floats) -> Floats:
        """Map (..., 3) frustum coordinates to object points."""
        x, y, predicted_depth = coordinates.reshape(-1, 3).T
        depth = float(np.exp(self.log_depth_scale)) * predicted_depth + self.shear_x * x + self.shear_y * y
        scale = 1 + self.tangent * depth
        points = np.column_stack([x * scale, y * scale, depth]) @ self.camera_axes.T - self._offset
        return points.reshape(coordinates.shape)
