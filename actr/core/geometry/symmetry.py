"""Mirror and rotational symmetry of a prop."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, normalize_vectors
from actr.core.errors import ActrError, require_choice

SYMMETRY_MODES = ("auto", "none", "mirror", "radial")
SYMMETRY_KINDS = ("mirror", "radial")
MAX_ORDER = 64


@dataclass(frozen=True)
class Symmetry:
    """A mirror plane or a rotation axis, in the world frame of the mesh. It may hold for only a part of the prop."""

    kind: str
    """`mirror` or `radial`."""
    point: tuple[float, ...]
    """(x, y, z) on the plane or the axis."""
    direction: tuple[float, ...]
    """(x, y, z) of any nonzero length: the normal of the plane, or the direction of the axis."""
    order: int = 0
    """For `radial`, the number of equal sectors, or 0 for a surface of revolution. Ignored for `mirror`."""

    def __post_init__(self) -> None:
        require_choice("symmetry kind", self.kind, SYMMETRY_KINDS)
        for name in ("point", "direction"):
            vector = tuple(float(value) for value in getattr(self, name))
            if len(vector) != 3 or not np.isfinite(vector).all():
                raise ActrError(f"The symmetry {name} is {vector}, expected 3 finite numbers.")
            object.__setattr__(self, name, vector)
        if not np.linalg.norm(self.direction) > 1e-9:
            raise ActrError(f"The symmetry direction is {self.direction}, expected a nonzero vector.")
        if self.order != 0 and not 2 <= self.order <= MAX_ORDER:
            raise ActrError(f"The symmetry order is {self.order}, expected 0 or 2 to {MAX_ORDER}.")

    def compute_transforms(self, revolution_steps: int = 12) -> Floats:
        """Return the (n, 4, 4) matrices, other than the identity, that map the prop onto itself.

        A surface of revolution is sampled at `revolution_steps` equal angles.
        """
        point, direction = np.array(self.point), normalize_vectors(np.array(self.direction))
        projection = np.outer(direction, direction)
        if self.kind == "mirror":
            linear = (np.eye(3) - 2 * projection)[None]
        else:
            step_count = self.order or revolution_steps
            angles = (2 * np.pi * np.arange(1, step_count) / step_count)[:, None, None]
            cross_matrix = np.cross(np.eye(3), direction)
            linear = projection + np.cos(angles) * (np.eye(3) - projection) + np.sin(angles) * cross_matrix
        matrices = np.tile(np.eye(4), (len(linear), 1, 1))
        matrices[:, :3, :3], matrices[:, :3, 3] = linear, point - linear @ point
        return matrices
