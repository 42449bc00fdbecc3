"""Feature points tracked from each view into its neighbors, by pyramidal Lucas-Kanade."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from actr.core.arrays import Bools, Floats, Ints, compute_dot, normalize_vectors
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.core.runtime.threads import map_in_threads
from actr.imaging.masks import dilate_colors, find_nearest_pixels
from actr.imaging.view_selection import crop_to_object

OBJECT_SIZE = 300
"""Views are tracked with the object at most this many pixels across."""
MAX_CORNER_COUNT = 120
PATCH_RADIUS = 5
PYRAMID_SCALES = (8, 4, 2, 1)
MIN_CORRELATION = 0.85


@dataclass(frozen=True, eq=False)
class Tracks:
    view_indices: Ints
    """(n, 3): the view that a point starts in, and two others."""
    pixels: Floats
    """(n, 3, 2) coordinates in those views."""


def _sample_image(image: Floats, pixels: Floats) -> Floats:
    """Sample a (height, width) `image` bilinearly at (..., 2) `pixels`."""
    return ndimage.map_coordinates(image, np.moveaxis(pixels[..., ::-1], -1, 0) - 0.5, order=1, mode="nearest")


def _detect_corners(gray: Floats, mask: Bools) -> Floats:
    """Return the (n, 2) pixel coordinates of the strongest Shi-Tomasi corners inside `mask`."""
    dy, dx = np.gradient(ndimage.gaussian_filter(gray, 0.8))
    xx, xy, yy = (ndimage.gaussian_filter(product, 2.5) for product in (dx * dx, dx * dy, dy * dy))
    response = (xx + yy - np.hypot(xx - yy, 2 * xy)) * mask
    peaks = np.argwhere((response == ndimage.maximum_filter(response, 9)) & (response > 2e-6))
    return peaks[np.argsort(-response[tuple(peaks.T)])[:MAX_CORNER_COUNT], ::-1] + 0.5


def _sample_patches(image: Floats, pixels: Floats) -> Floats:
    """Return zero-mean (n, patch_area) values at (n, patch_area, 2) `pixels`."""
    values = _sample_image(image, pixels)
    return values - values.mean(axis=1, keepdims=True)


def track_points(source: Floats, target: Floats, points: Floats) -> tuple[Floats, Bools]:
    """Return where (n, 2) `points` of the gray image `source` lie in `target`, and which of them were found."""
    offsets = np.indices((2 * PATCH_RADIUS + 1,) * 2).reshape(2, -1).T - float(PATCH_RADIUS)
    tracked = points.copy()
    for scale in PYRAMID_SCALES:
        blurred_source, blurred_target = (ndimage.gaussian_filter(image, 0.7 * scale) for image in (source, target))
        pixels = points[:, None] + scale * offsets
        templates = _sample_patches(blurred_source, pixels)
        gradients = np.stack([_sample_patches(axis, pixels) for axis in np.gradient(blurred_source)[::-1]], axis=1)
        pseudoinverse = np.linalg.solve(gradients @ gradients.swapaxes(1, 2) + 1e-7 * np.eye(2), gradients)
        for _ in range(5):
            patches = _sample_patches(blurred_target, tracked[:, None] + scale * offsets)
            tracked += np.clip(compute_dot(pseudoinverse, (templates - patches)[:, None]), -2 * scale, 2 * scale)
    return tracked, compute_dot(normalize_vectors(templates), normalize_vectors(patches)) > MIN_CORRELATION


def _transfer_pixels(pixels: Floats, source: Camera, target: Camera) -> Floats:
    """Map (..., 2) `pixels` between two crops of one image."""
    return target.project_points(source.position + source.compute_rays(pixels))[0]


def track_features(views: Sequence[View], triples: Ints, object_size: float, ray_caster: RayCaster | None) -> Tracks:
    """Track corners from the first view of each of (n, 3) `triples` of indices into the other two.

    object_size: in pixels of `views`.
    ray_caster: of a rough surface, by which the other views are first warped onto the first.
    """
    crops = [crop_to_object(view, min(OBJECT_SIZE / object_size, 1)) for view in views]
    grays = map_in_threads(lambda view: dilate_colors(view.image).mean(axis=0), crops)

    def track_triple(triple: Ints) -> Floats:
        crop, gray = crops[triple[0]], grays[triple[0]]
        camera, centers = crop.camera, crop.camera.get_pixel_centers()
        # Each warp maps the pixels of this crop to those of one uncropped view.
        warps = [_transfer_pixels(centers, camera, views[triple[0]].camera)] * 3
        if ray_caster and (hits := ray_caster.cast_camera_rays(camera)).hit.any():
            depth = hits.scatter_values(hits.distances)[find_nearest_pixels(hits.hit)]
            surface = camera.position + ndimage.gaussian_filter(depth, 2)[..., None] * camera.compute_rays(centers)
            warps = [views[index].camera.project_points(surface)[0] for index in triple]
        corners = _detect_corners(gray, ndimage.binary_erosion(crop.image[..., 3] > 127, iterations=PATCH_RADIUS - 1))
        positions, is_tracked = [corners], np.ones(len(corners), bool)
        for index, warp in zip(triple[1:], warps[1:], strict=True):
            warped = _sample_image(grays[index], _transfer_pixels(warp, views[index].camera, crops[index].camera))
            tracked, is_found = track_points(gray, warped, corners)
            positions.append(tracked)
            is_tracked &= is_found
        pixels = [
            np.column_stack([_sample_image(warp[..., axis], points) for axis in (0, 1)])
            for warp, points in zip(warps, positions, strict=True)
        ]
        return np.stack(pixels, axis=1)[is_tracked]

    pixels = map_in_threads(track_triple, triples)
    return Tracks(np.repeat(triples, list(map(len, pixels)), axis=0), np.concatenate(pixels))
