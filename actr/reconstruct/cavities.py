"""Extending a cavity below the depth that the cameras saw.

An orbit seldom sees the bottom of a mug. Where the views show a wide pocket with thin walls, the walls may continue
at the same thickness. Only cavities that open toward +Z are found.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from actr.core.arrays import Bools
from actr.meshing.volume import TRUNCATION, SdfVolume

MIN_POCKET_WIDTH, MIN_POCKET_DEPTH, MAX_WALL_THICKNESS = 0.15, 0.03, 0.07
"""As fractions of the prop's longest side."""
MIN_SECTION_FRACTION = 0.3
"""Of the prop's horizontal cross-section that the pocket must take."""
MIN_WALL_VOXELS = 2.0


def _find_enclosed_voxels(solid: Bools) -> Bools:
    """Return the empty voxels of an (x, y, z) grid that have solid voxels on both sides along both x and y."""
    between = [
        np.maximum.accumulate(solid, axis) & np.flip(np.maximum.accumulate(np.flip(solid, axis), axis), axis)
        for axis in (0, 1)
    ]
    return between[0] & between[1] & ~solid


def _select_component(mask: Bools, seed: Bools) -> Bools:
    """Return the connected component of `mask` that overlaps `seed` most."""
    labels = ndimage.label(mask)[0]
    return mask & (labels == np.bincount(labels[seed & mask], minlength=1).argmax())


def extend_cavity(volume: SdfVolume) -> SdfVolume | None:
    """Return `volume` with its largest pocket extended downward, or None if that is not the inside of a vessel."""
    solid, size = volume.sdf < 0, max(volume.sdf.shape)
    # Empty space with nothing under it is a recess in the underside, or a gap between legs.
    pockets = _find_enclosed_voxels(solid) & np.maximum.accumulate(solid, axis=2)
    pocket = _select_component(pockets, pockets)
    areas = pocket.sum(axis=(0, 1))
    level = int(areas.argmax())
    filled = solid | pocket
    opening = ndimage.binary_fill_holes(_select_component(filled[..., level], pocket[..., level]))
    if areas[level] < max((MIN_POCKET_WIDTH * size) ** 2, MIN_SECTION_FRACTION * opening.sum()):
        return None
    is_shallow = np.count_nonzero(areas > 0.2 * areas[level]) < MIN_POCKET_DEPTH * size
    is_covered = solid[..., level:].any(axis=2)[pocket[..., level]].mean() > 0.7
    if is_shallow or is_covered:
        return None

    # With the opening extruded upward, only the walls and the base are near the exterior.
    filled[..., level:] |= opening[..., None]
    interior_distances = ndimage.gaussian_filter(ndimage.distance_transform_edt(filled).astype(np.float32), 1) - 0.5
    pocket_surface = ndimage.binary_dilation(pocket) & solid
    wall_thickness = max(float(np.percentile(interior_distances[pocket_surface], 15)) + 0.5, MIN_WALL_VOXELS)
    if wall_thickness > MAX_WALL_THICKNESS * size:
        return None
    cavity = _select_component(interior_distances > wall_thickness, pocket)
    near_cavity = ndimage.binary_dilation(cavity, iterations=TRUNCATION)
    cavity_sdf = np.where(near_cavity, np.minimum(interior_distances - wall_thickness, TRUNCATION), -TRUNCATION)
    return replace(volume, sdf=np.maximum(volume.sdf, cavity_sdf))
