"""Finding cameras: the one that shows most of the unseen texture, and the one that took a given image."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from actr.core.arrays import Floats, Pixels
from actr.core.cameras import FIELD_OF_VIEW, Camera, compute_framing_distance, look_at
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr.core.texturing.baking import MIN_IOU
from actr.core.texturing.image_filters import sample_bilinear
from actr.core.texturing.origin import compute_missing_weights
from actr.core.texturing.projection import FULL_COSINE
from actr.core.texturing.textured_mesh import TexturedMesh

DIRECTION_COUNT, SAMPLE_COUNT = 120, 3000
MIN_GAIN = 0.001
"""The fraction of the surface that a next view must show."""
SEARCH_SIZE, REFINEMENT_SIZE, START_COUNT = 56, 128, 3
COLOR_WEIGHT = 1.0
"""Of the mean absolute color difference, against 1 - IoU."""
FIRST_STEPS = np.array([8.0, 8.0, 4.0, 10.0])
"""Of elevation, azimuth, roll and field of view, in degrees."""


def _frame_mesh(mesh: Mesh, size: int, elevation: float, azimuth: float, fov: float = FIELD_OF_VIEW) -> Camera:
    pose = look_at(mesh.center, compute_framing_distance(mesh.radius, fov), elevation, azimuth)
    return Camera.from_fov(pose, fov, size)


def find_next_view(textured: TexturedMesh, size: int) -> tuple[Camera, float]:
    """Return the camera of `size` pixels that best shows the synthesized surface, and the area fraction it adds."""
    points, normals, origins = textured.sample_origins(SAMPLE_COUNT)
    weights = compute_missing_weights(origins) / SAMPLE_COUNT
    probe, steps = RayCaster(textured.mesh).create_probe(points, normals), np.arange(DIRECTION_COUNT)
    elevations = np.degrees(np.arcsin(2 * (steps + 0.5) / DIRECTION_COUNT - 1))
    azimuths = steps * 180 * (3 - np.sqrt(5))  # The golden angle spreads the directions evenly.
    cameras = [_frame_mesh(textured.mesh, size, *angles) for angles in zip(elevations, azimuths, strict=True)]
    cosines = np.stack([probe.compute_cosines(camera, FULL_COSINE) for camera in cameras])
    best = int((cosines @ weights).argmax())
    if (gain := float((cosines[best] > 0) @ weights)) < MIN_GAIN:
        raise ActrError("All of the surface that a camera can reach is already seen or mirrored.")
    return cameras[best], gain


def _compute_moments(alpha: Floats) -> tuple[Floats, float]:
    """Return the centroid (x, y) of the (height, width) `alpha`, and the square root of its area, in pixels."""
    area = max(float(alpha.sum()), 1e-9)
    sums = [alpha.sum(axis=axis) @ (np.arange(alpha.shape[1 - axis]) + 0.5) for axis in (0, 1)]
    return np.array(sums) / area, float(np.sqrt(area))


def minimize_simplex(
    compute_cost: Callable[[Floats], float], start: Floats, steps: Floats, iteration_count: int
) -> tuple[float, Floats]:
    """Return the lowest cost that the Nelder-Mead method finds from `start`, with initial `steps`, and its point."""
    points = np.vstack([start, start + np.diag(steps)])
    costs = np.array([compute_cost(point) for point in points])
    for _ in range(iteration_count):
        order = costs.argsort()
        points, costs = points[order], costs[order]
        center = points[:-1].mean(axis=0)
        direction = center - points[-1]
        candidates = [(compute_cost(center + direction), center + direction)]
        if candidates[0][0] < costs[0] or candidates[0][0] >= costs[-2]:
            point = center + (2 if candidates[0][0] < costs[0] else -0.5) * direction
            candidates.append((compute_cost(point), point))
        cost, point = min(candidates, key=lambda candidate: candidate[0])
        if cost < costs[-1]:
            costs[-1], points[-1] = cost, point
        else:
            points[1:] = (points[0] + points[1:]) / 2
            costs[1:] = [compute_cost(point) for point in points[1:]]
    return float(costs.min()), points[costs.argmin()]


def estimate_camera(textured: TexturedMesh, image: Pixels) -> Camera:
    """Return the camera from which `textured` best matches the silhouette and colors of the masked RGBA `image`.

    The focal length and principal point follow from the silhouettes' areas and centroids, so the image may be cropped
    around the prop, but must show all of it.
    """
    if not (image[..., 3] > 127).any():
        raise ActrError("The image is transparent everywhere, expected a prop.")
    image_centroid, image_scale = _compute_moments(image[..., 3] / np.float32(255))

    def rate_angles(angles: Floats, size: int) -> tuple[float, float, Camera]:
        camera = _frame_mesh(textured.mesh, size, angles[0], angles[1], float(np.clip(angles[3], 8, 75)))
        cosine, sine = np.cos(np.radians(angles[2])), np.sin(np.radians(angles[2]))
        roll = np.eye(4)
        roll[:2, :2] = [[cosine, -sine], [sine, cosine]]
        camera = replace(camera, pose=camera.pose @ roll)
        rendered = textured.render_colors(camera)
        centroid, scale = _compute_moments(rendered[..., 3])
        zoom = image_scale / max(scale, 1)
        left, top = centroid - image_centroid / zoom
        height, width = image.shape[:2]
        pixels = (camera.get_pixel_centers().reshape(-1, 2) - (left, top)) * zoom
        observed = sample_bilinear(image, pixels).reshape(rendered.shape) / 255
        is_in_image = ((pixels >= 0) & (pixels <= (width, height))).all(axis=1).reshape(size, size)
        overlap = rendered[..., 3] * observed[..., 3] * is_in_image
        intersection = max(float(overlap.sum()), 1e-9)
        iou = intersection / max(2 * scale**2 - intersection, 1)
        color_error = float((np.abs(rendered - observed)[..., :3].mean(axis=2) * overlap).sum()) / intersection
        box = left, top, left + width / zoom, top + height / zoom
        return 1 - iou + COLOR_WEIGHT * color_error, iou, camera.crop_window(box, width, height)

    grid = itertools.product(range(-30, 76, 15), range(0, 360, 15), [0], [FIELD_OF_VIEW])
    starts: list[Floats] = []
    for angles in sorted(np.array(list(grid)), key=lambda angles: rate_angles(angles, SEARCH_SIZE)[0]):
        if len(starts) < START_COUNT and all(abs((angles[1] - start[1] + 180) % 360 - 180) > 30 for start in starts):
            starts.append(angles)
    fits = (
        minimize_simplex(lambda angles: rate_angles(angles, SEARCH_SIZE)[0], start, FIRST_STEPS, 30) for start in starts
    )
    angles = min(fits, key=lambda fit: fit[0])[1]
    angles = minimize_simplex(lambda angles: rate_angles(angles, REFINEMENT_SIZE)[0], angles, FIRST_STEPS / 2, 60)[1]
    _, iou, camera = rate_angles(angles, REFINEMENT_SIZE)
    if iou < MIN_IOU:
        raise ActrError(f"The image does not fit the mesh from any side (best IoU {iou:.2f}, expected {MIN_IOU}).")
    return camera
