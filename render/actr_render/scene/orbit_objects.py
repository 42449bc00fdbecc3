"""Conversion between an orbit and its curve and keyed camera.

Later orbits are written into the same data-blocks, so that replanning from a timer is safe to undo past.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, compute_norm
from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.io.transforms import MAX_FRAMES
from actr.core.orbits import Orbit
from actr_render.data import cameras, images, meshes
from actr_render.data.meshes import read_array
from actr_render.scene import keys
from actr_render.scene.lookup import find_object
from actr_render.scene.result_collection import replace_object

COLORS = {"orange": (255, 150, 30), "gray": (150, 150, 150), "green": (70, 190, 90), "violet": (170, 100, 240)}
BASELINE_COLORS = {"static": "gray", "random": "green", "paper": "violet"}


def _create_curve(name: str, color_names: Sequence[str]) -> Any:
    data: Any = bpy.data.curves.new(name, "CURVE")
    data.dimensions = "3D"
    for color_name in color_names:
        data.materials.append(meshes.build_palette(np.array([COLORS[color_name]], np.uint8))[0][0])
    return data


def _write_splines(data: Any, polylines: Sequence[Floats], relative_radius: float) -> None:
    """Write (n, 3) `polylines` into the curve `data`. `relative_radius` is a fraction of the first one's extent."""
    if [len(spline.points) for spline in data.splines] != [len(polyline) for polyline in polylines]:
        data.splines.clear()
        for index, polyline in enumerate(polylines):
            spline = data.splines.new("POLY")
            spline.points.add(len(polyline) - 1)
            spline.material_index = index
    for spline, polyline in zip(data.splines, polylines, strict=True):
        homogeneous = np.pad(polyline, ((0, 0), (0, 1)), constant_values=1)
        spline.points.foreach_set("co", homogeneous.astype(np.float32).ravel())
    data.bevel_depth = relative_radius * _compute_extent(polylines[0])


def _compute_extent(positions: Floats) -> float:
    return float(np.ptp(positions, axis=0).max()) or 1.0


def _get_positions(views: Sequence[Camera]) -> Floats:
    return np.array([view.position for view in views])


def update_orbit_curve(collection: Any, views: Sequence[Camera]) -> None:
    curve = find_object(collection, "orbit")
    curve = curve or replace_object(collection, "orbit", "Orbit", _create_curve("Orbit", ["orange"]))
    curve.matrix_basis = cameras.to_matrix(np.eye(4))
    _write_splines(curve.data, [_get_positions(views)], 0.002)


def create_baseline_curves(collection: Any, orbits: Mapping[str, Orbit]) -> None:
    """Draw `orbits`, keyed by the name of their planner, as thin curves."""
    data = _create_curve("Other orbits", [BASELINE_COLORS[name] for name in orbits])
    _write_splines(data, [_get_positions(orbit.cameras()) for orbit in orbits.values()], 0.001)
    replace_object(collection, "rivals", "Other orbits", data).hide_select = True


def read_curve_points(collection: Any) -> Floats | None:
    """Return the (n, 3) points of the orbit curve in the result's frame, or None if it was deleted."""
    curve = find_object(collection, "orbit")
    if curve is None:
        return None
    if len(curve.data.splines) != 1 or len(curve.data.splines[0].points) < 3:
        raise ActrError("The orbit must stay one poly curve of three points or more. Undo, or press Replan.")
    matrix = np.array(curve.matrix_basis)
    return read_array(curve.data.splines[0].points, "co", np.float32, 4)[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]


def compute_elevations(points: Floats, center: Floats) -> Floats:
    """Return the elevations in degrees of (n, 3) `points` about `center`."""
    offsets = points - center
    return np.degrees(np.arctan2(offsets[:, 2], compute_norm(offsets[:, :2]))).clip(-89, 89)


def _set_background(data: Any, name: str, png: bytes) -> None:
    previous_images = [background.image for background in data.background_images if background.image]
    for background in data.background_images:
        background.image = None  # Clearing the list would not release it.
    data.background_images.clear()
    bpy.data.batch_remove([image for image in previous_images if not image.users])
    background = data.background_images.new()
    background.image, background.frame_method = images.create_packed_image(name, png), "CROP"
    data.show_background_images = True


def update_orbit_camera(collection: Any, views: Sequence[Camera], background_png: bytes | None = None) -> Any:
    """Key the result's camera to `views` on frames 1, 2, ..., and return it."""
    camera = find_object(collection, "camera")
    if camera is None:
        name = f"{collection.name} camera"
        camera = replace_object(collection, "camera", name, bpy.data.cameras.new(name))
    data, extent = camera.data, _compute_extent(_get_positions(views))
    channels = [(camera, "location"), (camera, "rotation_euler")]
    for frame in range(len(views) + 1, keys.FRAME_COUNT.get(camera) + 1 if camera.animation_data else 0):
        for owner, data_path in channels:
            owner.keyframe_delete(data_path, frame=frame)
    if len({(view.fov, view.principal) for view in views}) > 1:
        channels += [(data, "lens"), (data, "shift_x"), (data, "shift_y")]
    camera.rotation_mode, camera.rotation_euler = "XYZ", (0, 0, 0)
    keys.FRAME_COUNT.set(camera, len(views))
    keys.IMAGE_SIZE.set(camera, [views[0].width, views[0].height])
    keys.DISTORTION.clear(camera)
    if any(view.distortion for view in views):
        keys.DISTORTION.set(camera, [float(value) for view in views for value in view.distortion or (0,) * 5])
    data.display_size, data.clip_start, data.clip_end = 0.1 * extent, 0.002 * extent, max(100 * extent, 100)
    for frame, view in enumerate(views, 1):
        camera.location = view.position
        camera.rotation_euler = cameras.to_matrix(view.pose).to_euler("XYZ", camera.rotation_euler)
        cameras.set_intrinsics(data, view)
        for owner, data_path in channels:
            owner.keyframe_insert(data_path, frame=frame)
    if background_png:
        _set_background(data, f"{collection.name} image", background_png)
    return camera


def get_camera_frames(scene: Any, camera: Any) -> range:
    """Return the keyed frames of an orbit camera, or the scene's frames for any other `camera`."""
    if frame_count := keys.FRAME_COUNT.get(camera):
        return range(1, frame_count + 1)
    return range(scene.frame_start, scene.frame_end + 1, scene.frame_step)


def read_camera(scene: Any, camera: Any) -> list[Camera]:
    """Return `camera` at each of its frames, in the world frame. The artist's own has the scene's render size."""
    frames, render = get_camera_frames(scene, camera), scene.render
    if len(frames) > MAX_FRAMES:
        raise ActrError(f"The scene has {len(frames)} frames, more than {MAX_FRAMES}. Shorten it, or raise its step.")
    width, height = keys.IMAGE_SIZE.get(camera) or (
        max(side * render.resolution_percentage // 100, 4) for side in (render.resolution_x, render.resolution_y)
    )
    views = cameras.sample_camera_animation(scene, camera, frames, (width, height))
    if not keys.DISTORTION.is_set(camera):
        return views
    rows = np.reshape(keys.DISTORTION.get(camera), (-1, 5)).tolist()
    return [replace(view, distortion=tuple(row) if any(row) else None) for view, row in zip(views, rows, strict=True)]
