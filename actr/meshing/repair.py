"""Repair of meshes with holes, flipped faces or inner shells."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from actr.core.mesh import Mesh
from actr.core.progress import Progress
from actr.meshing.surface import find_non_manifold_edges, remove_floaters, transfer_vertex_colors
from actr.meshing.volume import TRUNCATION, SdfVolume

GRID_RESOLUTION = 192
CLOSING_RADIUS = 2
"""In voxels. Holes up to about twice this width are closed."""


def make_watertight(mesh: Mesh, progress: Progress) -> Mesh:
    """Return a closed, outward-facing surface for `mesh`. A closed mesh keeps its faces; any other is remeshed."""
    progress("Closing the surface", 0)
    if not len(find_non_manifold_edges(mesh.faces)):
        faces_outward = mesh.areas @ (mesh.normals * mesh.vertices[mesh.faces[:, 0]]).sum(axis=1) > 0
        return transfer_vertex_colors(
            remove_floaters(Mesh(mesh.vertices, mesh.faces[:, :: 1 if faces_outward else -1])), mesh
        )
    voxel_size = mesh.size / GRID_RESOLUTION
    shape = np.ceil(np.ptp(mesh.bounds, axis=0) / voxel_size).astype(int) + 4 * TRUNCATION
    volume = SdfVolume(mesh.bounds[0] - 2 * TRUNCATION * voxel_size, voxel_size, np.full(shape, TRUNCATION, np.float32))
    points = mesh.compute_points(*mesh.sample_surface(int(min(6 * mesh.areas.sum() / voxel_size**2, 3e6))))
    is_surface = np.zeros(shape, bool)
    is_surface[tuple(volume.locate_voxels(points).T)] = True
    band_indices = np.flatnonzero(ndimage.maximum_filter(is_surface, 2 * TRUNCATION - 1))
    volume.sdf.reshape(-1)[band_indices] = (
        cKDTree(points, balanced_tree=False).query(volume.compute_points(band_indices), workers=-1)[0] / voxel_size
    )
    progress("Closing the surface", 0.5)
    # Morphological closing: flood fill beyond CLOSING_RADIUS, then dilate by that radius.
    free_labels = ndimage.label(volume.sdf > CLOSING_RADIUS)[0]
    outside = ndimage.binary_dilation(
        free_labels == free_labels[0, 0, 0], iterations=CLOSING_RADIUS, mask=volume.sdf > 0.5
    )
    sdf = np.where(outside, volume.sdf, np.minimum(0.5, 1 - volume.sdf)) - 0.5
    return transfer_vertex_colors(
        SdfVolume(volume.origin, voxel_size, ndimage.gaussian_filter(sdf - 0.01, 0.5)).extract_surface(), mesh
    )
