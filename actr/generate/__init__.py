"""View generators. A generator is registered by a row in `actr.core.registry.backends.GENERATORS`."""

from __future__ import annotations

from typing import Protocol

from actr.core.arrays import Pixels
from actr.core.geometry.views import Views
from actr.core.mesh import Mesh
from actr.core.orbits import Orbit
from actr.core.progress import Progress


class Generator(Protocol):
    def __call__(self, image: Pixels, shape: Mesh, orbit: Orbit, seed: int, progress: Progress) -> Views:
        """Return posed RGBA views of `shape` along `orbit`, given the square RGBA `image` of its first camera.

        The first view shows `image`. Opaque views are segmented afterwards, and the cameras are refined.
        """
        ...
