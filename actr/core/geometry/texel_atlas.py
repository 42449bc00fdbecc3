"""The UV tiles of a mesh's layouts, with an index from any set of texels to the surface points on them.

A texel is identified by its flat index in a (tiles, resolution, resolution) array whose row 0 is at the bottom.
The index holds spans, not texels, and faces with identical UVs share theirs, so stacked UVs cost little.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints
from actr.core.geometry.rasterization import (
    compute_barycentrics,
    compute_extents,
    compute_signed_areas,
    compute_spans,
    expand_ranges,
    split_batches,
)
from actr.core.runtime.threads import map_in_threads

MAX_TEXELS, MAX_SPANS = 2**27, 2**25
"""Over all tiles. They bound the memory; beyond either, the resolution is halved."""
MAX_TILE_COORDINATE = 2**15
_SPANS_PER_BATCH = 30_000


def _encode_tiles(layouts: Ints, u: Ints, v: Ints) -> Ints:
    return (layouts.astype(np.int64) << 34) + (u + MAX_TILE_COORDINATE << 17) + v + MAX_TILE_COORDINATE


def _find_distinct_values(values: Ints) -> Ints:
    """Like `np.unique`, but faster where equal values come in runs."""
    return np.unique(values[np.flatnonzero(np.diff(values, prepend=-1))])


def _group_copies(uv: Floats, layouts: Ints) -> tuple[Ints, Ints]:
    """Group faces by a 64-bit hash of their UVs and layout. Return the faces by group, and each group's first index."""
    hashes = layouts.astype(np.uint64)
    for words in np.ascontiguousarray(uv).reshape(len(uv), 6).view(np.uint64).T:
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + words
    order = np.argsort(hashes)
    sorted_hashes = hashes.take(order)
    return order, np.flatnonzero(np.concatenate([[True], sorted_hashes[1:] != sorted_hashes[:-1]]))


@dataclass(frozen=True, eq=False)
class PointBatch:
    """Some of the surface points on the queried texels, before they are expanded."""

    spans: Ints
    first_queries: Ints
    query_counts: Ints
    """For each span, the range of the queried texels that lie in it."""
    copies: range
    """Which of the faces that share each span."""


class TexelAtlas:
    def __init__(self, uv: Floats, layouts: Ints, repeats: Bools, resolution: int) -> None:
        """Index (faces, 3, 2) `uv` in the (faces) `layouts`, of which those that `repeats` marks wrap around.

        `self.resolution` is `resolution`, or less if that does not fit. Call `build_index` before anything else.
        """
        self._has_tiles = ~repeats
        self._copy_faces: Ints = np.arange(len(uv))
        self._copy_starts: Ints = self._copy_faces
        areas = np.abs(compute_signed_areas(uv))
        if areas.sum(dtype=np.float64) > 1.01 * len(repeats):
            self._copy_faces, self._copy_starts = _group_copies(uv, layouts)
        self._copy_counts = np.diff(self._copy_starts, append=len(uv))
        if len(self._copy_starts) < len(uv):
            # The order of the faces keeps rays coherent.
            first_faces = np.minimum.reduceat(self._copy_faces, self._copy_starts)
            order = np.argsort(first_faces)
            self._copy_starts, self._copy_counts = self._copy_starts[order], self._copy_counts[order]
            uv, layouts, areas = (values[first_faces[order]] for values in (uv, layouts, areas))
        else:
            self._copy_faces = self._copy_starts = np.arange(len(uv))
        self._uv, self._layouts = uv, layouts
        self._is_in_unit_square = bool(uv.min() >= 0 and uv.max() <= 1)
        minima, maxima = compute_extents(uv)
        self._span_costs = (maxima[:, 1] - minima[:, 1]).astype(np.float64) + areas * (not self._is_in_unit_square)
        tile_count, span_cost = self._estimate_tile_count(minima, maxima), self._span_costs.sum()
        while resolution > 1 and (tile_count * resolution**2 > MAX_TEXELS or span_cost * resolution > MAX_SPANS):
            resolution //= 2
        self.resolution = resolution

    def _estimate_tile_count(self, minima: Floats, maxima: Floats) -> int:
        """Return an upper bound, given the (faces, 2) extents of the UVs."""
        if self._is_in_unit_square or not self._has_tiles.any():
            return len(_find_distinct_values(self._layouts))
        has_tiles = self._has_tiles[self._layouts][:, None]
        first = np.floor(minima).astype(np.int64) * has_tiles
        sizes = np.maximum(np.ceil(maxima).astype(np.int64) * has_tiles - first, 1)
        counts = sizes[:, 0] * sizes[:, 1]
        if counts.sum() > len(counts) + 2**22:
            return int(counts.sum())
        faces, offsets = expand_ranges(np.zeros_like(counts), counts)
        u, v = np.divmod(offsets, sizes[faces, 1])
        return len(_find_distinct_values(_encode_tiles(self._layouts[faces], first[faces, 0] + u, first[faces, 1] + v)))

    def _compute_tile_spans(self, face_slice: slice) -> tuple[Array, Ints]:
        """Return (5, n) faces, unwrapped rows, first columns, lengths and offsets in the tile; and (n) tile codes."""
        resolution, spans = self.resolution, compute_spans(self._uv[face_slice], self.resolution)
        faces, rows, starts, lengths = spans.faces + face_slice.start, spans.rows, spans.first_columns, spans.lengths
        if self._is_in_unit_square:
            zero = np.zeros(1, np.int64)
            codes, offsets = (
                _encode_tiles(self._layouts[face_slice], zero, zero).take(spans.faces),
                rows * resolution + starts,
            )
        else:
            first_tiles, ends = starts // resolution, starts + lengths
            parents, u = expand_ranges(first_tiles, (ends - 1) // resolution - first_tiles + 1)
            faces, rows, starts = faces[parents], rows[parents], np.maximum(starts[parents], u * resolution)
            lengths, v = np.minimum(ends[parents], (u + 1) * resolution) - starts, rows // resolution
            layouts = self._layouts[faces]
            has_tiles = self._has_tiles[layouts]
            codes = _encode_tiles(layouts, u * has_tiles, v * has_tiles)
            offsets = (rows - v * resolution) * resolution + starts - u * resolution
        return np.array([faces, rows, starts, lengths, offsets], np.int32), codes

    def build_index(self) -> None:
        """Rasterize the spans. Set `tile_keys` and `point_counts`, the number of surface points on each texel."""
        face_slices = split_batches(self._span_costs * self.resolution + 1, _SPANS_PER_BATCH)
        parts = map_in_threads(self._compute_tile_spans, face_slices)
        self._tile_codes = np.unique(np.concatenate([_find_distinct_values(codes) for _, codes in parts]))
        for spans, codes in parts if len(self._tile_codes) > 1 else ():
            spans[4] += np.searchsorted(self._tile_codes, codes) * self.resolution**2
        self._span_faces, self._rows, self._columns, lengths, self._starts = np.hstack([spans for spans, _ in parts])
        del parts
        self._ends = self._starts + lengths
        self.tile_keys = [
            (code >> 34, (code >> 17) % 2**17 - MAX_TILE_COORDINATE, code % 2**17 - MAX_TILE_COORDINATE)
            for code in self._tile_codes.tolist()
        ]
        """The layout, u and v of each tile."""
        steps = np.zeros(len(self.tile_keys) * self.resolution**2 + 1, np.int32)
        copy_counts = self._copy_counts.astype(np.int32).take(self._span_faces)
        np.add.at(steps, self._starts, copy_counts)
        np.subtract.at(steps, self._ends, copy_counts)
        counts = np.cumsum(steps, out=steps)[:-1]
        self.point_total = int(counts.sum(dtype=np.int64))
        self.point_counts = (
            np.minimum(counts, 255, out=counts).astype(np.uint8).reshape(-1, self.resolution, self.resolution)
        )

    def locate_texels(self, uv: Floats, layouts: Ints) -> Ints:
        """Return the texels at (n, 2) `uv` in the (n) `layouts`, or -1 where there is no tile."""
        (u, v), (columns, rows) = np.divmod(np.floor(uv.T * self.resolution).astype(np.int64), self.resolution)
        codes = _encode_tiles(layouts, u * self._has_tiles[layouts], v * self._has_tiles[layouts])
        tiles = np.minimum(np.searchsorted(self._tile_codes, codes), len(self._tile_codes) - 1)
        return np.where(
            self._tile_codes[tiles] == codes, (tiles * self.resolution + rows) * self.resolution + columns, -1
        )

    def iter_batches(self, texels: Ints, batch_size: int) -> Iterator[list[PointBatch]]:
        """Yield batches that hold every surface point on the sorted `texels`: first copies, then ever more."""
        gaps = np.diff(texels, prepend=-1, append=self.point_counts.size)
        ranks = np.repeat(np.arange(len(texels) + 1, dtype=np.int32), gaps)
        firsts = ranks.take(self._starts)
        counts = ranks.take(self._ends) - firsts
        del ranks
        spans, copies = np.flatnonzero(counts), range(1)
        while len(spans):
            firsts_in_use, counts_in_use = firsts.take(spans), counts.take(spans)
            yield [
                PointBatch(spans[part], firsts_in_use[part], counts_in_use[part], copies)
                for part in split_batches(counts_in_use, max(batch_size // len(copies), 1))
            ]
            copies = range(copies.stop, 2 * copies.stop)
            spans = spans[self._copy_counts.take(self._span_faces.take(spans)) > copies.start]

    def expand_batch(self, batch: PointBatch, texels: Ints, is_needed: Bools) -> tuple[Ints, Ints, Floats]:
        """Return the points' (n) indices into `texels`, (n) faces and (n, 3) barycentrics, on needed texels only."""
        owners, queries = expand_ranges(batch.first_queries, batch.query_counts)
        needed = np.flatnonzero(is_needed.take(queries))
        spans, queries = batch.spans.take(owners.take(needed)), queries.take(needed)
        groups, columns = (
            self._span_faces.take(spans),
            self._columns.take(spans) + texels.take(queries) - self._starts.take(spans),
        )
        barycentrics = compute_barycentrics(
            self._uv.take(groups, axis=0), columns, self._rows.take(spans), self.resolution
        )
        copies = self._copy_starts.take(groups) + batch.copies.start
        if len(batch.copies) > 1:
            counts = np.minimum(self._copy_counts.take(groups), batch.copies.stop) - batch.copies.start
            owners, copies = expand_ranges(copies, counts)
            queries, barycentrics = queries.take(owners), barycentrics.take(owners, axis=0)
        return queries, self._copy_faces.take(copies), barycentrics
