"""Solids that sweep a 2D profile: lathes, with a round or a polygonal section, and extrusions.

The silhouette bounds a profile from outside, as the intersection of the viewing cone over the whole sweep. Inside
that hull, the profile follows the mean of the predicted SDF over the sweep.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from actr.core.arrays import Floats
from actr.core.geometry.symmetry import Symmetry
from actr.structure.fields import GridField, Sdf
from actr.structure.flattening import BASE, TOP, flatten_end
from actr.structure.frame import ObjectFrame
from actr.structure.fusion import MAX_DILATION, MIN_HALF_THICKNESS, get_group, sample_mean_shape, transform_points
from actr.structure.observation import PIXEL, Observation
from actr.structure.solid import MAX_SURFACE_ERROR, Solid
from actr.structure.symmetry_fitting import REVOLUTION

COARSE_SPACING, FINE_SPACING = 3.5 * PIXEL, 1.3 * PIXEL
SEARCH_DILATION = 0.06
"""During a search, the mean predicted profile is dilated by this much, so that the hull decides the outline."""
MAX_CONTOUR_ERROR = 4 * PIXEL
FACET_COUNTS = (4, 6, 8)
MAX_FACET_ERROR_RATIO, MIN_FACET_GAIN = 0.7, 0.25 * PIXEL
"""A polygonal section must reduce the contour error of the round one by this ratio and this distance."""

ProfileMap = Callable[[Floats], Floats]
"""Maps (..., 3) object points to (..., 2) profile coordinates."""


def _measure_contour_error(observation: Observation, frame: ObjectFrame, sdf: Sdf) -> float:
    minima, _ = observation.trace_minima(frame, sdf, observation.contour[:200])
    return float(np.minimum(np.abs(minima), MAX_CONTOUR_ERROR).mean())


def _flatten_ends(observation: Observation, frame: ObjectFrame, body: Sdf, hull: Sdf, ends: tuple[int, ...]) -> Sdf:
    for end in ends:
        body = flatten_end(observation, frame, body, hull, end)
    return body


def _dilate_profile(
    observation: Observation, frame: ObjectFrame, mean: GridField, to_profile: ProfileMap, hull: Sdf
) -> GridField:
    """Return the `mean` profile, grown where it falls short of a part of the silhouette that `hull` reaches."""
    positions = np.concatenate([observation.contour, observation.interior[:300]])
    minima, points = observation.trace_minima(
        frame, lambda points: mean(to_profile(points)) + 5 * np.maximum(hull(points), 0), positions
    )
    coordinates = to_profile(points)
    is_reached = (hull(points) < 1.5 * PIXEL) & (minima < 1.5 * MAX_DILATION)
    deficits = mean(coordinates) + MIN_HALF_THICKNESS / 2
    dilation = mean.with_values(np.zeros_like(mean.values))
    np.maximum.at(dilation.values, dilation.locate_nodes(coordinates[is_reached]), deficits[is_reached])
    return mean.with_values(mean.values - dilation.spread_maxima(0.06).values)


@dataclass(frozen=True)
class _Lathe:
    """A sweep about Z. A polygonal section has a corner on +X, and its radius is that of its corners."""

    frame: ObjectFrame
    facet_count: int = 0

    def _compute_radius_scale(self, angles: Floats) -> Floats:
        if not self.facet_count:
            return np.ones_like(angles)
        half_sector = np.pi / self.facet_count
        return np.cos(angles % (2 * half_sector) - half_sector) / float(np.cos(half_sector))

    def to_profile(self, points: Floats) -> Floats:
        x, y, z = np.moveaxis(points, -1, 0)
        radii = np.sqrt(x * x + y * y)
        return np.stack([radii * self._compute_radius_scale(np.arctan2(y, x)) if self.facet_count else radii, z], -1)

    def build_grid(self, observation: Observation, spacing: float) -> GridField:
        bounds = observation.compute_bounds(self.frame)
        return GridField.from_bounds(
            np.array([(0, bounds[0, 2]), (1.1 * np.abs(bounds[:, :2]).max(), bounds[1, 2])]), spacing
        )

    def sweep_nodes(self, grid: GridField, step_count: int) -> Floats:
        """Return the (step_count, *grid.shape, 3) positions of the nodes of the profile `grid` around the axis."""
        angles = np.linspace(0, 2 * np.pi, step_count, endpoint=False, dtype=np.float32)[:, None, None]
        radii, heights = np.moveaxis(grid.get_nodes(), -1, 0)
        radii = radii / self._compute_radius_scale(angles)
        return np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)

    def compute_hull(self, observation: Observation, grid: GridField, step_count: int) -> Floats:
        hull: Floats = observation.sample_cone(self.frame, self.sweep_nodes(grid, step_count)).max(axis=0)
        return hull

    def compute_mean(self, observation: Observation) -> GridField:
        grid = self.build_grid(observation, COARSE_SPACING)
        return grid.with_values(sample_mean_shape(observation, self.frame, list(self.sweep_nodes(grid, 24)))[0])

    def measure_error(self, observation: Observation, mean: GridField) -> float:
        profile = mean.with_values(np.maximum(self.compute_hull(observation, mean, 24), mean.values - SEARCH_DILATION))
        return _measure_contour_error(observation, self.frame, lambda points: profile(self.to_profile(points)))


def _refine_lathe(observation: Observation, lathe: _Lathe) -> tuple[float, _Lathe]:
    """Return the least contour error near `lathe`, over the axis position, elevation and facet angle, and its lathe."""
    mean = lathe.compute_mean(observation)

    def move_lathe(steps: Floats) -> _Lathe:
        frame = lathe.frame.rotate_about_origin(-lathe.frame.yaw)
        frame = replace(
            frame,
            offset_x=frame.offset_x + 1.5 * PIXEL * float(steps[0]),
            elevation=frame.elevation + 0.5 * observation.elevation_deviation * float(steps[1]),
        )
        return replace(lathe, frame=frame.rotate_about_origin(lathe.frame.yaw + 5 * float(steps[2:].sum())))

    def compute_cost(steps: Floats) -> float:
        return move_lathe(steps).measure_error(observation, mean) + 0.02 * PIXEL * float(steps[1]) ** 2

    count = 3 if lathe.facet_count else 2
    options = {"initial_simplex": np.eye(count + 1, count), "maxfev": 7 * count}
    solution = minimize(compute_cost, np.zeros(count), method="Nelder-Mead", options=options)
    return float(solution.fun), move_lathe(solution.x)


def _search_lathe(observation: Observation, frame: ObjectFrame) -> _Lathe:
    error, lathe = _refine_lathe(observation, _Lathe(frame))
    if error < 2 * MIN_FACET_GAIN:
        return lathe
    mean = lathe.compute_mean(observation)
    polygons = [
        _Lathe(lathe.frame.rotate_about_origin(90 * phase / count - lathe.frame.yaw), count)
        for count in FACET_COUNTS
        for phase in range(4)
    ]
    best_polygon = min(polygons, key=lambda polygon: polygon.measure_error(observation, mean))
    polygon_error, polygon = _refine_lathe(observation, best_polygon)
    return polygon if polygon_error < min(MAX_FACET_ERROR_RATIO * error, error - MIN_FACET_GAIN) else lathe


def fit_lathe(observation: Observation, frame: ObjectFrame, is_axis_fixed: bool = False) -> Solid:
    """Return a lathe about the Z axis of `frame`. Unless `is_axis_fixed`, the axis and the section are refined."""
    lathe = _Lathe(frame) if is_axis_fixed else _search_lathe(observation, frame)
    grid = lathe.build_grid(observation, FINE_SPACING)
    hull_profile = grid.with_values(ndimage.gaussian_filter(lathe.compute_hull(observation, grid, 48), 1.4) - PIXEL / 2)

    def hull(points: Floats) -> Floats:
        return hull_profile(lathe.to_profile(points))

    mean = _dilate_profile(observation, lathe.frame, lathe.compute_mean(observation), lathe.to_profile, hull)
    body = _flatten_ends(observation, lathe.frame, lambda points: mean(lathe.to_profile(points)), hull, (BASE, TOP))
    profile = grid.with_values(np.maximum(body(lathe.sweep_nodes(grid, 1)[0]), hull_profile.values))
    description = "faceted lathe" if lathe.facet_count else "surface of revolution"
    symmetry = replace(REVOLUTION, order=lathe.facet_count)
    return Solid(description, lathe.frame, lambda points: profile(lathe.to_profile(points)), symmetry)


def _search_extrusion(
    observation: Observation, frame: ObjectFrame, mean: GridField, cones: Floats, axis: int, is_centered: bool
) -> tuple[float, float, float]:
    """Return the error and the two ends of the best extrusion along `axis` of the 3D `mean` SDF, inside `cones`."""
    others = [index for index in range(3) if index != axis]
    samples, positions = frame.from_frustum(observation.samples[:500]), mean.get_axis(axis)
    mean_slices, cone_slices = np.moveaxis(mean.values, axis, 0), np.moveaxis(cones, axis, 0)

    def measure_error(ends: tuple[int, int]) -> float:
        first, last = ends
        if not 0 <= first < last < len(positions):
            return np.inf
        hull, body = cone_slices[first : last + 1].max(axis=0), mean_slices[first : last + 1].mean(axis=0)

        def build_sdf(dilation: float) -> Sdf:
            profile = GridField(mean.origin[others], mean.spacing, np.maximum(hull, body - dilation))
            return lambda points: np.maximum(
                profile(points[..., others]), _compute_slab_sdf(points[..., axis], positions[first], positions[last])
            )

        surface_error = np.minimum(np.abs(build_sdf(0)(samples)), MAX_SURFACE_ERROR).mean()
        return _measure_contour_error(observation, frame, build_sdf(SEARCH_DILATION)) + 0.3 * float(surface_error)

    low, high = np.percentile(samples[:, axis], [6, 94])
    limits = np.array([-1, 1]) * (high - low) / 2 if is_centered else np.array([low, high])
    first, last = np.rint((limits - positions[0]) / mean.spacing).astype(int).tolist()
    errors = {(first, last): measure_error((first, last))}
    moves = [(-1, 1), (1, -1)] if is_centered else [(-1, 0), (1, 0), (0, -1), (0, 1)]
    for step in (2, 2, 1):
        for ends in ((first + step * first_move, last + step * last_move) for first_move, last_move in moves):
            errors[ends] = errors[ends] if ends in errors else measure_error(ends)
        first, last = min(errors, key=errors.__getitem__)
    first, last = np.clip([first, last], 0, len(positions) - 1)
    return min(errors.values()), float(positions[first]), float(positions[last])


def _compute_slab_sdf(coordinates: Floats, low: float, high: float) -> Floats:
    return np.maximum(low - coordinates, coordinates - high)


def fit_extrusion(observation: Observation, frame: ObjectFrame, symmetry: Symmetry | None) -> Solid:
    """Return the best extrusion along an axis of `frame`, which also has the mirror `symmetry` if one is given."""
    group, bounds = get_group(symmetry), observation.compute_bounds(frame)
    grid = GridField.from_bounds(bounds, float(np.ptp(bounds, axis=0).max()) / 48)
    values, cones = sample_mean_shape(observation, frame, [transform_points(grid.get_nodes(), m) for m in group])
    searches = [
        _search_extrusion(observation, frame, grid.with_values(values), cones, axis, axis == 0 and symmetry is not None)
        for axis in range(3)
    ]
    axis = int(np.argmin([error for error, _, _ in searches]))
    (_, low, high), others = searches[axis], [index for index in range(3) if index != axis]

    def sweep_nodes(profile: GridField, step_count: int) -> list[Floats]:
        nodes = profile.get_nodes()
        slices = [np.insert(nodes, axis, position, axis=-1) for position in np.linspace(low, high, step_count)]
        return [transform_points(points, matrix) for points in slices for matrix in group]

    coarse, fine = (GridField.from_bounds(bounds[:, others], spacing) for spacing in (COARSE_SPACING, FINE_SPACING))
    fine_cones = observation.sample_cone(frame, np.array(sweep_nodes(fine, 7))).max(axis=0)
    hull_profile = fine.with_values(ndimage.gaussian_filter(fine_cones, 1.5) - PIXEL)

    def hull(points: Floats) -> Floats:
        return np.maximum(hull_profile(points[..., others]), _compute_slab_sdf(points[..., axis], low, high))

    mean = coarse.with_values(
        sample_mean_shape(observation, frame, sweep_nodes(coarse, 9)[len(group) : -len(group)])[0]
    )
    mean = _dilate_profile(observation, frame, mean, lambda points: points[..., others], hull)
    if symmetry is not None and axis != 0:
        mean = mean.with_values(np.minimum(mean.values, mean(mean.get_nodes() * np.array([-1, 1], np.float32))))
    ends = () if axis == 2 else (BASE, TOP)
    body = _flatten_ends(observation, frame, lambda points: mean(points[..., others]), hull, ends)
    return Solid("extrusion", frame, lambda points: np.maximum(body(points), hull(points)), symmetry)
