"""The output of a predictor, and the protocol of those that refine it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from actr.core.arrays import Floats, Pixels
from actr.core.geometry.symmetry import Symmetry
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.core.planning.plans import Uncertainty
from actr.core.progress import Progress


@dataclass(frozen=True, eq=False)
class Prediction:
    """The pose and shape of the prop, predicted from an image or known from a mesh."""

    reference_view: Viewpoint
    """The camera of the square image."""
    shape: Mesh
    """World frame, Z up."""
    uncertainty: Uncertainty | None
    """None where the shape is known."""
    provenance: str
    """The label of the model that produced the shape."""
    slices: Pixels | None = None
    """(slab_count, size, size, 4) RGBA, nearest first. None means that slices are rendered from `shape`."""
    symmetry: Symmetry | None = None
    """The symmetry that `shape` was made to obey, if any."""

    @property
    def box(self) -> Floats:
        """(3,) width, height and depth of `shape` in the frame of the reference camera."""
        return np.ptp(self.reference_view.get_camera().to_local(self.shape.vertices), axis=0)


class Predictor(Protocol):
    def __call__(self, image: Pixels, prediction: Prediction, progress: Progress) -> Prediction:
        """Return the built-in model's `prediction` for the square RGBA `image` with a new shape or new slices."""
        ...
