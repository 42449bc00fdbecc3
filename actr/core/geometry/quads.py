"""Closing the holes of an all-quad mesh with quads alone.

A hole with an odd number of edges cannot be filled by quads. Odd holes come in pairs, so the edges on a path of faces
from one to the other are split, which gives each hole one more edge and each face on the path two more.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np

from actr.core.arrays import Floats, Ints

MAX_HOLE_EDGE_COUNT = 16
"""A flat fill would be visible in a larger hole, so it stays open."""

Edge = tuple[int, int]


def _encode_edges(starts: Ints, ends: Ints) -> Ints:
    return starts.astype(np.int64).ravel() << 32 | ends.astype(np.int64).ravel()


def find_open_edges(quads: Ints) -> Ints:
    """Return the (m, 2) ends of the half-edges of the (n, 4) `quads` that lack exactly one opposite half-edge."""
    ends = np.roll(quads, -1, axis=1)
    codes, counts = np.unique(_encode_edges(quads, ends), return_counts=True)
    is_open = ~np.isin(_encode_edges(ends, quads), codes[counts == 1]) | (quads == ends).ravel()
    return np.column_stack([quads.ravel(), ends.ravel()])[is_open]


def _iter_edges(polygon: list[int]) -> Iterator[Edge]:
    return zip(polygon, [*polygon[1:], polygon[0]], strict=True)


def _iter_holes(quads: Ints) -> Iterator[list[int]]:
    """Yield the vertices of each hole, wound like a face that would close it."""
    successors: dict[int, list[int]] = {}
    for start, end in find_open_edges(quads).tolist():
        successors.setdefault(end, []).append(start)
    for first in successors:
        path = [first]
        while successors.get(path[-1]):
            vertex = successors[path[-1]].pop()
            if vertex in path:
                yield path[path.index(vertex) :]
                del path[path.index(vertex) :]
            path.append(vertex)


def _find_path_to_odd_polygon(polygons: list[list[int]], owners: dict[Edge, int], first: int) -> list[Edge]:
    """Return the edges crossed on a shortest path from polygon `first` to another odd one; none if there is none."""
    paths: dict[int, list[Edge]] = {first: []}
    queue = deque([first])
    while queue:
        index = queue.popleft()
        if index != first and len(polygons[index]) % 2:
            return paths[index]
        for start, end in _iter_edges(polygons[index]):
            if (neighbor := owners.get((end, start), first)) not in paths:
                paths[neighbor] = [*paths[index], (start, end)]
                queue.append(neighbor)
    return []


def fill_holes(vertices: Floats, quads: Ints) -> tuple[Floats, Ints]:
    """Return the (v, 3) `vertices` and the (n, 4) `quads` with every hole closed that can be."""
    points, holes = list(vertices), [hole for hole in _iter_holes(quads) if 3 <= len(hole) <= MAX_HOLE_EDGE_COUNT]
    polygons: list[list[int]] = holes + quads.tolist()
    for index in range(len(holes)):
        if len(polygons[index]) % 2:
            owners = {edge: owner for owner, polygon in enumerate(polygons) for edge in _iter_edges(polygon)}
            for start, end in _find_path_to_odd_polygon(polygons, owners, index):
                for edge in ((start, end), (end, start)):
                    polygons[owners[edge]].insert(polygons[owners[edge]].index(edge[0]) + 1, len(points))
                points.append((points[start] + points[end]) / 2)
    filled = []
    for polygon in (polygon for polygon in polygons if len(polygon) % 2 == 0):
        # Starting at a new midpoint makes it the end of a new edge, so that no quad has a straight angle there.
        first = int(np.argmax(polygon)) if max(polygon) >= len(vertices) else 0
        loop = polygon[first:] + polygon[:first]
        if len(loop) == 4:
            filled.append(loop)
        elif len(loop) == 6 and loop[3] >= len(vertices):
            filled += [loop[:4], [*loop[3:], loop[0]]]
        else:
            filled += [[len(points), loop[index - 2], loop[index - 1], loop[index]] for index in range(0, len(loop), 2)]
            points.append(np.mean([points[vertex] for vertex in loop], axis=0))
    return np.array(points), np.array(filled)
