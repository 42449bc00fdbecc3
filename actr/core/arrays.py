"""Array types and the vector helpers that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
"""(height, width, channels) sRGB with straight alpha; row 0 is the top."""


def compute_dot(first: Floats, second: Floats) -> Floats:
    """Return the dot products of `first` and `second` along their last axis."""
    return np.einsum("...i,...i->...", first, second)


def compute_norm(vectors: Floats) -> Floats:
    """Return the Euclidean lengths of `vectors` along their last axis."""
    return np.sqrt(compute_dot(vectors, vectors))


def normalize_vectors(vectors: Floats) -> Floats:
    """Return `vectors` scaled to length 1 along their last axis. Zero stays zero."""
    return vectors / np.maximum(compute_norm(vectors), 1e-30)[..., None]


def to_pixels(values: Floats) -> Pixels:
    """Return `values` from 0 to 1 as rounded bytes."""
    return (np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8)
