"""The origin map: for each texel, how much of its color was synthesized, seen or mirrored."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats, Pixels
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.texturing.image_filters import sample_texture

ORIGIN_NAMES = ("synthesized", "seen", "mirrored")
"""The red, green and blue channel. Black is a color that ACT-R did not supply."""
SYNTHESIZED_CHANNEL, SEEN_CHANNEL, MIRRORED_CHANNEL = range(3)
SEEN_COLOR = np.eye(3, dtype=np.float32)[SEEN_CHANNEL]
SAMPLE_COUNT = 20_000


def convert_visibility_to_origin(visibility: Pixels) -> Pixels:
    """Return the origin map for a (height, width) `visibility` map, counting all that was not seen as synthesized."""
    return np.dstack([255 - visibility, visibility, np.zeros_like(visibility)])


def compute_missing_weights(origins: Floats) -> Floats:
    """Return how far each of the (n, 3) `origins`, in [0, 1], is neither seen nor mirrored."""
    return np.maximum(1 - origins[:, SEEN_CHANNEL] - origins[:, MIRRORED_CHANNEL], 0)


def measure_origin_fractions(mesh: Mesh, origin: Pixels) -> Floats:
    """Return the fraction of the surface area of `mesh` for each of ORIGIN_NAMES, given its `origin` map."""
    assert mesh.uv is not None
    faces, barycentrics = mesh.sample_surface(SAMPLE_COUNT)
    return sample_texture(origin, interpolate_corners(mesh.uv[faces], barycentrics)).mean(axis=0) / 255
