"""Checking posed views against their coarse hull, before the slow stages run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from actr.capture.bundle_adjustment import refine_poses
from actr.capture.masking import get_view_name
from actr.core.geometry.views import View, Views
from actr.core.io.sources import format_names
from actr.core.progress import Progress
from actr.reconstruct.fit import Fit, measure_hull_fit
from actr.reconstruct.visual_hull import InconsistentCamerasError

VIEWS_PER_OUTLIER = 5
"""At most one view in this many is left out."""
MIN_OUTLIER_ERROR, OUTLIER_ERROR_RATIO = 0.12, 4
"""An outlier's silhouette error, 1 - agreement, exceeds this value and this multiple of the median error."""
MAX_REORDERED_COST_RATIO, MIN_REORDERED_COST_GAIN = 0.6, 0.03
"""Another order of the images must fit this much better to prove the given one wrong."""


def measure_robust_fit(views: Sequence[View]) -> Fit:
    """Return the fit of the coarse hull, or that of a hull that ignores a few outliers if that is better."""
    fit, outlier_count = measure_hull_fit(views), min(len(views) // 8, 2)
    if fit.agreements.mean() > 0.97 or not outlier_count:
        return fit
    return min(fit, measure_hull_fit(views, outlier_count), key=lambda candidate: candidate.cost)


def _find_outliers(views: Sequence[View]) -> list[int]:
    """Return the indices of the few views whose silhouettes contradict the consensus of the others."""
    max_count = len(views) // VIEWS_PER_OUTLIER
    if len(views) < 8:
        return []
    errors = 1 - measure_hull_fit(views, min(max_count, 4)).agreements
    indices = np.flatnonzero(errors > max(MIN_OUTLIER_ERROR, OUTLIER_ERROR_RATIO * float(np.median(errors))))
    return indices.tolist() if len(indices) <= max_count else []


def check_image_order(views: Sequence[View], fit: Fit) -> None:
    """Raise `FitError` if the images of `views`, whose fit is `fit`, suit the cameras far better in another order."""
    if fit.is_conclusive or len(views) < 4 or len({view.image.shape for view in views}) > 1:
        return
    indices = np.arange(len(views))
    text_orders = [np.array(sorted(indices, key=lambda index: str(index + first))) for first in (0, 1)]
    orders = {tuple(indices[::-1]): "in reverse order"}
    for order in (*text_orders, *map(np.argsort, text_orders)):
        orders[tuple(order)] = "if one of the two lists was sorted as text, with 10 before 2"
    orders.pop(tuple(indices), None)
    for permutation, description in orders.items():
        other = measure_hull_fit([replace(views[i], image=views[j].image) for i, j in enumerate(permutation)])
        if other.is_acceptable and other.cost < min(
            MAX_REORDERED_COST_RATIO * fit.cost, fit.cost - MIN_REORDERED_COST_GAIN
        ):
            raise fit.create_error(f"The views contradict the cameras: the images fit them {description}.")


def validate_views(
    views: Sequence[View], likely_cause: str, progress: Progress, fit: Fit | None = None, refine: bool = True
) -> Views:
    """Leave out outliers among masked `views`, `refine` the poses of the others, and check the result.

    likely_cause: ends the message of the `FitError` that is raised if no hull fits.
    fit: `measure_robust_fit(views)`, if the caller has it.
    """
    progress("Checking the views", 0)
    fit, warnings = fit or measure_robust_fit(views), tuple[str, ...]()
    outliers = [] if fit.is_conclusive else _find_outliers(views)
    if outliers:
        names = format_names([get_view_name(views, index) for index in outliers])
        warnings = (f"Left out {names}, where the silhouette contradicts the other views.",)
    refined = Views(tuple(view for index, view in enumerate(views) if index not in outliers))
    if refine:
        with suppress(InconsistentCamerasError):  # The check below reports it, with an overlay.
            refined = refine_poses(refined.items, progress)
    if outliers or not fit.is_acceptable:
        fit = measure_robust_fit(refined.items)
    if not fit.is_acceptable:
        raise fit.create_error(likely_cause)
    return replace(refined, warnings=warnings + refined.warnings)
