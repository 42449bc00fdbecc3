"""Conversion between `Camera` and Blender's cameras."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from actr.core.arrays import Floats, compute_norm
from actr.core.cameras import Camera
from actr.core.errors import ActrError


def to_matrix(values: Floats) -> Matrix:
    return Matrix(values.tolist())


def set_intrinsics(data: Any, camera: Camera) -> None:
    """Set the focal length and shift of the camera `data`. Non-square pixels also need the scene's pixel aspect."""
    data.sensor_fit = "HORIZONTAL"
    data.sensor_width = 36
    data.lens = data.sensor_width * camera.focal[0] / camera.width
    data.shift_x = 0.5 - camera.principal[0] / camera.width
    data.shift_y = (camera.principal[1] - camera.height / 2) / camera.width * camera.focal[0] / camera.focal[1]


def set_render_camera(scene: Any, camera: Camera) -> None:
    """Make `scene` render exactly the image of `camera`."""
    scene.camera.matrix_world = to_matrix(camera.pose)
    set_intrinsics(scene.camera.data, camera)
    render, pixel_aspect = scene.render, camera.focal[0] / camera.focal[1]
    render.resolution_x, render.resolution_y, render.resolution_percentage = camera.width, camera.height, 100
    render.pixel_aspect_x, render.pixel_aspect_y = max(1 / pixel_aspect, 1), max(pixel_aspect, 1)


def sample_camera_animation(scene: Any, camera: Any, frames: Sequence[int], size: tuple[int, int]) -> list[Camera]:
    """Return the object `camera` at each of `frames`, for images of `size` (width, height). `scene` is unchanged."""
    if camera.data.type != "PERSP":
        raise ActrError(f"{camera.name} has type {camera.data.type}, expected a perspective camera.")
    (width, height), cameras = size, []
    scene_copy = scene.copy()
    try:
        # A hidden object is not evaluated, unless something that shows depends on it.
        follower: Any = bpy.data.objects.new("ACT-R", None)
        follower.parent = camera
        scene_copy.collection.objects.link(follower)
        for frame in frames:
            scene_copy.frame_set(frame)
            depsgraph = scene_copy.view_layers[0].depsgraph
            evaluated = camera.evaluated_get(depsgraph)
            pose = np.array(evaluated.matrix_world)
            pose[:3, :3] /= compute_norm(pose[:3, :3].T)
            projection = np.array(evaluated.calc_matrix_camera(depsgraph, x=width, y=height))
            focal = float(projection[0, 0]) * width / 2
            principal = float(1 - projection[0, 2]) * width / 2, float(1 + projection[1, 2]) * height / 2
            cameras.append(Camera(pose, width, height, (focal, focal), principal))
    finally:
        bpy.data.batch_remove([scene_copy, follower])
    return cameras
