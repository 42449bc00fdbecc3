"""The default size of a baked texture."""

from __future__ import annotations

from collections.abc import Sequence

from actr.core.arrays import compute_norm
from actr.core.geometry.views import View
from actr.core.mesh import Mesh

TYPICAL_PACKING = 0.52
"""The fraction of a texture that UV islands fill."""


def choose_texture_size(mesh: Mesh, views: Sequence[View]) -> int:
    """Return 1024, or 2048 if that would give `mesh` fewer texels per area than the sharpest of `views` has pixels."""
    density = max(view.camera.focal[0] / float(compute_norm(view.camera.position - mesh.center)) for view in views)
    return 1024 if mesh.areas.sum() * density**2 <= TYPICAL_PACKING * 1024**2 else 2048
