"""Surface reconstruction from posed views.

To add a reconstructor, give it a row in `actr.core.registry.backends.RECONSTRUCTORS`.
"""

from __future__ import annotations

from typing import Protocol

from actr.core.geometry.views import Views
from actr.core.mesh import Mesh
from actr.core.progress import Progress


class Reconstructor(Protocol):
    def __call__(self, views: Views, seed: int, progress: Progress) -> Mesh:
        """Return a closed, outward-facing surface in the world frame of `views`.

        Its `vertex_colors`, if any, color the parts that no view shows.
        """
        ...
