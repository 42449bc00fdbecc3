"""Procedural mesh primitives and transforms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from skimage.measure import marching_cubes

from actr.core.arrays import Floats, compute_norm, normalize_vectors
from actr.core.mesh import Mesh


def join_meshes(*meshes: Mesh) -> Mesh:
    """Concatenate the vertices and faces of `meshes`, without UVs or colors."""
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = [mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=False)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


def transform_mesh(mesh: Mesh, scale: ArrayLike = 1.0, turn: Floats | None = None, shift: ArrayLike = 0.0) -> Mesh:
    """Apply `scale`, then the (3, 3) rotation `turn`, then the translation `shift`."""
    vertices = mesh.vertices * np.asarray(scale)
    if turn is not None:
        vertices = vertices @ turn.T
    return replace(mesh, vertices=vertices + np.asarray(shift))


def build_rotation(axis: int, degrees: float) -> Floats:
    """Return the (3, 3) counterclockwise rotation about coordinate `axis` (0, 1 or 2)."""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[a, a] = matrix[b, b] = np.cos(np.radians(degrees))
    matrix[b, a] = np.sin(np.radians(degrees))
    matrix[a, b] = -matrix[b, a]
    return matrix


def build_loft(rings: Floats) -> Mesh:
    """Loft (ring_count, point_count, 3) `rings`. Faces point outward if each is counterclockwise seen from the next."""
    index = np.arange(rings.shape[0] * rings.shape[1]).reshape(rings.shape[:2])
    a, b, c, d = index[:-1], np.roll(index, -1, 1)[:-1], np.roll(index, -1, 1)[1:], index[1:]
    return Mesh(rings.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def build_lathe(radii: ArrayLike, heights: ArrayLike, squareness: float = 2.0) -> Mesh:
    """Revolve the profile (`radii`, `heights`) about Z. A `squareness` above 2 gives a rounded square section."""
    angle = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    ring /= ((np.abs(ring) ** squareness).sum(axis=1) ** (1 / squareness))[:, None]
    planar = np.asarray(radii)[:, None, None] * ring
    return build_loft(np.dstack([planar, np.broadcast_to(np.asarray(heights)[:, None], planar.shape[:2])]))


def build_superquadric(squareness: float, flatness: float) -> Mesh:
    """Return a superellipsoid that spans -1 to 1: a sphere for exponents (2, 2), nearly a cube for large ones."""
    angle = np.linspace(-np.pi / 2, np.pi / 2, 25)
    scale = (np.abs(np.cos(angle)) ** flatness + np.abs(np.sin(angle)) ** flatness) ** (-1 / flatness)
    return build_lathe(np.cos(angle) * scale, np.sin(angle) * scale, squareness)


def build_tube(path: Floats, radii: ArrayLike) -> Mesh:
    """Return a capped tube along a (point_count, 3) `path` in the XZ plane, with one radius or one for each point."""
    tangents = normalize_vectors(np.gradient(path, axis=0))
    binormal = np.array([0.0, 1.0, 0.0])
    angle = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    circles = np.cos(angle) * binormal + np.sin(angle) * np.cross(tangents, binormal)[:, None]
    rings = path[:, None] + np.broadcast_to(radii, len(path))[:, None, None] * circles
    return build_loft(np.concatenate([[np.tile(path[0], (12, 1))], rings, [np.tile(path[-1], (12, 1))]]))


class SdfBuilder:
    """A smooth union of tapered capsules."""

    def __init__(self) -> None:
        self._capsules: list[tuple[Floats, Floats, float, float, Floats, bool]] = []

    def add_capsule(
        self,
        start: ArrayLike,
        end: ArrayLike,
        radii: tuple[float, float],
        squash: ArrayLike = (1, 1, 1),
        carve: bool = False,
    ) -> None:
        """Add a capsule, or subtract it if `carve`. `squash` scales its cross section along each axis."""
        self._capsules.append((np.array(start, float), np.array(end, float), *radii, np.array(squash, float), carve))

    def to_mesh(self, blend_radius: float, floor: float | None = None, cells: int = 64) -> Mesh:
        """Mesh the union at `cells` voxels on its longest side, rounding joints and cutting below Z = `floor`."""
        boxes = np.array(
            [
                [
                    np.minimum(a, b) - max(start_radius, end_radius) * squash,
                    np.maximum(a, b) + max(start_radius, end_radius) * squash,
                ]
                for a, b, start_radius, end_radius, squash, _ in self._capsules
            ]
        )
        voxel_size = float(np.ptp(boxes.reshape(-1, 3), axis=0).max()) / cells
        margin = blend_radius + 2 * voxel_size
        origin = boxes[:, 0].min(axis=0) - margin
        sdf = np.full(
            np.ceil((boxes[:, 1].max(axis=0) + margin - origin) / voxel_size).astype(int) + 1, margin, np.float32
        )
        for (a, b, start_radius, end_radius, squash, carve), box in zip(self._capsules, boxes, strict=True):
            low, high = np.round((box + [[-margin], [margin]] - origin) / voxel_size).astype(int)
            region = tuple(slice(first, last) for first, last in zip(low, high, strict=True))
            points = (np.moveaxis(np.mgrid[region], 0, -1) * voxel_size + origin - a) / squash
            axis = (b - a) / squash
            fraction = np.clip(points @ axis / max(axis @ axis, 1e-9), 0, 1)
            radius = np.maximum(start_radius + (end_radius - start_radius) * fraction, 0.7 * voxel_size / squash.min())
            distance = (compute_norm(points - fraction[..., None] * axis) - radius) * squash.min()
            if carve:
                sdf[region] = np.maximum(sdf[region], -distance)
            else:
                overlap = np.maximum(blend_radius - np.abs(sdf[region] - distance), 0) * (sdf[region] < margin)
                sdf[region] = np.minimum(sdf[region], distance) - overlap**2 / (4 * blend_radius)
        if floor is not None:
            sdf = np.maximum(sdf, floor - origin[2] - voxel_size * np.arange(sdf.shape[2]))
        vertices, faces, *_ = marching_cubes(np.pad(sdf, 1, constant_values=margin), 0)
        return Mesh((vertices - 1) * voxel_size + origin, faces)
