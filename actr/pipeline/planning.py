"""Stages: a prediction to slices, difference maps, blocks and an orbit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Floats, Pixels
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import render_slices
from actr.core.jobs import Differences, Settings
from actr.core.orbits import Limits
from actr.core.planning import paper, plans
from actr.core.planning.visibility import OrbitVisibility, VisibilityCache
from actr.core.registry.backends import ENCODERS, GENERATORS
from actr.pipeline.runner import StageOutput, StageRunner, resolve_backend
from actr.predict.prediction import Prediction

SLICE_SIZE = 256


@dataclass(frozen=True)
class PlannedOrbit:
    plan: plans.Plan
    visibility: OrbitVisibility


def compute_differences(prediction: Prediction, image: Pixels, encoder: str | None) -> Differences:
    """Slice the predicted shape and, with an `encoder`, compare each slice with the square RGBA `image`."""
    slices = prediction.slices
    if slices is None:
        camera = prediction.reference_view.get_camera().with_size(SLICE_SIZE, SLICE_SIZE)
        slices = render_slices(RayCaster(prediction.shape), camera)
    if encoder is None:
        return Differences(slices, None)
    from actr.predict.difference import compute_difference_maps

    return Differences(slices, compute_difference_maps(image, slices, encoder))


def plan_orbit(
    prediction: Prediction,
    image: Pixels,
    difference_maps: Floats | None,
    settings: plans.OrbitSettings,
    elevation_offsets: tuple[float, ...] | None,
) -> PlannedOrbit:
    """Plan an orbit, or score the user's `elevation_offsets`, which are degrees above the reference view."""
    reference_view = prediction.reference_view
    visibility = VisibilityCache(plans.build_hypotheses(prediction.shape, prediction.uncertainty), reference_view)
    if difference_maps is None:
        blocks = None
    elif settings.planner == "paper":
        blocks = paper.lift_blocks(paper.crop_to_object(difference_maps, image), reference_view, prediction.box)
    else:
        blocks = plans.reweight_blocks(visibility.blocks, difference_maps, prediction.shape, reference_view)
    if elevation_offsets is not None:
        elevations = reference_view.elevation + np.array(elevation_offsets)
        if violation := Limits(len(elevations), 180, -89, 89).describe_violation(elevations, reference_view.elevation):
            raise ActrError(f"The given orbit cannot be used: {violation}.")
        plan = plans.score_elevations(visibility, elevations, blocks)
    elif blocks is not None and settings.planner == "paper":
        plan = plans.plan_as_paper(blocks, reference_view, settings.limits)
    else:
        plan = plans.plan_on_surface(visibility, settings, blocks)
    return PlannedOrbit(plan, plans.compute_orbit_visibility(visibility, plan))


def run_differences(
    runner: StageRunner, prediction: StageOutput[Prediction], image: Pixels, settings: Settings
) -> StageOutput[Differences]:
    settings.orbit.limits.check_start_elevation(prediction.value.reference_view.elevation)
    # A known mesh says exactly what is hidden, so the adaptive planner needs no encoder for it.
    needs_encoder = prediction.value.uncertainty or settings.orbit.planner == "paper"
    label = resolve_backend(ENCODERS[settings.encoder], runner.progress) if needs_encoder else None
    output = runner.run_stage(
        "differences",
        "Comparing the slices",
        Differences,
        (prediction.key, label),
        lambda: compute_differences(prediction.value, image, settings.encoder if label else None),
    )
    return replace(output, provenance=(("difference maps", label.value),) if label else ())


def run_planning(
    runner: StageRunner,
    prediction: Prediction,
    image: Pixels,
    differences: StageOutput[Differences],
    settings: Settings,
) -> StageOutput[PlannedOrbit]:
    """Plan within the generator's family of orbits. The key of `differences` covers `prediction` and `image`."""
    orbit_settings = settings.orbit
    if orbit_settings.family == "any":
        orbit_settings = replace(orbit_settings, family=GENERATORS[settings.generator].orbit_family)
    output = runner.run_stage(
        "plan",
        "Planning the orbit",
        PlannedOrbit,
        (differences.key, orbit_settings, settings.path),
        lambda: plan_orbit(prediction, image, differences.value.maps, orbit_settings, settings.path),
    )
    return replace(output, provenance=(("orbit", output.value.plan.planner),))
