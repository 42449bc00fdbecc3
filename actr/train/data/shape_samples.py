"""Training samples for the shape head: an image, its camera pose, and depth layers at some of its pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from actr.core.arrays import Floats, Pixels, compute_dot, compute_norm
from actr.core.cameras import Camera, compute_framing_distance, look_at
from actr.core.geometry.ray_casting import RayCaster, RayHits
from actr.core.mesh import Mesh
from actr.meshing.primitives import build_rotation, transform_mesh
from actr.models.builtin.heads import IMAGE_FILL, IMAGE_SIZE
from actr.train.data.materials import SampleRenderer

POINT_COUNT = 1024
"""Labeled points per sample."""
MAX_RAY_CROSSINGS = 10
MIN_GAP_LENGTH = 0.1
"""In half widths of the image."""


@dataclass(frozen=True, eq=False)
class ShapeSample:
    image: Pixels
    """(IMAGE_SIZE, IMAGE_SIZE, 4)."""
    elevation: float
    """Degrees."""
    log_tangent: float
    """log(tan(fov / 2))."""
    positions: Floats
    """(POINT_COUNT, 2) image coordinates in [-1, 1], x right and y down."""
    depths: Floats
    """(POINT_COUNT, 2) front and back, in the units of `ShapeOutput`."""
    gaps: Floats
    """(POINT_COUNT, 2) start and end as fractions from front to back; both 0 where there is no gap."""
    normals: Floats
    """(POINT_COUNT, 2, 3) at the front and the back, in the camera's frame."""


@dataclass(frozen=True, eq=False)
class PoseLabels:
    """The ground truth of one view. Lengths are relative to the longest side of `mesh`."""

    mesh: Mesh
    """Rotated about Z so that the camera is at azimuth 0."""
    elevation: float
    distance: float
    box: Floats
    """(3,) width, height and depth in the camera's frame."""

    @classmethod
    def from_camera(cls, mesh: Mesh, camera: Camera) -> PoseLabels:
        """`camera` looks at the origin, which is the center of `mesh`."""
        rotated = transform_mesh(mesh, 1.0, build_rotation(2, -camera.azimuth))
        box = np.ptp(camera.to_local(mesh.vertices), axis=0)
        return cls(rotated, camera.elevation, float(compute_norm(camera.position)) / rotated.size, box / rotated.size)


def sample_camera(mesh: Mesh, rng: Generator, fill: float = IMAGE_FILL, size: int = IMAGE_SIZE) -> Camera:
    """Return a random camera without roll, cropped to `size` pixels square, of which `mesh` spans `fill`."""
    elevation = rng.uniform(-12, 52) if rng.random() < 0.85 else rng.uniform(-25, 75)
    # Photographs are often taken along one of the object's axes.
    azimuth = rng.uniform(0, 360) if rng.random() < 0.85 else 90 * rng.integers(4) + rng.normal(0, 4)
    fov = rng.uniform(14, 58)
    camera = Camera.from_fov(look_at(mesh.center, compute_framing_distance(mesh.radius, fov), elevation, azimuth), fov)
    pixels = camera.project_points(mesh.vertices)[0]
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    (x, y), half_width = (low + high) / 2, (high - low).max() / fill / 2
    return camera.crop_window((x - half_width, y - half_width, x + half_width, y + half_width), size, size)


def find_longest_gaps(ray_caster: RayCaster, origin: Floats, rays: Floats) -> Floats:
    """Return (n, 2) start and end of the longest empty interval between two solids, or (0, 0), along each ray.

    origin: (3,) outside the mesh. rays: (n, 3) directions, whose lengths are the unit of the result.
    """
    ray_count = len(rays)
    depths, exit_depths = np.zeros(ray_count), np.full(ray_count, np.inf)
    gaps, winding_numbers, active = np.zeros((ray_count, 2)), np.zeros(ray_count, int), np.arange(ray_count)
    for _ in range(MAX_RAY_CROSSINGS):
        hits = ray_caster.cast_rays(origin + depths[active, None] * rays[active], rays[active])
        active = active[hits.hit]
        depths[active] += hits.distances + 1e-4 * ray_caster.mesh.size
        is_entering = compute_dot(ray_caster.mesh.normals[hits.faces], rays[active]) < 0
        improved = active[is_entering & (depths[active] - exit_depths[active] > np.ptp(gaps[active], axis=1))]
        gaps[improved] = np.column_stack([exit_depths[improved], depths[improved]])
        # A winding number, not a parity, because the parts of one prop overlap.
        winding_numbers[active] = np.maximum(winding_numbers[active] + np.where(is_entering, 1, -1), 0)
        exit_depths[active] = np.where(winding_numbers[active] == 0, depths[active], np.inf)
    return gaps


def render_shape_sample(renderer: SampleRenderer, camera: Camera, hits: RayHits, rng: Generator) -> ShapeSample:
    """Shade and label the `hits` of the pixel rays of `camera`, which is IMAGE_SIZE pixels square."""
    selected = np.sort(rng.integers(len(hits.faces), size=POINT_COUNT))
    pixels = camera.get_pixel_centers()[hits.hit][selected]
    rays, front = camera.compute_rays(pixels), hits.distances[selected]
    far_depth = front.max() + 2 * renderer.mesh.radius
    back_hits = renderer.ray_caster.cast_rays(camera.position + far_depth * rays, -rays)
    back = np.maximum(back_hits.scatter_values(far_depth - back_hits.distances), front)
    mean_depth, tangent = float((front + back).mean() / 2), float(np.tan(np.radians(camera.fov / 2)))
    gaps = find_longest_gaps(renderer.ray_caster, camera.position, rays)
    has_gap = np.ptp(gaps, axis=1) > MIN_GAP_LENGTH * mean_depth * tangent
    gap_fractions = np.clip((gaps - front[:, None]) / np.maximum(back - front, 1e-9)[:, None], 0, 1)
    normals = renderer.mesh.normals[np.column_stack([hits.faces[selected], back_hits.scatter_values(back_hits.faces)])]
    return ShapeSample(
        image=renderer.render_image(camera, hits, rng),
        elevation=camera.elevation,
        log_tangent=float(np.log(tangent)),
        positions=pixels * 2 / IMAGE_SIZE - 1,
        depths=(np.column_stack([front, back]) - mean_depth) / (mean_depth * tangent),
        gaps=has_gap[:, None] * gap_fractions,
        normals=normals @ camera.pose[:3, :3],
    )
