"""What the image and the predicted mesh say about the prop, in frustum coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from actr.core.arrays import Bools, Floats, Pixels, compute_dot, normalize_vectors
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.imaging.masks import compute_silhouette_sdf, find_nearest_pixels
from actr.imaging.resampling import resize_square
from actr.structure.fields import GridField, Sdf
from actr.structure.frame import ObjectFrame

IMAGE_SIZE = 256
PIXEL = 2 / IMAGE_SIZE
SDF_RESOLUTION = 68
"""Nodes of the predicted SDF along the longest side of the prop."""
MARGIN = 0.12
"""How far a fitted solid may extend beyond the bounds of the prediction."""
SAMPLE_COUNT, CONTOUR_COUNT, INTERIOR_COUNT = 1500, 600, 900
MAX_CROSSING_COUNT = 12
RAY_STEP_COUNT = 44


@dataclass(frozen=True, eq=False)
class Observation:
    frame: ObjectFrame
    """The predicted camera, with the world frame as the object frame."""
    elevation_deviation: float
    """The standard deviation of the predicted elevation in degrees, or 0 if the user gave it."""
    silhouette: GridField
    """The signed distance to the silhouette over (x, y)."""
    shape: GridField
    """The signed distance to the predicted surface over (x, y, depth)."""
    front_depth: GridField
    """The predicted depth of the visible surface over (x, y), continued outside the silhouette."""
    samples: Floats
    """(n, 3) frustum coordinates, uniform on the predicted surface, in random order."""
    normals: Floats
    """(n, 3) world normals at `samples`."""
    contour: Floats
    """(n, 2) positions on the boundary of the silhouette."""
    interior: Floats
    """(n, 2) positions, uniform inside the silhouette."""
    hull_points: Floats
    """(n, 3) frustum coordinates, dense enough on the predicted surface to give its bounds in any frame."""

    def compute_bounds(self, frame: ObjectFrame, margin: float = MARGIN) -> Floats:
        """Return the (2, 3) corners of the box around the prediction in `frame`, grown by `margin`."""
        points = frame.from_frustum(self.hull_points)
        return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])

    def sample_cone(self, frame: ObjectFrame, points: Floats) -> Floats:
        """Return the image distance of (..., 3) object `points` to the silhouette: the SDF of its viewing cone."""
        return self.silhouette(frame.to_frustum(points)[..., :2])

    def sample_rays(self, frame: ObjectFrame, positions: Floats, step_count: int) -> Floats:
        """Return (n, step_count, 3) object points on the rays through (n, 2) image `positions`, across the prop."""
        near, far = (
            frame.from_frustum(np.column_stack([positions, np.full(len(positions), depth, np.float32)]))[:, None]
            for depth in self.shape.get_axis(2)[[0, -1]]
        )
        return near + (far - near) * np.linspace(0, 1, step_count, dtype=np.float32)[:, None]

    def trace_minima(self, frame: ObjectFrame, sdf: Sdf, positions: Floats) -> tuple[Floats, Floats]:
        """Return the (n,) minima of `sdf` on the rays through (n, 2) image `positions`, and their (n, 3) points."""
        rows, coarse = np.arange(len(positions)), self.sample_rays(frame, positions, RAY_STEP_COUNT)
        best, steps = coarse[rows, sdf(coarse).argmin(axis=1), None], coarse[:, 1:2] - coarse[:, :1]
        points = best + steps * np.linspace(-0.75, 0.75, 7, dtype=np.float32)[:, None]
        values = sdf(points)
        indices = values.argmin(axis=1)
        return values[rows, indices], points[rows, indices]


def _to_frustum(points: Floats, camera: Camera, reference_view: Viewpoint) -> Floats:
    local, tangent = camera.to_local(points), np.tan(np.radians(reference_view.fov / 2))
    depth = -local[:, 2:]
    coordinates = np.hstack([local[:, :2] / depth, depth / reference_view.distance - 1]) / tangent
    return coordinates.astype(np.float32)


def _voxelize_mesh(mesh: Mesh, reference_view: Viewpoint, grid: GridField) -> Bools:
    """Return which nodes of the frustum `grid` are inside `mesh`, by counting crossings along each camera ray."""
    camera, tangent = reference_view.get_camera(), np.tan(np.radians(reference_view.fov / 2))
    x, y = np.meshgrid(grid.get_axis(0), grid.get_axis(1), indexing="ij")
    rays = np.column_stack([x.ravel() * tangent, y.ravel() * tangent, -np.ones(x.size)]) @ camera.pose[:3, :3].T
    node_depths = reference_view.distance * (1 + tangent * grid.get_axis(2))
    crossings = np.zeros((len(rays), len(node_depths) + 1), np.int8)
    ray_caster, depths, active_indices = RayCaster(mesh), np.zeros(len(rays)), np.arange(len(rays))
    for _ in range(MAX_CROSSING_COUNT):
        directions = rays[active_indices]
        hits = ray_caster.cast_rays(camera.position + depths[active_indices, None] * directions, directions)
        active_indices = active_indices[hits.hit]
        if not len(active_indices):
            break
        depths[active_indices] += hits.distances + 1e-4 * mesh.size
        is_entering = compute_dot(mesh.normals[hits.faces], rays[active_indices]) < 0
        crossings[active_indices, np.searchsorted(node_depths, depths[active_indices])] += 2 * is_entering - 1
    winding_numbers = crossings.cumsum(axis=1, dtype=np.int8)
    # A ray that misses an exit, as at a silhouette edge, would be inside to the end of the grid.
    return (winding_numbers[:, :-1] > np.maximum(winding_numbers[:, -1:], 0)).reshape(grid.values.shape)


def _compute_sdf(grid: GridField, points: Floats, normals: Floats, is_inside: Bools) -> Floats:
    """Return the signed distances of the nodes of `grid` to the surface with dense (n, 3) `points` and `normals`."""
    point_indices = np.full(grid.values.shape, -1, np.int32)
    point_indices[grid.locate_nodes(points)] = np.arange(len(points))
    nearest = point_indices[find_nearest_pixels(point_indices >= 0)]
    offsets = grid.get_nodes() - points.take(nearest, axis=0)
    # Each voxel keeps one point, which stands for a disk of the tangent plane.
    plane_distances = compute_dot(offsets, normals.take(nearest, axis=0))
    disk_distances = np.sqrt(np.maximum(compute_dot(offsets, offsets) - 0.7 * grid.spacing**2, plane_distances**2))
    return ndimage.gaussian_filter(np.where(is_inside, -disk_distances, disk_distances), 0.6)


def _sample_silhouette(silhouette: GridField, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Return (n, 2) positions on the boundary of `silhouette`, and (m, 2) inside it."""
    nodes, distances = silhouette.get_nodes(), silhouette.values
    is_boundary = np.abs(distances) < 0.6 * PIXEL
    gradients = normalize_vectors(np.stack(np.gradient(distances), axis=-1)[is_boundary])
    contour = nodes[is_boundary] - distances[is_boundary, None] * gradients
    return random.permutation(contour)[:CONTOUR_COUNT], random.permutation(nodes[distances < 0])[:INTERIOR_COUNT]


def build_observation(mesh: Mesh, reference_view: Viewpoint, image: Pixels, elevation_deviation: float) -> Observation:
    """Sample the closed world-frame `mesh`, and the square RGBA `image` that `reference_view` took."""
    camera, random = reference_view.get_camera(), np.random.default_rng(0)
    distances = compute_silhouette_sdf(resize_square(image, 2 * IMAGE_SIZE)[..., 3])
    distances = distances.reshape(IMAGE_SIZE, 2, IMAGE_SIZE, 2).mean(axis=(1, 3))[::-1].T * np.float32(PIXEL / 2)
    silhouette = GridField(np.full(2, PIXEL / 2 - 1, np.float32), PIXEL, np.ascontiguousarray(distances))

    faces, barycentrics = mesh.sample_surface(60_000)
    order = random.permutation(len(faces))
    world_points, normals = mesh.compute_points(faces, barycentrics)[order], mesh.normals[faces[order]]
    points = _to_frustum(world_points, camera, reference_view)
    displaced = _to_frustum(world_points + 0.01 * mesh.size * normals, camera, reference_view)
    low, high = points.min(axis=0), points.max(axis=0)
    grid = GridField.from_bounds([low - MARGIN, high + MARGIN], float((high - low).max()) / SDF_RESOLUTION)
    is_inside = _voxelize_mesh(mesh, reference_view, grid)
    shape = grid.with_values(_compute_sdf(grid, points, normalize_vectors(displaced - points), is_inside))

    front_depth = GridField(grid.origin[:2], grid.spacing, np.full(grid.values.shape[:2], np.inf, np.float32))
    np.minimum.at(front_depth.values, front_depth.locate_nodes(points[:, :2]), points[:, 2])
    return Observation(
        ObjectFrame(reference_view.elevation, float(np.log(np.tan(np.radians(reference_view.fov / 2))))),
        elevation_deviation,
        silhouette,
        shape,
        front_depth.with_values(front_depth.values[find_nearest_pixels(np.isfinite(front_depth.values))]),
        points[:SAMPLE_COUNT],
        normals[:SAMPLE_COUNT],
        *_sample_silhouette(silhouette, random),
        points[:8000],
    )
