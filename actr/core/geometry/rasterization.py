"""Which texels each triangle of a UV layout covers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Texels:
    """Texel centers that lie on triangles. A texel under several triangles appears once for each."""

    faces: Ints
    barycentrics: Floats
    """(n, 3)."""
    columns: Ints
    rows: Ints
    """Counted up from v = 0. Neither rows nor columns are wrapped."""


@dataclass(frozen=True, eq=False)
class Spans:
    """Non-empty horizontal runs of texel centers, each inside one triangle. Rows and columns are as in `Texels`."""

    faces: Ints
    rows: Ints
    first_columns: Ints
    lengths: Ints


def expand_ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return, for every integer in the ranges from `starts` to `starts + counts`, its range's index and itself."""
    range_indices = np.repeat(np.arange(len(counts)), counts)
    return range_indices, np.arange(len(range_indices)) + (starts - (np.cumsum(counts) - counts)).take(range_indices)


def split_batches(costs: Array, batch_cost: int) -> list[slice]:
    """Split (n) items into consecutive slices whose `costs` add up to about `batch_cost`."""
    if not len(costs):
        return []
    cumulative = np.cumsum(costs)
    ends = np.searchsorted(cumulative, np.arange(batch_cost, cumulative[-1], batch_cost), side="right")
    edges = np.unique([0, *ends, len(costs)]).tolist()
    return list(map(slice, edges[:-1], edges[1:]))


def compute_signed_areas(uv: Floats) -> Floats:
    """Return the (faces) areas of (faces, 3, 2) triangles; positive if counterclockwise."""
    a, b = uv[:, 1] - uv[:, 0], uv[:, 2] - uv[:, 0]
    return (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2


def compute_extents(uv: Floats) -> tuple[Floats, Floats]:
    """Return the (faces, 2) minima and maxima of (faces, 3, 2) triangles."""
    a, b, c = uv[:, 0], uv[:, 1], uv[:, 2]
    return np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)


def compute_barycentrics(uv: Floats, columns: Ints, rows: Ints, resolution: int) -> Floats:
    """Return the (n, 3) barycentrics of texel centers in their (n, 3, 2) triangles `uv`."""
    u0, v0, u1, v1, u2, v2 = np.ascontiguousarray(uv.reshape(-1, 6).T, dtype=np.float64)
    u, v, u1, v1, u2, v2 = (
        (columns + 0.5) / resolution - u0,
        (rows + 0.5) / resolution - v0,
        u1 - u0,
        v1 - v0,
        u2 - u0,
        v2 - v0,
    )
    determinant = u1 * v2 - v1 * u2
    determinant[determinant == 0] = np.inf
    second, third = (u * v2 - v * u2) / determinant, (u1 * v - v1 * u) / determinant
    return np.column_stack([1 - second - third, second, third])


def compute_spans(uv: Floats, resolution: int) -> Spans:
    """Return the spans of (faces, 3, 2) triangles at `resolution` texels to the UV unit, in the order of the faces."""
    # Texel centers are at whole numbers. As complex numbers, corners compare by row and then by column.
    corners = np.ascontiguousarray(uv[..., ::-1], dtype=np.float64) * resolution - 0.5
    a, b, c = corners.view(np.complex128)[..., 0].T
    lower, upper = np.minimum(a, b), np.maximum(a, b)
    low, middle, high = np.minimum(lower, c), np.maximum(lower, np.minimum(upper, c)), np.maximum(upper, c)
    bottom, top = np.ceil(low.real).astype(np.int64), np.ceil(high.real).astype(np.int64)
    faces, rows = expand_ranges(bottom, (top - bottom) * (compute_signed_areas(corners) != 0))

    # Both triangles at an edge compute the same crossing, so no center is counted twice or missed.
    def compute_crossings(start: Array, end: Array, edges: Ints) -> Floats:
        slopes = (end.imag - start.imag) / np.maximum(end.real - start.real, 1e-300)
        origins = start.take(edges)
        return np.ceil(origins.imag + (rows - origins.real) * slopes.take(edges))

    with np.errstate(over="ignore"):  # No row crosses a horizontal edge.
        long = compute_crossings(low, high, faces)
        short_edges = faces + len(low) * (rows >= middle.real.take(faces))
        short = compute_crossings(np.concatenate([low, middle]), np.concatenate([middle, high]), short_edges)
    kept = np.flatnonzero(long != short)
    long, short = long.take(kept).astype(np.int64), short.take(kept).astype(np.int64)
    return Spans(faces.take(kept), rows.take(kept), np.minimum(long, short), np.abs(long - short))


def rasterize_uv(uv: Floats, resolution: int, batch: int = 100_000) -> Iterator[Texels]:
    """Yield about `batch` texels at a time, for (faces, 3, 2) triangles and `resolution` texels to the UV unit."""
    minima, maxima = compute_extents(uv)
    for face_slice in split_batches((maxima - minima)[:, 1].astype(np.float64) * resolution + 1, batch):
        spans = compute_spans(uv[face_slice], resolution)
        for span_slice in split_batches(spans.lengths, batch):
            span_indices, columns = expand_ranges(spans.first_columns[span_slice], spans.lengths[span_slice])
            faces = spans.faces[span_slice].take(span_indices) + face_slice.start
            rows = spans.rows[span_slice].take(span_indices)
            yield Texels(faces, compute_barycentrics(uv.take(faces, axis=0), columns, rows, resolution), columns, rows)
