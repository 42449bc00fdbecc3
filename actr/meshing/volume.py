"""A truncated signed distance field on a voxel grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, Ints
from actr.core.mesh import Mesh
from actr.meshing.surface import extract_isosurface, smooth_mesh

TRUNCATION = 4
"""The largest stored distance, in voxels."""


@dataclass(frozen=True, eq=False)
class SdfVolume:
    origin: Floats
    voxel_size: float
    sdf: Floats
    """(x, y, z) in voxels, negative inside, clipped to ±TRUNCATION."""

    def compute_points(self, indices: Ints) -> Floats:
        """Return the (n, 3) world positions of the voxels at the (n,) flat `indices`."""
        voxels = np.column_stack(np.unravel_index(indices, self.sdf.shape)).astype(np.float32)
        return voxels * np.float32(self.voxel_size) + self.origin.astype(np.float32)

    def locate_voxels(self, points: Floats) -> Ints:
        """Return the (n, 3) indices of the voxels nearest to the (n, 3) world `points`."""
        return np.clip(np.round((points - self.origin) / self.voxel_size).astype(int), 0, np.array(self.sdf.shape) - 1)

    def extract_surface(self, smoothing: int = 4) -> Mesh:
        """Mesh the zero level in the world frame, with `smoothing` iterations of Taubin smoothing."""
        surface = smooth_mesh(extract_isosurface(self.sdf), smoothing)
        return Mesh(surface.vertices * self.voxel_size + self.origin, surface.faces)
