"""Replacing a predicted mesh by a symmetric or regular one that reproduces the same image."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Pixels, normalize_vectors
from actr.core.defaults import MAX_ELEVATION
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.symmetry import Symmetry
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.meshing.surface import label_components
from actr.structure.extraction import extract_mesh
from actr.structure.frame import ObjectFrame
from actr.structure.observation import IMAGE_SIZE, Observation, build_observation
from actr.structure.selection import iterate_solids, iterate_solids_in_frame
from actr.structure.solid import Solid, evaluate_solid
from actr.structure.symmetry_fitting import MIRROR, REVOLUTION

MIN_IOU, MAX_IOU_LOSS = 0.97, 0.01
"""A result needs this silhouette IoU, or, for a thin prop, that of the prediction less MAX_IOU_LOSS."""
MIN_FORCED_AREA_FRACTION = 0.5
"""A requested symmetry must hold for this much of the silhouette. The rest comes from the prediction."""
MIN_ELEVATION_DEVIATION = 2.0
MAX_DETACHED_AREA_GAIN = 0.02
"""The most by which the fraction of the area outside the largest connected component may grow."""


@dataclass(frozen=True, eq=False)
class RegularizedShape:
    mesh: Mesh
    """Closed, in the world frame of `reference_view`."""
    reference_view: Viewpoint
    symmetry: Symmetry | None
    description: str
    """Such as `6 boxes, mirror symmetry`."""


def _measure_iou(observation: Observation, mesh: Mesh, reference_view: Viewpoint) -> float:
    camera = reference_view.get_camera().with_size(IMAGE_SIZE, IMAGE_SIZE)
    rendered, expected = RayCaster(mesh).cast_camera_rays(camera).hit[::-1].T, observation.silhouette.values < 0
    return float((rendered & expected).sum() / max((rendered | expected).sum(), 1))


def _measure_detached_area(mesh: Mesh) -> float:
    areas = np.bincount(label_components(mesh), mesh.areas)
    return float(1 - areas.max() / areas.sum())


def _build_shape(observation: Observation, solid: Solid, camera_distance: float | None) -> RegularizedShape:
    """Mesh `solid` in the world frame: at `camera_distance`, or else centered in depth with a longest side of 1."""
    frame, local = solid.frame, extract_mesh(observation, solid)
    mesh = Mesh(frame.to_world(local.vertices), local.faces)
    backward = -frame.rotation @ frame.camera_axes[:, 2]
    if camera_distance is None:
        target_offset, scale = float(mesh.center @ backward), 1 / mesh.size
    else:
        target_offset, scale = 0.0, camera_distance * frame.tangent
    distance, fov = (1 / frame.tangent - target_offset) * scale, float(np.degrees(2 * np.arctan(frame.tangent)))
    mesh = Mesh(((mesh.vertices - target_offset * backward) * scale).astype(np.float32), mesh.faces)
    symmetry, description = solid.symmetry, solid.description
    if symmetry is not None:
        projected_center = local.center * ([0, 1, 1] if symmetry.kind == "mirror" else [0, 0, 1])
        point = (frame.to_world(projected_center) - target_offset * backward) * scale
        symmetry = replace(symmetry, point=tuple(point), direction=tuple(frame.rotation @ symmetry.direction))
        if symmetry.kind == "mirror" or symmetry.order:
            description += ", mirror symmetry" if symmetry.kind == "mirror" else f", {symmetry.order}-fold symmetry"
    return RegularizedShape(mesh, Viewpoint(np.zeros(3), distance, frame.elevation, fov), symmetry, description)


def _select_shape(
    observation: Observation,
    mesh: Mesh,
    reference_view: Viewpoint,
    solids: Iterator[Solid],
    is_forced: bool,
    camera_distance: float | None = None,
) -> RegularizedShape | None:
    """Mesh the first of `solids` that keeps the silhouette and the connectivity of the predicted `mesh`."""
    min_iou = min(MIN_IOU, _measure_iou(observation, mesh, reference_view) - MAX_IOU_LOSS)
    for solid in solids:
        if abs(solid.frame.elevation) > max(MAX_ELEVATION, abs(reference_view.elevation)):
            continue
        if is_forced and evaluate_solid(observation, solid).area_fraction < MIN_FORCED_AREA_FRACTION:
            continue
        try:
            shape = _build_shape(observation, solid, camera_distance)
        except ActrError:  # The solid has no interior.
            continue
        detached_area = _measure_detached_area(shape.mesh) - MAX_DETACHED_AREA_GAIN
        is_connected = detached_area <= 0 or detached_area <= _measure_detached_area(mesh)
        if is_connected and _measure_iou(observation, shape.mesh, shape.reference_view) >= min_iou:
            return shape
    return None


def regularize_shape(
    mesh: Mesh, reference_view: Viewpoint, image: Pixels, elevation_error: float, mode: str = "auto"
) -> RegularizedShape | None:
    """Return a regular shape for the prediction, with a refined camera, or None if none explains the image.

    mesh: the closed predicted surface, in the world frame of `reference_view`, which looks at the origin.
    image: square RGBA, as `reference_view` took it.
    elevation_error: the expected error of the camera's elevation in degrees. 0 keeps the elevation.
    mode: `auto` detects the symmetry; `mirror` and `radial` impose the best one of that kind.
    """
    deviation = max(1.25 * elevation_error, MIN_ELEVATION_DEVIATION) if elevation_error else 0.0
    observation = build_observation(mesh, reference_view, image, deviation)
    if not len(observation.interior):
        return None
    return _select_shape(observation, mesh, reference_view, iterate_solids(observation, image, mode), mode != "auto")


def _build_frame(camera_frame: ObjectFrame, symmetry: Symmetry, unit_length: float) -> ObjectFrame:
    """Return the object frame of a world-frame `symmetry`. `unit_length` is an image half-width in world units."""
    x, y, z = normalize_vectors(np.array(symmetry.direction))
    if symmetry.kind == "mirror":
        tilt = -np.arcsin(z)
    else:
        x, y, z = np.copysign(1, z) * np.array([x, y, z])
        tilt = np.arccos(min(z, 1))
    # Blender's single-precision matrices leave an upright frame slightly tilted.
    frame = replace(camera_frame, yaw=float(np.degrees(np.arctan2(y, x))), tilt=round(float(np.degrees(tilt)), 1))
    offset_x, offset_y, _ = (np.array(symmetry.point) @ frame.rotation / unit_length).tolist()
    return replace(frame, offset_x=offset_x, offset_y=offset_y)


def impose_symmetry(
    mesh: Mesh, reference_view: Viewpoint, image: Pixels, symmetry: Symmetry, symmetry_view: Viewpoint
) -> RegularizedShape | None:
    """Return a shape with the user's plane or axis, or None if no such shape explains the image.

    `symmetry` and the result are in the world frame of `symmetry_view`, a refined camera of the same image. The other
    arguments are as in `regularize_shape`.
    """
    observation = build_observation(mesh, reference_view, image, 0.0)
    if not len(observation.interior):
        return None
    tangent = float(np.tan(np.radians(symmetry_view.fov / 2)))
    camera_frame = ObjectFrame(symmetry_view.elevation, float(np.log(tangent)))
    frame = _build_frame(camera_frame, symmetry, symmetry_view.distance * tangent)
    low, high = observation.compute_bounds(frame, 0.0)[:, : 1 if symmetry.kind == "mirror" else 2]
    if (low > 0).any() or (high < 0).any():  # The plane or axis misses the prop.
        return None
    local_symmetry = MIRROR if symmetry.kind == "mirror" else replace(REVOLUTION, order=symmetry.order)
    solids = iterate_solids_in_frame(observation, image, frame, local_symmetry)
    shape = _select_shape(observation, mesh, reference_view, solids, True, symmetry_view.distance)
    return None if shape is None else replace(shape, symmetry=symmetry)
