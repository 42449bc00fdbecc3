"""The props to train on: a directory's meshes, split and augmented, mixed with procedural ones."""

from __future__ import annotations

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import trimesh
from numpy.random import Generator

from actr.core.arrays import Floats, Pixels
from actr.core.errors import ActrError
from actr.core.mesh import Mesh
from actr.core.progress import Progress, track_progress
from actr.export.mesh_formats import decode_glb
from actr.meshing.primitives import build_rotation, join_meshes, transform_mesh
from actr.meshing.surface import build_adjacency
from actr.train.data.procedural import build_procedural_prop

HOLDOUT_INTERVAL = 16
"""One prop in this many is held out."""
PROCEDURAL_FRACTION = 0.45
DIRECTORY_SIZE_EXPONENT = -0.55
"""A small subdirectory is often the only source of its kind of prop, so each of its props is drawn more often."""
MAX_SUBDIVIDED_FACE_COUNT = 2500


@dataclass(frozen=True)
class PropLibrary:
    meshes: list[Mesh]
    """Each centered, with a longest side of 1."""
    probabilities: Floats
    """(mesh_count,) of being drawn."""

    @property
    def textures(self) -> list[Pixels]:
        return [mesh.material.base_color for mesh in self.meshes if mesh.material is not None]

    def sample_mesh(self, rng: Generator) -> Mesh:
        return self.meshes[rng.choice(len(self.meshes), p=self.probabilities)]


def normalize_mesh(mesh: Mesh) -> Mesh:
    """Center the bounding box of `mesh` on the origin, and scale its longest side to 1."""
    return replace(mesh, vertices=(mesh.vertices - mesh.center) / mesh.size)


def find_prop_paths(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() == ".glb")
    if len(paths) < 2:
        raise ActrError(f"{directory} holds {len(paths)} GLB files; training needs at least 2.")
    return paths


def read_libraries(directory: Path, progress: Progress) -> tuple[PropLibrary, PropLibrary]:
    """Return the training and the held-out props under `directory`, split by a hash of each file's name."""
    paths = sorted(find_prop_paths(directory), key=lambda path: zlib.crc32(path.name.encode()))
    meshes = [
        normalize_mesh(decode_glb(path.read_bytes(), str(path)))
        for path in track_progress(paths, "Reading props", progress)
    ]
    directory_sizes = Counter(path.parent for path in paths)
    weights = np.array([directory_sizes[path.parent] ** DIRECTORY_SIZE_EXPONENT for path in paths])
    held_out_count = max(1, len(paths) // HOLDOUT_INTERVAL)
    training, held_out = (
        PropLibrary(meshes[split], weights[split] / weights[split].sum())
        for split in (slice(held_out_count, None), slice(held_out_count))
    )
    return training, held_out


def _round_corners(mesh: Mesh) -> Mesh:
    """Subdivide and smooth a low-polygon `mesh` twice. Its colors are dropped."""
    vertices, faces = mesh.vertices, mesh.faces
    for _ in range(2):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)[:2]
        adjacency = build_adjacency(Mesh(vertices, faces))
        degrees = np.maximum(adjacency @ np.ones((len(vertices), 1)), 1)
        vertices = 0.4 * vertices + 0.6 * (adjacency @ vertices) / degrees
    return Mesh(vertices, faces)


def _displace_vertices(mesh: Mesh, rng: Generator) -> Mesh:
    """Dent a normalized `mesh` by four random plane waves."""
    wave_vectors = rng.normal(0, 9, (4, 3))
    offsets = np.sin(mesh.vertices @ wave_vectors.T + rng.uniform(0, 7, 4)) @ rng.normal(0, 0.004, (4, 3))
    return replace(mesh, vertices=mesh.vertices + offsets)


def _align_shortest_side(mesh: Mesh) -> Mesh:
    """Rotate `mesh` so that the shortest side of its bounding box is vertical."""
    axis = int(np.ptp(mesh.bounds, axis=0).argmin())
    return mesh if axis == 2 else replace(mesh, vertices=mesh.vertices @ build_rotation(1 - axis, 90).T)


def _stretch_mesh(mesh: Mesh, scales: Floats) -> Mesh:
    """Scale each axis of `mesh` by the (3,) `scales`, and normalize the result."""
    return normalize_mesh(replace(mesh, vertices=mesh.vertices * scales))


def _stack_meshes(lower: Mesh, upper: Mesh, rng: Generator) -> Mesh:
    """Put a smaller, rotated copy of `upper` on top of `lower`. Their colors are dropped."""
    upper = transform_mesh(upper, rng.uniform(0.4, 0.9), build_rotation(2, rng.uniform(0, 360)))
    height = rng.uniform(0.7, 1) * lower.bounds[1, 2] - upper.bounds[0, 2]
    return join_meshes(lower, transform_mesh(upper, 1.0, None, [0, 0, height]))


def sample_prop(library: PropLibrary, rng: Generator) -> Mesh:
    """Return a procedural prop or an augmented one of `library`, centered and with a longest side of 1."""
    if rng.random() < PROCEDURAL_FRACTION:
        mesh = normalize_mesh(build_procedural_prop(rng))
        mesh = _displace_vertices(mesh, rng) if rng.random() < 0.5 else mesh
        return _stretch_mesh(mesh, np.exp(rng.normal(0, 0.04, 3)))
    mesh = library.sample_mesh(rng)
    extents = np.ptp(mesh.bounds, axis=0)
    # Libraries stand tools and flat objects on end; in images they mostly lie.
    if rng.random() < (0.55 if extents[:2].min() < 0.15 * extents[2] else 0.06):
        mesh = _align_shortest_side(mesh)
    if mesh.material is None:
        if len(mesh.faces) < MAX_SUBDIVIDED_FACE_COUNT and rng.random() < 0.3:
            mesh = _round_corners(mesh)
        if rng.random() < 0.08:
            mesh = _stack_meshes(mesh, library.sample_mesh(rng), rng)
    return _stretch_mesh(mesh, np.exp(rng.normal(0, [0.07, 0.07, 0.12])))
