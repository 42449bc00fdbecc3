"""A candidate shape, and how well it explains the observation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.geometry.symmetry import Symmetry
from actr.structure.fields import GridField, Sdf
from actr.structure.frame import ObjectFrame
from actr.structure.observation import PIXEL, Observation

CONTOUR_TOLERANCE = 2 * PIXEL
MAX_SURFACE_ERROR = 0.15
EXCESS_DISTANCE = 0.08


@dataclass(frozen=True, eq=False)
class Solid:
    description: str
    """Such as `surface of revolution`."""
    frame: ObjectFrame
    sdf: Sdf
    """Over the object frame."""
    symmetry: Symmetry | None
    """In the object frame."""
    is_sharp: bool = True
    """Whether it has creases, which smoothing must spare."""


@dataclass(frozen=True)
class SolidFit:
    contour_fraction: float
    """Of the boundary of the silhouette, the part that the solid's outline follows."""
    area_fraction: float
    """Of the silhouette, the part that the solid covers."""
    surface_error: float
    """The mean truncated distance from the predicted surface to the solid's."""
    excess_fraction: float = 0.15
    """Of the solid's volume, the part farther than EXCESS_DISTANCE outside the prediction."""

    def is_within(self, limits: SolidFit) -> bool:
        return (
            self.contour_fraction >= limits.contour_fraction
            and self.area_fraction >= limits.area_fraction
            and self.surface_error <= limits.surface_error
            and self.excess_fraction <= limits.excess_fraction
        )


def evaluate_solid(observation: Observation, solid: Solid) -> SolidFit:
    positions = np.concatenate([observation.contour, observation.interior[:500]])
    minima, _ = observation.trace_minima(solid.frame, solid.sdf, positions)
    contour, interior = np.split(minima, [len(observation.contour)])
    distances = np.abs(solid.sdf(solid.frame.from_frustum(observation.samples)))
    grid = GridField(observation.shape.origin, 2 * observation.shape.spacing, observation.shape.values[::2, ::2, ::2])
    is_inside = solid.sdf(solid.frame.from_frustum(grid.get_nodes())) < grid.spacing / 4
    return SolidFit(
        float((np.abs(contour) < CONTOUR_TOLERANCE).mean()),
        float((interior < PIXEL).mean()),
        float(np.minimum(distances, MAX_SURFACE_ERROR).mean()),
        float((grid.values[is_inside] > EXCESS_DISTANCE).sum() / max(is_inside.sum(), 1)),
    )
