"""Packing flattened charts into the unit square by their outlines.

The scale is fixed first, from a target fraction of the atlas. Charts are placed from the largest down, each where its
outline touches most of what is already there, and a chart that fits nowhere is cut in two.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints, compute_norm
from actr.core.geometry.rasterization import compute_signed_areas, rasterize_uv
from actr.core.geometry.topology import cut_between_labels, group_by_label, label_face_components, select_twins

ATTEMPTS = ((0.72, 256, 0.835), (0.72, 400, 0.86), (0.64, 256, 0.86), (0.56, 256, 0.86), (0.48, 256, 0.86))
"""Tried in turn: the fraction of the atlas, the cells along it, and the fraction with padding above which the attempt
is skipped. Charts are at least one cell apart, so a finer grid suits long outlines, but is slower."""
MAX_CUT_COUNT = 50
MAX_SHRUNK_FRACTION = 0.025
"""Small charts and single faces that fit nowhere may shrink, and give up this fraction of the total area in all."""
MAX_OUTLINE_CHART_COUNT = 500
"""More charts than this are packed by their bounding boxes."""
COLLISION_PENALTY = 1e5


def _build_rotation(angle: float) -> Floats:
    """Return the (2, 2) matrix that rotates row vectors by `angle` radians."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


@dataclass(frozen=True, eq=False)
class Chart:
    face_indices: Ints
    """(n) sorted indices into the mesh's faces."""
    twins: Ints
    """(3 n) opposite half-edges within the chart, -1 on its outline."""
    uv: Floats
    """(n, 3, 2) at the surface's scale."""

    @cached_property
    def area(self) -> float:
        return float(np.abs(compute_signed_areas(self.uv)).sum())

    @cached_property
    def outline(self) -> Floats:
        """(m, 2, 2): the ends of each boundary edge."""
        return np.stack([self.uv, np.roll(self.uv, -1, axis=1)], axis=2).reshape(-1, 2, 2)[self.twins < 0]

    @cached_property
    def bounding_box(self) -> tuple[float, Floats]:
        """The rotation in radians that minimizes the bounding box with its long side along u, and the (2) sides."""
        edges = self.outline[:, 1] - self.outline[:, 0]
        longest = edges[np.argsort(-compute_norm(edges))[:4]]
        angles = np.append(-np.arctan2(longest[:, 1], longest[:, 0]), np.radians(np.arange(0, 90, 3)))
        rotated = np.exp(1j * angles)[:, None] * (self.outline[:, 0] @ [1, 1j])
        sides = np.column_stack([np.ptp(rotated.real, axis=1), np.ptp(rotated.imag, axis=1)])
        best = int(sides.prod(axis=1).argmin())
        return float(angles[best] + np.pi / 2 * (sides[best, 1] > sides[best, 0])), np.sort(sides[best])[::-1]


def bisect_faces(twins: Ints, coordinates: Floats, areas: Floats) -> list[Ints]:
    """Return two or more connected groups of the faces of a connected chart with at least two faces.

    The chart is cut at the mean of the (n) `coordinates`, weighted by the (n) `areas`. `twins` is its connectivity.
    """
    sides = coordinates > np.average(coordinates, weights=areas + 1e-30)
    neighbors = np.where(twins < 0, np.arange(len(twins)), twins).reshape(-1, 3) // 3
    for side in (True, False) * 2:
        # A face with two neighbors on the other side is a spike in the seam.
        sides = np.where((sides[neighbors] == side).sum(axis=1) >= 2, side, sides) if len(sides) > 20 else sides
    if sides.all() or not sides.any():
        sides = np.arange(len(sides)) == coordinates.argmax()
    for side in (True, False):
        labels = label_face_components(cut_between_labels(twins, sides.astype(int)))
        main_label = np.bincount(labels, (areas + 1e-30) * (sides == side)).argmax()
        sides = (labels == main_label) == side
    return group_by_label(label_face_components(cut_between_labels(twins, sides.astype(int))))


def _cut_chart(chart: Chart) -> list[Chart]:
    """Return the parts of `chart` after a cut across its long side."""
    coordinates = chart.uv.mean(axis=1) @ _build_rotation(chart.bounding_box[0])[:, 0]
    groups = bisect_faces(chart.twins, coordinates, np.abs(compute_signed_areas(chart.uv)))
    return [Chart(chart.face_indices[group], select_twins(chart.twins, group), chart.uv[group]) for group in groups]


def _sample_chart(chart: Chart, scale: float) -> Floats:
    """Return (m, 2) points that cover `chart` at `scale` cells per unit, one cell apart and densely on the outline."""
    starts, ends = chart.outline.swapaxes(0, 1) * scale
    counts = (compute_norm(ends - starts) * 4).astype(int) + 1
    edges = np.repeat(np.arange(len(counts)), counts)
    fractions = (np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges]) / counts[edges]
    interior = [np.column_stack([texels.columns, texels.rows]) + 0.5 for texels in rasterize_uv(chart.uv * scale, 1)]
    return np.concatenate([starts[edges] + fractions[:, None] * (ends - starts)[edges], *interior])


def _find_placement(chart: Chart, scale: float, spectrum: Array) -> tuple[Floats, Bools, Ints] | None:
    """Return the chart's (n, 3, 2) UVs in cells, its mask and the mask's (2) offset; None if it fits nowhere.

    spectrum: the real FFT of the square occupancy grid, whose first row and column are the atlas border.
    """
    grid_size, points, (box_angle, box_sides) = len(spectrum), _sample_chart(chart, scale), chart.bounding_box
    cell_count = chart.area * scale**2
    is_rectangular = chart.area > 0.85 * box_sides.prod()
    angles = range(0, 360, 45 if cell_count > 1000 and not is_rectangular else 90) if cell_count > 60 else (0, 90)
    best_contact, placement = -1.0, None
    for angle in angles:
        rotation = _build_rotation(box_angle + np.radians(angle))
        u, v = rotation.T @ points.T
        origin = np.array([u.min(), v.min()])
        rows, columns = (u - origin[0]).astype(int), (v - origin[1]).astype(int)
        if max(rows.max(), columns.max()) + 3 > grid_size:
            continue
        # Two cells a side for each point keep half a cell free around the outline. Two more measure the contact.
        mask = np.zeros((rows.max() + 6, columns.max() + 6), bool)
        mask[rows + 2, columns + 2] = True
        mask[1:] |= mask[:-1]
        mask[:, 1:] |= mask[:, :-1]
        ring = mask.astype(np.float64)
        for axis in (0, 1, 0, 1):
            ring = (ring + np.roll(ring, 1, axis) + np.roll(ring, -1, axis)) / 3
        kernel = np.fft.rfft2(np.where(mask, -COLLISION_PENALTY, ring), (grid_size, grid_size))
        contacts = np.fft.irfft2(spectrum * kernel.conj(), (grid_size, grid_size))
        index = int(contacts.argmax())
        # Charts that are square to the atlas are easier to paint, so they win a close decision.
        contact = float(contacts.flat[index]) * (1.15 if angle % 90 == 0 else 1)
        if contact > best_contact:
            offset = (np.array(divmod(index, grid_size)) + 2) % grid_size
            uv = chart.uv * scale @ rotation - origin + offset + 0.5
            best_contact, placement = contact, (uv, mask[2:-2, 2:-2], offset)
    return placement


def _pack_outlines(charts: list[Chart], grid_size: int, scale: float) -> Floats | None:
    """Return (face_count, 3, 2) UVs at `scale` cells per unit, or None if that takes too many cuts or shrinking."""
    uv = np.zeros((sum(len(chart.uv) for chart in charts), 3, 2))
    occupied = np.zeros((grid_size, grid_size))
    occupied[0] = occupied[:, 0] = 1
    serial_numbers, total_area = count(), sum(chart.area for chart in charts)
    cut_budget, area_budget = MAX_CUT_COUNT, MAX_SHRUNK_FRACTION * total_area
    queue = sorted((-chart.area, next(serial_numbers), chart) for chart in charts)
    while queue:
        chart, spectrum = heapq.heappop(queue)[2], np.fft.rfft2(occupied)
        can_cut = cut_budget > 0 and len(chart.uv) > 1
        factors = (1.0, 0.85, 0.7, 0.5) if not can_cut else (1.0, 0.85) if chart.area < 0.004 * total_area else (1.0,)
        for factor in factors:
            area_loss = (1 - factor**2) * chart.area
            if area_loss <= area_budget and (placement := _find_placement(chart, factor * scale, spectrum)):
                uv[chart.face_indices], mask, (row, column) = placement
                occupied[row : row + mask.shape[0], column : column + mask.shape[1]] += mask
                area_budget -= area_loss
                break
        else:
            if not can_cut:
                return None
            cut_budget -= 1
            for part in _cut_chart(chart):
                heapq.heappush(queue, (-part.area, next(serial_numbers), part))
    return (uv - 1) / (grid_size - 1)


def _pack_boxes(charts: list[Chart], grid_size: int) -> Floats:
    """Return (face_count, 3, 2) UVs with the charts' bounding boxes on shelves, about one cell apart."""
    sides = np.array([chart.bounding_box[1] for chart in charts])
    width = max(float(np.sqrt(1.2 * sides.prod(axis=1).sum())), float(sides.max()))
    gap = width / max(grid_size, 4 * len(charts) ** 0.5)
    width = max(float(np.sqrt(1.05 * (sides + gap).prod(axis=1).sum())), float(sides.max()) + gap)
    uv, u, v, shelf_height = np.zeros((sum(len(chart.uv) for chart in charts), 3, 2)), 0.0, 0.0, 0.0
    for index in np.argsort(-sides[:, 1]):
        if u + sides[index, 0] + gap > width:
            u, v, shelf_height = 0.0, v + shelf_height, 0.0
        rotated = charts[index].uv @ _build_rotation(charts[index].bounding_box[0])
        uv[charts[index].face_indices] = rotated - rotated.min(axis=(0, 1)) + (u + gap / 2, v + gap / 2)
        u, shelf_height = u + sides[index, 0] + gap, max(shelf_height, sides[index, 1] + gap)
    return uv / (uv.max() + gap / 2)


def pack_charts(charts: list[Chart], texture_size: int) -> Floats:
    """Return (face_count, 3, 2) UVs in the unit square, with `charts` at one scale except for a few small ones.

    The charts are at least 2 texels apart, unless there are thousands.
    """
    area = sum(chart.area for chart in charts)
    perimeter = sum(compute_norm(chart.outline[:, 1] - chart.outline[:, 0]).sum() for chart in charts)
    box_uv, previous_attempt = _pack_boxes(charts, min(ATTEMPTS[0][1], texture_size // 2)), None
    box_fraction = np.abs(compute_signed_areas(box_uv)).sum()
    for fraction, max_grid_size, max_padded_fraction in ATTEMPTS if len(charts) <= MAX_OUTLINE_CHART_COUNT else ():
        grid_size = min(max_grid_size, texture_size // 2)
        scale = (grid_size - 1) * np.sqrt(fraction / area)
        padded_fraction = fraction + (perimeter * scale + 4 * len(charts)) / grid_size**2
        if (
            fraction > box_fraction
            and padded_fraction <= max_padded_fraction
            and (fraction, grid_size) != previous_attempt
        ):
            uv, previous_attempt = _pack_outlines(charts, grid_size, scale), (fraction, grid_size)
            if uv is not None:
                return uv
    return box_uv
