"""The paper's planner: blocks lifted from difference maps, and the candidate orbit with the most visible weight."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Pixels, compute_dot
from actr.core.cameras import FIELD_OF_VIEW, compute_direction
from actr.core.orbits import Viewpoint, find_unique_cameras
from actr.core.planning.blocks import Blocks, Grid
from actr.core.runtime.threads import map_in_threads

CONE_HALF_ANGLE = FIELD_OF_VIEW / 2
_EDGE_TOLERANCE = 1 + 1e-9
"""A segment that passes this near a block's edge touches it."""
_RAYS_PER_BATCH = 30_000


def crop_to_object(difference_maps: Floats, image: Pixels) -> Floats:
    """Crop (slab_count, height, width) `difference_maps` to the cells that the foreground of the RGBA `image` spans."""
    slices = []
    for axis in (0, 1):
        covered = np.flatnonzero(image[..., 3].any(axis=1 - axis))
        cell_size = image.shape[axis] / difference_maps.shape[1 + axis]
        slices.append(slice(int(covered[0] / cell_size), int((covered[-1] + 1) / cell_size) + 1))
    return difference_maps[:, slices[0], slices[1]]


def lift_blocks(difference_maps: Floats, reference_view: Viewpoint, box: Floats) -> Blocks:
    """Create a block for each positive cell of (slab_count, height, width) `difference_maps`, nearest slab first.

    box: (width, height, depth) that the grid fills, aligned with `reference_view` and centered on its axis.
    """
    right, up, back = reference_view.get_camera().pose[:3, :3].T
    edges = np.array([right, -up, -back]) * box[:, None]
    by_column = difference_maps.transpose(2, 1, 0)
    grid = Grid(reference_view.center - edges.sum(axis=0) / 2, edges / np.array(by_column.shape)[:, None])
    return Blocks(grid, np.argwhere(by_column > 0), by_column[by_column > 0].astype(np.float64))


class _OccupancyGrid:
    """Blocks as a dense grid, for voxel traversal of segments."""

    EMPTY, BLOCK, OUTSIDE = 0, 1, 2

    def __init__(self, cells: Array) -> None:
        low = cells.min(axis=0)
        states = np.zeros(np.ptp(cells, axis=0) + 1, np.int8)
        states[tuple((cells - low).T)] = self.BLOCK
        states = np.pad(states, 1, constant_values=self.OUTSIDE)
        self.states, self.strides = states.ravel(), np.array(states.strides)
        self.flat_indices = (cells - low + 1) @ self.strides

    def find_enclosed(self) -> Bools:
        """Return which blocks have a block on all six sides."""
        neighbors = self.flat_indices[:, None] + np.concatenate([self.strides, -self.strides])
        return (self.states[neighbors] == self.BLOCK).all(axis=1)

    def trace_segments(self, flat_indices: Array, segments: Floats) -> Bools:
        """Return which (3, n) `segments`, in cells from the block centers at `flat_indices`, touch no other block."""
        with np.errstate(divide="ignore"):
            spacing = 1 / np.abs(segments)
        steps = np.where(segments < 0, -self.strides[:, None], self.strides[:, None])
        crossing, active_indices, is_clear = (
            spacing / 2,
            np.arange(len(flat_indices)),
            np.zeros(len(flat_indices), bool),
        )
        while len(active_indices):
            nearest = crossing.min(axis=0)
            crossed = crossing <= nearest * _EDGE_TOLERANCE
            moves = steps * crossed
            state = self.states.take(flat_indices + moves.sum(axis=0))
            # Passing through an edge or a corner also touches the cells beside it.
            corner = np.flatnonzero(crossed.sum(axis=0) > 1)
            adjacent = flat_indices[corner] + np.concatenate(
                [moves[:, corner], moves[:, corner].sum(axis=0) - moves[:, corner]]
            )
            touched = (self.states[adjacent] == self.BLOCK) & (adjacent != flat_indices[corner])
            state[corner[touched.any(axis=0)]] = self.BLOCK
            state[nearest > 1] = self.OUTSIDE
            is_clear[active_indices[state == self.OUTSIDE]] = True
            continuing = np.flatnonzero(state == self.EMPTY)
            active_indices, flat_indices = (
                active_indices[continuing],
                flat_indices[continuing] + moves.take(continuing, axis=1).sum(axis=0),
            )
            crossing, spacing, steps, crossed = (
                array.take(continuing, axis=1) for array in (crossing, spacing, steps, crossed)
            )
            crossing = np.where(crossed, crossing + spacing, crossing)
        return is_clear


def compute_block_visibility(blocks: Blocks, reference_view: Viewpoint, elevations: Floats, azimuths: Floats) -> Bools:
    """Return (camera_count, block_count): the block center is in the view cone, and no other block occludes it."""
    is_visible = np.zeros((len(elevations), len(blocks.cells)), bool)
    weighted = np.flatnonzero(blocks.weights > 0)
    if not len(weighted):
        return is_visible
    occupancy = _OccupancyGrid(blocks.cells[weighted])
    exposed = ~occupancy.find_enclosed()
    targets, flat_indices = weighted[exposed], occupancy.flat_indices[exposed]
    centers, grid_centers = blocks.centers[targets] - reference_view.center, blocks.cells[targets].T + 0.5
    directions = compute_direction(elevations, azimuths)
    grid_positions = blocks.grid.to_grid(reference_view.center + reference_view.distance * directions).T

    def trace_batch(cameras: slice) -> None:
        axial_offsets = directions[cameras] @ centers.T
        squared_range = (
            reference_view.distance**2 - 2 * reference_view.distance * axial_offsets + compute_dot(centers, centers)
        )
        in_cone = reference_view.distance - axial_offsets >= np.cos(np.radians(CONE_HALF_ANGLE)) * np.sqrt(
            squared_range
        )
        segments = (grid_positions[:, cameras, None] - grid_centers[:, None]).reshape(3, -1)
        is_visible[cameras, targets] = in_cone & occupancy.trace_segments(
            np.tile(flat_indices, len(axial_offsets)), segments
        ).reshape(axial_offsets.shape)

    batch_size = max(1, _RAYS_PER_BATCH // len(targets))
    map_in_threads(trace_batch, [slice(first, first + batch_size) for first in range(0, len(directions), batch_size)])
    return is_visible


def score_candidates(blocks: Blocks, reference_view: Viewpoint, candidates: Floats) -> Floats:
    """Return the visible weight, summed over the cameras, of each of (candidate_count, view_count) `candidates`."""
    elevations, azimuths, indices = find_unique_cameras(candidates)
    return (compute_block_visibility(blocks, reference_view, elevations, azimuths) @ blocks.weights)[indices].sum(
        axis=1
    )


def select_candidate(blocks: Blocks, reference_view: Viewpoint, candidates: Floats) -> Floats:
    """Return the first of the `candidates` with the highest visibility score."""
    scores = score_candidates(blocks, reference_view, candidates)
    return candidates[np.argmax(scores >= scores.max() * (1 - 1e-12))]
