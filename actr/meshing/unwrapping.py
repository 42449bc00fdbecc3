"""UV unwrapping."""

from __future__ import annotations

import numpy as np
import xatlas

from actr.core.arrays import Floats
from actr.core.mesh import Mesh

MAX_CHART_FRACTION = 1 / 20
"""As a share of the surface."""


def unwrap_mesh(mesh: Mesh, texture_size: int) -> Floats:
    """(faces, 3, 2) UVs without overlap, with a few texels between the charts."""
    atlas, charts, packing = xatlas.Atlas(), xatlas.ChartOptions(), xatlas.PackOptions()
    # xatlas leaves out faces under a fixed area, so it gets the mesh large.
    vertices = (mesh.vertices - mesh.center) * (1000 / mesh.size)
    atlas.add_mesh(vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    packing.resolution, packing.padding = min(texture_size, 512), 1 if texture_size >= 1024 else 2
    # Its time grows with the square of a chart's size.
    charts.max_chart_area = MAX_CHART_FRACTION * float(mesh.areas.sum()) * (1000 / mesh.size) ** 2
    atlas.generate(charts, packing)
    _, corners, uv = atlas[0]
    sides = np.array([atlas.width, atlas.height], np.float32)
    return uv[corners] * (sides / sides.max())
