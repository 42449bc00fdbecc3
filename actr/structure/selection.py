"""Choosing the most constrained solid that explains the observation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from actr.core.arrays import Pixels
from actr.core.geometry.symmetry import Symmetry
from actr.structure.boxes import fit_boxes
from actr.structure.frame import ObjectFrame
from actr.structure.fusion import fuse_symmetric_copies
from actr.structure.observation import Observation
from actr.structure.solid import Solid, SolidFit, evaluate_solid
from actr.structure.sweeps import fit_extrusion, fit_lathe
from actr.structure.symmetry_fitting import SymmetryFit, fit_aligned_mirror_planes, fit_mirror_planes, fit_rotation_axis
from actr.structure.vanishing_points import AxisAlignment, align_axes

RECTILINEAR_INLIER_FRACTION = 0.57
"""With this fraction of its edges along three axes, a prop takes its camera and yaw from them."""
MAX_ROUND_INLIER_FRACTION = 0.75
"""A round prop has some straight edges, but with this fraction a prop is not tested for an axis."""
MIN_INLIER_FRACTION, MAX_YAW_DIFFERENCE = 0.38, 6.0
"""With fewer such edges, boxes are tried only if the mirror plane has the same yaw, within these degrees."""
MAX_REVOLUTION_COST, MAX_MIRROR_COST, MAX_RECTILINEAR_MIRROR_COST = 0.6, 0.75, 1.0
AMBIGUOUS_REVOLUTION_COST = 0.38
"""Above this cost, an extrusion that is nearer to the predicted surface replaces the lathe."""
ROTATION_ORDERS, MAX_ROTATION_COST, MAX_ROTATION_COST_RATIO = (3, 4, 5, 6), 0.45, 0.6
"""An n-fold symmetry must cost at most this, and at most this ratio of the cost of a revolution."""
LATHE_LIMITS = SolidFit(contour_fraction=0.55, area_fraction=0.82, surface_error=0.03)
EXTRUSION_LIMITS = SolidFit(contour_fraction=0.9, area_fraction=0.97, surface_error=0.025)
BOX_LIMITS = SolidFit(contour_fraction=0.75, area_fraction=0.93, surface_error=0.035)
UNALIGNED_BOX_LIMITS = replace(BOX_LIMITS, contour_fraction=0.88)
FREE_FORM_LIMITS = SolidFit(contour_fraction=0.75, area_fraction=0.9, surface_error=0.03)
EXTRUSION_MARGIN = 0.04
"""An extrusion replaces boxes if its contour fraction is greater by this much, at a similar surface error."""


def _iterate_rectilinear_solids(
    observation: Observation, free_form: Solid, box_limits: SolidFit, is_frame_fixed: bool
) -> Iterator[Solid]:
    """Yield an extrusion or boxes in the frame of `free_form`, whichever explains the observation better, if any."""
    boxes, extrusion_limits = fit_boxes(observation, free_form, is_frame_fixed), EXTRUSION_LIMITS
    if boxes is not None and (fit := evaluate_solid(observation, boxes)).is_within(box_limits):
        extrusion_limits = replace(
            extrusion_limits,
            contour_fraction=max(extrusion_limits.contour_fraction, fit.contour_fraction + EXTRUSION_MARGIN),
            surface_error=min(extrusion_limits.surface_error, 1.1 * fit.surface_error),
        )
    else:
        boxes = None
    if extrusion_limits.contour_fraction <= 1:
        extrusion = fit_extrusion(observation, free_form.frame, free_form.symmetry)
        if evaluate_solid(observation, extrusion).is_within(extrusion_limits):
            yield extrusion
            return
    if boxes is not None:
        yield boxes


def _iterate_mirrored_solids(
    observation: Observation, fit: SymmetryFit, alignment: AxisAlignment, is_forced: bool, is_frame_fixed: bool = False
) -> Iterator[Solid]:
    """Yield boxes or an extrusion in the frame of `fit` if they explain the observation, then the free form."""
    is_rectilinear = alignment.inlier_fraction >= RECTILINEAR_INLIER_FRACTION
    is_symmetric = is_forced or fit.cost <= (MAX_RECTILINEAR_MIRROR_COST if is_rectilinear else MAX_MIRROR_COST)
    if not (is_symmetric or is_rectilinear):
        return
    free_form = fuse_symmetric_copies(observation, fit.frame, fit.symmetry if is_symmetric else None)
    yaw_difference = abs((fit.frame.yaw - alignment.frame.yaw + 45) % 90 - 45)
    if alignment.inlier_fraction >= MIN_INLIER_FRACTION and yaw_difference <= MAX_YAW_DIFFERENCE:
        limits = BOX_LIMITS if is_rectilinear else UNALIGNED_BOX_LIMITS
        yield from _iterate_rectilinear_solids(observation, free_form, limits, is_frame_fixed)
    if is_forced or (is_symmetric and evaluate_solid(observation, free_form).is_within(FREE_FORM_LIMITS)):
        yield free_form


def _iterate_radial_solids(observation: Observation, is_forced: bool) -> Iterator[Solid]:
    """Yield a free form of n-fold symmetry and a lathe, each if it explains the observation."""
    revolution = fit_rotation_axis(observation)
    if is_forced or revolution.cost > MAX_ROTATION_COST:
        fit = min((fit_rotation_axis(observation, order) for order in ROTATION_ORDERS), key=lambda fit: fit.cost)
        if fit.cost <= MAX_ROTATION_COST_RATIO * revolution.cost and (is_forced or fit.cost <= MAX_ROTATION_COST):
            yield fuse_symmetric_copies(observation, fit.frame, fit.symmetry)
    if is_forced or revolution.cost <= MAX_REVOLUTION_COST:
        lathe = fit_lathe(observation, revolution.frame)
        if is_forced:
            yield lathe
        elif (lathe_fit := evaluate_solid(observation, lathe)).is_within(LATHE_LIMITS):
            if revolution.cost > AMBIGUOUS_REVOLUTION_COST:
                mirror = fit_mirror_planes(observation)[0]
                extrusion = fit_extrusion(observation, mirror.frame, mirror.symmetry)
                if evaluate_solid(observation, extrusion).is_within(
                    replace(LATHE_LIMITS, surface_error=lathe_fit.surface_error)
                ):
                    yield extrusion
            yield lathe


def iterate_solids(observation: Observation, image: Pixels, mode: str) -> Iterator[Solid]:
    """Yield candidates, best first, for the square RGBA `image`. `mode` is `auto`, `mirror` or `radial`."""
    if mode == "radial":
        yield from _iterate_radial_solids(observation, is_forced=True)
        return
    alignment = align_axes(observation, image)
    is_rectilinear = alignment.inlier_fraction >= RECTILINEAR_INLIER_FRACTION
    if mode == "auto" and alignment.inlier_fraction < MAX_ROUND_INLIER_FRACTION:
        yield from _iterate_radial_solids(observation, is_forced=False)
    fits = fit_aligned_mirror_planes(observation, alignment.frame) if is_rectilinear else fit_mirror_planes(observation)
    yield from _iterate_mirrored_solids(observation, fits[0], alignment, is_forced=mode == "mirror")


def iterate_solids_in_frame(
    observation: Observation, image: Pixels, frame: ObjectFrame, symmetry: Symmetry
) -> Iterator[Solid]:
    """Yield candidates, best first, that have `symmetry` in `frame`, whose camera, plane and axis stay fixed."""
    if symmetry.kind == "mirror":
        fit, alignment = SymmetryFit(frame, symmetry, 0.0), align_axes(observation, image)
        yield from _iterate_mirrored_solids(observation, fit, alignment, is_forced=True, is_frame_fixed=True)
    elif symmetry.order:
        yield fuse_symmetric_copies(observation, frame, symmetry)
    else:
        yield fit_lathe(observation, frame, is_axis_fixed=True)
