"""Meshing a solid so that it reproduces the silhouette, with the predicted shape for the parts that it lacks."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from actr.core.arrays import Bools, Floats
from actr.core.mesh import Mesh
from actr.imaging.masks import find_nearest_pixels
from actr.meshing.volume import SdfVolume
from actr.structure.fields import GridField, Sdf
from actr.structure.fusion import MIN_HALF_THICKNESS
from actr.structure.observation import PIXEL, Observation
from actr.structure.solid import Solid

RESOLUTION = 150
"""Voxels along the longest side, about. A slender prop gets up to a third more."""
BLOCK_SIZE = 3
TARGET_IOU = 0.983
ATTACHMENT_STEP_COUNT = 9
"""How far a missing part is followed inside the solid's outline, in nodes of the predicted SDF."""
MISSING_DISTANCE = 4 * PIXEL
"""Silhouette that is farther than this from the solid's outline is a part that the solid lacks."""


def _sample_band(grid: GridField, sdf: Sdf) -> Floats:
    """Return `sdf` at the nodes of `grid`: exact near its zero level, and constant in blocks elsewhere."""
    block_counts = np.array(grid.values.shape) // BLOCK_SIZE
    blocks = GridField(
        grid.origin + grid.spacing * (BLOCK_SIZE - 1) / 2, grid.spacing * BLOCK_SIZE, np.zeros(block_counts)
    )
    values = sdf(blocks.get_nodes())
    for axis in range(3):
        values = values.repeat(BLOCK_SIZE, axis)
    is_near = np.abs(values) < BLOCK_SIZE * grid.spacing
    values[is_near] = sdf(_get_points(grid, is_near))
    return values


def _get_points(grid: GridField, is_selected: Bools) -> Floats:
    indices = np.unravel_index(np.flatnonzero(is_selected), is_selected.shape)
    return np.column_stack([grid.get_axis(axis)[index] for axis, index in enumerate(indices)])


def _project_outline(observation: Observation, coordinates: Floats, distances: Floats) -> tuple[GridField, Floats]:
    """Return the image SDF of a solid's outline, and the depth of the solid at the nearest covered pixel.

    coordinates: (n, 3) frustum coordinates of the nodes near the solid's surface, and `distances` its SDF there.
    """
    image = observation.silhouette
    minima, depths = np.full(image.values.shape, 1, np.float32), np.zeros(image.values.shape, np.float32)
    pixels = image.locate_nodes(coordinates[:, :2])
    np.minimum.at(minima, pixels, distances)
    # The nodes are sparser than the pixels where the view is along a grid axis.
    is_covered = ndimage.binary_closing(minima < -0.3 * PIXEL, np.ones((3, 3)))
    if not is_covered.any():
        return image.with_values(np.ones_like(minima)), depths
    outline = np.where(
        is_covered, 0.5 - ndimage.distance_transform_edt(is_covered), ndimage.distance_transform_edt(~is_covered) - 0.5
    )
    is_minimum = distances == minima[pixels]
    depths[tuple(index[is_minimum] for index in pixels)] = coordinates[is_minimum, 2]
    smoothed = ndimage.gaussian_filter(outline.astype(np.float32), 1) * np.float32(PIXEL)
    return image.with_values(smoothed), depths[find_nearest_pixels(minima < -0.3 * PIXEL)]


def _select_tolerance(silhouette: Floats, outline: Floats) -> float:
    """Return the largest deviation from the `silhouette` SDF that the `outline` SDF may keep at TARGET_IOU."""
    for tolerance in PIXEL * np.array([2.5, 1.5, 1, 0.5]):
        is_covered = np.clip(outline, silhouette - tolerance, silhouette + tolerance) < 0
        if (is_covered & (silhouette < 0)).sum() >= TARGET_IOU * (is_covered | (silhouette < 0)).sum():
            return float(tolerance)
    return 0.0


def _trace_attachments(observation: Observation, solid: Solid, region: GridField) -> GridField:
    """Return a frustum field, negative where a missing part continues in front of or behind `solid`, up to its surface.

    region: the image distance to the missing parts.
    """
    shape = observation.shape
    is_outside = shape.values < shape.spacing / 2
    coordinates = _get_points(shape, is_outside)
    is_seed = np.zeros_like(is_outside)
    is_seed[is_outside] = region(coordinates[:, :2]) < PIXEL
    is_outside[is_outside] = solid.sdf(solid.frame.from_frustum(coordinates)) > 1.5 * shape.spacing
    attached = ndimage.binary_dilation(is_seed & is_outside, iterations=ATTACHMENT_STEP_COUNT, mask=is_outside)
    support = ndimage.gaussian_filter(ndimage.maximum_filter(attached, 5).astype(np.float32), 1)
    return shape.with_values((0.5 - support) * np.float32(3 * shape.spacing))


def _build_missing_parts(
    observation: Observation, solid: Solid, is_missing: Bools, outline: GridField, depths: Floats
) -> Sdf:
    """Return the SDF of the prediction behind the `is_missing` pixels, moved in depth until it touches `solid`."""
    image, frame = observation.silhouette, solid.frame
    nodes = image.get_nodes()
    region = image.with_values(ndimage.distance_transform_edt(~is_missing).astype(np.float32) * np.float32(PIXEL))
    is_near = (region.values < 5 * PIXEL) & (image.values < PIXEL)
    minima = observation.trace_minima(
        frame, lambda points: observation.shape(frame.to_frustum(points)), nodes[is_near]
    )[0]
    deficits = np.zeros_like(image.values)
    deficits[is_near] = np.maximum(minima - np.clip(image.values[is_near], -MIN_HALF_THICKNESS, -1.5 * PIXEL), 0)
    dilation = image.with_values(deficits).spread_maxima(1.5 * PIXEL)

    shifts = image.with_values(np.zeros_like(deficits))
    is_joint = (region.values < 4 * PIXEL) & (outline.values < 0) & (image.values < 0)
    if is_joint.any():
        positions = nodes[is_joint]

        def measure_separation(points: Floats) -> Floats:
            return np.maximum(solid.sdf(points), 0) + np.maximum(observation.shape(frame.to_frustum(points)), 0)

        def measure_part_distance(points: Floats) -> Floats:
            coordinates = frame.to_frustum(points)
            return np.maximum(observation.shape(coordinates), 0) + 0.1 * np.abs(
                coordinates[..., 2] - depths[is_joint, None]
            )

        is_apart = observation.trace_minima(frame, measure_separation, positions)[0] > PIXEL
        part_depths = frame.to_frustum(observation.trace_minima(frame, measure_part_distance, positions)[1])[:, 2]
        shifts.values[is_joint] = is_apart * (depths[is_joint] - part_depths)
        shifts = image.with_values(ndimage.gaussian_filter(shifts.values[find_nearest_pixels(is_joint)], 4))

    support = _trace_attachments(observation, solid, region)
    # A wire narrower than two voxels would break into fragments.
    half_widths = -ndimage.minimum_filter(image.values, 7)
    widened = image.with_values(image.values - np.clip(1.5 * PIXEL - half_widths, 0, PIXEL))

    def compute_sdf(points: Floats) -> Floats:
        coordinates = frame.to_frustum(points)
        distances = region.values[region.locate_nodes(coordinates[..., :2])] - 3 * PIXEL
        is_close = distances < (ATTACHMENT_STEP_COUNT + 4) * support.spacing
        coordinates = coordinates[is_close]
        positions = coordinates[:, :2]
        coordinates[:, 2] -= shifts(positions)
        part = np.maximum(observation.shape(coordinates) - dilation(positions), widened(positions))
        distances[is_close] = np.maximum(np.minimum(region(positions) - 2 * PIXEL, support(coordinates)), part)
        return distances

    return compute_sdf


def extract_mesh(observation: Observation, solid: Solid, resolution: int = RESOLUTION) -> Mesh:
    """Return a closed mesh in the object frame: `solid` cut and grown to the silhouette, with its missing parts."""
    bounds = observation.compute_bounds(solid.frame, 0.2)
    sides = np.ptp(bounds, axis=0)
    spacing = max(float(np.cbrt(sides.prod())), 0.75 * float(sides.max())) / (1.15 * resolution)
    grid = GridField.from_bounds(bounds, spacing)
    grid = grid.with_values(np.zeros(-(-np.array(grid.values.shape) // BLOCK_SIZE) * BLOCK_SIZE, np.float32))
    values = _sample_band(grid, solid.sdf)

    is_near = (values < MISSING_DISTANCE + spacing) & (values > -BLOCK_SIZE * spacing)
    coordinates, distances = solid.frame.to_frustum(_get_points(grid, is_near)), values[is_near]
    outline, depths = _project_outline(observation, coordinates, distances)
    silhouette = observation.silhouette
    is_uncovered = (silhouette.values < 0) & (outline.values > 0)
    is_far = is_uncovered & (outline.values > MISSING_DISTANCE)
    is_missing = ndimage.binary_dilation(is_far, iterations=6, mask=is_uncovered)
    tolerance = _select_tolerance(silhouette.values, np.where(is_missing, silhouette.values, outline.values))

    deficits = np.clip(outline.values - silhouette.values - tolerance, 0, MISSING_DISTANCE)
    dilation = silhouette.with_values(deficits * (is_uncovered & ~is_missing)).spread_maxima(2 * PIXEL)
    positions = coordinates[:, :2]
    values[is_near] = np.maximum(distances - dilation(positions), silhouette(positions) - tolerance)
    is_deep = values <= -BLOCK_SIZE * spacing
    if (silhouette.values[outline.values < -PIXEL] > tolerance + PIXEL).any():
        pixels = silhouette.locate_nodes(solid.frame.to_frustum(_get_points(grid, is_deep))[:, :2])
        values[is_deep] = np.maximum(values[is_deep], silhouette.values[pixels] - tolerance)
    if is_missing.any():
        values = np.minimum(
            values, _sample_band(grid, _build_missing_parts(observation, solid, is_missing, outline, depths))
        )

    (box,) = ndimage.find_objects((values < 2 * spacing).astype(np.uint8)) or [(slice(0, 1),) * 3]
    origin = grid.origin + spacing * np.array([part.start for part in box])
    volume = SdfVolume(origin, spacing, np.clip(values[box] / spacing, -3, 3))
    return volume.extract_surface(1 if solid.is_sharp else 8)
