"""A source surface point for every texel of a remeshed or simplified copy."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats, Ints
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr.core.runtime.threads import map_in_threads
from actr.core.texturing.image_filters import find_nearest_indices
from actr.core.texturing.texels import SurfaceTexels
from actr.core.texturing.transfer import find_source_points

BATCH_SIZE = 50_000


def match_texels(texels: SurfaceTexels, source: Mesh, max_distance: float) -> tuple[Ints, Floats]:
    """Return the (n) faces and (n, 3) barycentrics on `source` that are nearest to the n `texels` along their normals.

    A texel with no hit within `max_distance`, in world units, takes the hit of the nearest texel that has one.
    """
    ray_caster, points, normals = RayCaster(source), texels.points, texels.normals
    faces, barycentrics = np.full(len(points), -1), np.zeros((len(points), 3), np.float32)

    def match_batch(start: int) -> None:
        hits = find_source_points(ray_caster, points[start : start + BATCH_SIZE], normals[start : start + BATCH_SIZE])
        indices = start + np.flatnonzero(hits.hit)
        faces[indices], barycentrics[indices] = (
            np.where(hits.distances <= max_distance, hits.faces, -1),
            hits.barycentrics,
        )

    map_in_threads(match_batch, range(0, len(points), BATCH_SIZE))
    matched, unmatched = np.flatnonzero(faces >= 0), np.flatnonzero(faces < 0)
    if not len(matched):
        raise ActrError(f"No texel lies within {max_distance:g} of the source mesh, so there is nothing to bake.")
    if len(unmatched):
        owners = np.full(texels.height * texels.width, -1)
        owners[texels.indices[matched]] = matched
        nearest = find_nearest_indices((owners >= 0).reshape(texels.height, texels.width)).ravel()
        donors = owners[nearest[texels.indices[unmatched]]]
        faces[unmatched], barycentrics[unmatched] = faces[donors], barycentrics[donors]
    return faces, barycentrics
