"""Shapes predicted from single views, and their placement against the silhouettes of the other views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from actr.core.arrays import Floats, Ints, compute_norm, normalize_vectors
from actr.core.cameras import Camera
from actr.core.geometry.views import View
from actr.core.mesh import Mesh
from actr.imaging.masks import Box

DEPTH_SIGMAS = np.array([0.3, 0.5, 0.12, 0.12])
"""The prior on a depth correction: its log scale, its offset in object sizes, and its slopes along x and y."""
PARALLEL_SUPPORT_SIGMA, ORTHOGONAL_SUPPORT_SIGMA = 0.008, 0.04
"""How well a shape predicts another view's silhouette, in object sizes: from the opposite side, and from 90°."""
MAX_CROSSING_COSINE = 0.75
"""Views whose axes have a larger absolute cosine say little about each other's depths."""
SLICE_COUNT, SLICE_SIGMA = 48, 1.5
"""A shape is stretched in this many slices, smoothed by a Gaussian of this many."""
_SUPPORT_DIRECTIONS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(16) * np.pi / 8]).T
_SAMPLE_COUNT = 1500


@dataclass(frozen=True, eq=False)
class ViewShape:
    """A closed shape in the image space of one view, so that it has that view's silhouette under any camera."""

    pixels: Floats
    """(vertices, 2)."""
    depths: Floats
    """(vertices,) from the middle of the shape, in pixel widths at that depth."""
    faces: Ints

    @classmethod
    def from_mesh(cls, mesh: Mesh, camera: Camera, box: Box) -> ViewShape:
        """`camera` shows `mesh` as it appears in the square `box` of the view's image."""
        pixels, depths = camera.project_points(mesh.vertices)
        scale, middle = (box[2] - box[0]) / camera.width, (depths.min() + depths.max()) / 2
        return cls(pixels * scale + box[:2], (depths / middle - 1) * camera.focal[0] * scale, mesh.faces)

    @cached_property
    def size(self) -> float:
        """The silhouette's longer side, in pixels."""
        return float(np.ptp(self.pixels, axis=0).max())

    @cached_property
    def center(self) -> Floats:
        return (self.pixels.min(axis=0) + self.pixels.max(axis=0)) / 2

    @cached_property
    def support(self) -> Floats:
        """The extent of the silhouette along each support direction, in pixels."""
        return (self.pixels @ _SUPPORT_DIRECTIONS).max(axis=0)

    def unproject_vertices(self, camera: Camera, center: Floats, correction: Floats, stride: int = 1) -> Floats:
        """Return every `stride`th vertex in the world, at about the depth of `center`.

        correction: (4,) in units of DEPTH_SIGMAS.
        """
        log_scale, offset, *slopes = correction * DEPTH_SIGMAS
        pixels = self.pixels[::stride]
        depths = self.depths[::stride] * np.exp(log_scale) + offset * self.size + (pixels - self.center) @ slopes
        distances = -camera.to_local(center)[2] * (1 + depths / camera.focal[0])
        return camera.position + distances[:, None] * camera.compute_rays(pixels)


def compute_support_residuals(
    shapes: Sequence[ViewShape], cameras: Sequence[Camera], center: Floats, corrections: Floats
) -> Floats:
    """Return how far each of `shapes` is from filling each other silhouette, and the prior, in standard deviations.

    corrections: (len(shapes), 4), as in `ViewShape.unproject_vertices`.
    """
    points = [
        shape.unproject_vertices(camera, center, correction, len(shape.pixels) // _SAMPLE_COUNT + 1)
        for shape, camera, correction in zip(shapes, cameras, corrections, strict=True)
    ]
    residuals = [corrections.ravel()]
    for source, target in permutations(range(len(shapes)), 2):
        support = (cameras[target].project_points(points[source])[0] @ _SUPPORT_DIRECTIONS).max(axis=0)
        # A depth error moves the silhouette only along the image of the source's viewing direction.
        shift = cameras[source].pose[:3, 2] @ cameras[target].pose[:3, :2] * [1, -1]
        sigmas = PARALLEL_SUPPORT_SIGMA + ORTHOGONAL_SUPPORT_SIGMA * np.abs(shift @ _SUPPORT_DIRECTIONS)
        # Neighboring directions have correlated errors, so each counts for half.
        residuals.append(0.5 * (support - shapes[target].support) / shapes[target].size / sigmas)
    return np.concatenate(residuals)


def _compute_slice_ranges(slice_indices: Ints, values: Floats) -> Floats:
    """Return the (2, SLICE_COUNT) minimum and maximum of `values` in each slice, interpolated over empty slices."""
    occupied, slices = np.unique(slice_indices), np.arange(SLICE_COUNT)
    ranges = np.full((2, SLICE_COUNT), np.inf) * [[1], [-1]]
    np.minimum.at(ranges[0], slice_indices, values)
    np.maximum.at(ranges[1], slice_indices, values)
    return np.array([np.interp(slices, occupied, row[occupied]) for row in ranges])


def _compute_slice_shifts(vertices: Floats, camera: Camera, other_shape: ViewShape, other_camera: Camera) -> Floats:
    """Return (n, 3) shifts along the rays of `camera` that stretch each slice of `vertices` to another silhouette.

    A slice lies between two epipolar planes, so `other_shape`, seen by `other_camera`, gives its exact depth range.
    """
    rays = normalize_vectors(vertices - camera.position)
    pixels, step = other_camera.project_points(vertices)[0], 1e-3 * float(np.ptp(vertices, axis=0).max())
    velocity = (other_camera.project_points(vertices + step * rays)[0] - pixels).mean(axis=0) / step
    along_axis = normalize_vectors(velocity)
    across_axis = np.array([-along_axis[1], along_axis[0]])
    other_across = other_shape.pixels @ across_axis

    def locate_slices(points: Floats) -> Floats:
        return ((points @ across_axis - other_across.min()) / np.ptp(other_across) * SLICE_COUNT).clip(
            0, SLICE_COUNT - 1
        )

    positions, along = locate_slices(pixels), pixels @ along_axis
    actual = _compute_slice_ranges(positions.astype(int), along)
    expected = _compute_slice_ranges(locate_slices(other_shape.pixels).astype(int), other_shape.pixels @ along_axis)
    # The median ignores slices that one view has and the other lacks, through an error in the cameras.
    errors = ndimage.gaussian_filter1d(ndimage.median_filter(expected - actual, (1, 5)), SLICE_SIGMA, axis=1)
    near, far, near_shift, far_shift = (
        np.interp(positions, np.arange(SLICE_COUNT) + 0.5, row)
        for row in (*ndimage.gaussian_filter1d(actual, SLICE_SIGMA, axis=1), *errors)
    )
    fractions = ((along - near) / np.maximum(far - near, 1)).clip(0, 1)
    return rays * ((near_shift + fractions * (far_shift - near_shift)) / compute_norm(velocity))[:, None]


def align_shapes(shapes: Sequence[ViewShape], views: Sequence[View], center: Floats) -> list[Mesh]:
    """Return the `shapes` of `views` in the world near `center`, at the depths that best fill all silhouettes."""
    cameras = [view.camera for view in views]
    corrections = least_squares(
        lambda values: compute_support_residuals(shapes, cameras, center, values.reshape(-1, 4)),
        np.zeros(4 * len(shapes)),
        loss="soft_l1",
        max_nfev=15,
    ).x.reshape(-1, 4)
    meshes = []
    for shape, camera, correction in zip(shapes, cameras, corrections, strict=True):
        vertices = shape.unproject_vertices(camera, center, correction)
        crossing = [
            (other_shape, other)
            for other_shape, other in zip(shapes, cameras, strict=True)
            if abs(camera.pose[:3, 2] @ other.pose[:3, 2]) < MAX_CROSSING_COSINE
        ]
        if crossing:
            vertices = vertices + np.mean([_compute_slice_shifts(vertices, camera, *pair) for pair in crossing], axis=0)
        meshes.append(Mesh(vertices, shape.faces))
    return meshes
