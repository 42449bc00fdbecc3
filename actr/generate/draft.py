"""The draft generator's views: renders of the texture that `actr.generate.synthesis` completed along the orbit."""

from __future__ import annotations

from actr.core.arrays import Pixels
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views, render_view
from actr.core.mesh import Mesh
from actr.core.orbits import Orbit
from actr.core.progress import Progress
from actr.core.runtime.threads import map_in_threads


def generate_views(image: Pixels, shape: Mesh, orbit: Orbit, seed: int, progress: Progress) -> Views:
    """Render the textured `shape` from each camera of `orbit`. See `Generator`."""
    progress("Drawing the views", 0)
    ray_caster = RayCaster(shape)
    return Views(tuple(map_in_threads(lambda camera: View(camera, render_view(ray_caster, camera)), orbit.cameras())))
