"""Cameras for images named front, right, back, left, top and bottom, each cropped and scaled in its own way."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from scipy.optimize import least_squares

from actr.capture.residuals import CameraRig, ConvexSilhouettes, compute_residuals
from actr.core.arrays import Floats, Pixels
from actr.core.cameras import Camera, look_at
from actr.core.errors import ActrError
from actr.core.geometry.views import View, Views
from actr.core.io.sources import InputFile, Source
from actr.core.progress import Progress, track_progress
from actr.imaging.codecs import decode_image
from actr.imaging.masks import compute_square_box
from actr.imaging.resampling import crop_square
from actr.models.builtin.model import BuiltinModel
from actr.predict.prediction import Prediction
from actr.reconstruct.fit import Fit, measure_hull_fit
from actr.reconstruct.view_shapes import ViewShape, compute_support_residuals
from actr.segment.foreground import FOREGROUND_FILL, extract_foreground

SIDE_ANGLES = {
    "front": (0, 0),
    "right": (0, 90),
    "back": (0, 180),
    "left": (0, 270),
    "top": (90, 0),
    "bottom": (-90, 0),
}
"""The elevation and azimuth of each side in degrees, as in Blender's viewport."""
ELEVATION_PRIOR, ELEVATION_SIGMA, AZIMUTH_SIGMA = 5.0, 6.0, 3.0
"""In degrees. Side views are usually level, or from a little above."""
TANGENCY_SIGMA = 0.004
"""In object sizes."""
PREDICTION_SIZE = 576
LIKELY_CAUSE = "The images probably differ in pose or proportions, or one has the name of another side."
_OPPOSITE_SIDES = {"back": "front", "left": "right", "bottom": "top"}
_ORIGIN = np.zeros(3)

PredictShape = Callable[[Pixels], Prediction]
"""From a square RGBA image that the object fills by FOREGROUND_FILL."""


@dataclass(frozen=True, eq=False)
class _NamedView:
    side: str
    view: View
    shape: ViewShape
    prediction: Prediction


def _find_side(label: str) -> str | None:
    """Return the one side that is a word of the file name `label`, such as `crate_Front.PNG` or `crateFront.png`."""
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", PurePath(label).stem)}
    sides = words & SIDE_ANGLES.keys()
    return sides.pop() if len(sides) == 1 else None


def find_named_files(source: Source) -> dict[str, InputFile]:
    """Return the files of `source` by side in the order of SIDE_ANGLES, or {} if it is not a set of named views."""
    if source.kind != "frames" or source.cameras is not None or len(source.files) > len(SIDE_ANGLES) + 1:
        return {}
    files = {side: [file for file in source.files if _find_side(file.label) == side] for side in SIDE_ANGLES}
    if sum(map(bool, files.values())) < 2:
        return {}
    for side, matches in files.items():
        if len(matches) > 1:
            raise ActrError(f"Both {matches[0].label} and {matches[1].label} are named {side}. Keep one of them.")
    return {side: matches[0] for side, matches in files.items() if matches}


def predict_view_shape(image: Pixels, predict: PredictShape) -> tuple[ViewShape, Prediction]:
    """Predict the shape of the object in the masked RGBA `image`, in the pixels of `image`."""
    box = compute_square_box(image[..., 3] > 127, FOREGROUND_FILL)
    prediction = predict(crop_square(image, box, PREDICTION_SIZE))
    return ViewShape.from_mesh(prediction.shape, prediction.reference_view.get_camera(), box), prediction


def _estimate_elevation(named: _NamedView) -> tuple[float, float]:
    """Return the mean and the standard deviation in degrees, from the side's name and the model's estimate."""
    nominal, uncertainty = SIDE_ANGLES[named.side][0], named.prediction.uncertainty
    if nominal or uncertainty is None:
        return nominal, AZIMUTH_SIGMA
    precisions = np.array([ELEVATION_SIGMA, max(1.25 * uncertainty.elevation, 2)]) ** -2.0
    mean = np.average([ELEVATION_PRIOR, named.prediction.reference_view.elevation], weights=precisions)
    return float(mean), float(precisions.sum() ** -0.5)


def _estimate_scales(named_views: Sequence[_NamedView]) -> Floats:
    """Return each view's pixels per world unit, such that the views agree on a box whose longest side is 1."""
    rows, log_extents = [], []
    for index, named in enumerate(named_views):
        world_axes = np.abs(look_at(_ORIGIN, 1, *SIDE_ANGLES[named.side])[:3, :3]).argmax(axis=0)
        extents = [*np.ptp(named.shape.pixels, axis=0), np.ptp(named.shape.depths)]
        # The predicted depth counts only where no silhouette gives that side of the box.
        for axis, extent, weight in zip(world_axes, extents, (1, 1, 0.05), strict=True):
            rows.append(weight * np.append(np.arange(3) == axis, np.arange(len(named_views)) == index))
            log_extents.append(weight * np.log(extent))
    solution = np.linalg.lstsq(np.array(rows), np.array(log_extents), rcond=None)[0]
    return np.exp(solution[3:] + solution[:3].max())


def _align_cameras(named_views: Sequence[_NamedView]) -> list[Camera]:
    """Fit each view's angles, scale and offset to the epipolar tangencies and to the predicted shapes."""
    shapes, scales = [named.shape for named in named_views], _estimate_scales(named_views)
    elevations, elevation_sigmas = np.transpose([_estimate_elevation(named) for named in named_views])
    azimuths = np.array([SIDE_ANGLES[named.side][1] for named in named_views], float)
    # The model estimates the angle that each silhouette subtends.
    half_angles = np.radians([named.prediction.reference_view.fov / 2 for named in named_views])
    half_sizes = np.array([shape.size for shape in shapes]) / scales / 2 / FOREGROUND_FILL
    distance = max(float(np.median(half_sizes / np.tan(half_angles))), 1.5)
    silhouettes = ConvexSilhouettes.from_views([named.view for named in named_views])

    def build_cameras(updates: Floats) -> list[Camera]:
        """updates: (views, 5) elevation, azimuth, log scale and principal point, in prior standard deviations."""
        cameras = []
        for index, (elevation, azimuth, log_scale, x, y) in enumerate(updates):
            # The first view fixes the world's orientation, scale and origin.
            is_free, shape = index > 0, shapes[index]
            pose = look_at(
                _ORIGIN,
                distance,
                elevations[index] + elevation * elevation_sigmas[index],
                azimuths[index] + azimuth * AZIMUTH_SIGMA * is_free,
            )
            focal = float(scales[index] * distance * np.exp(0.2 * log_scale * is_free))
            cx, cy = (shape.center + 0.05 * shape.size * np.array([x, y]) * is_free).tolist()
            cameras.append(replace(named_views[index].view.camera, pose=pose, focal=(focal, focal), principal=(cx, cy)))
        return cameras

    def compute_errors(values: Floats) -> Floats:
        updates, corrections = np.split(values.reshape(-1, 9), [5], axis=1)
        cameras = build_cameras(updates)
        rig = CameraRig.from_cameras(cameras)
        tangencies = silhouettes.find_tangencies(rig, _ORIGIN)
        sigmas = TANGENCY_SIGMA * np.array([shape.size for shape in shapes])[tangencies.view_indices[:, 0]]
        # Padding keeps the length fixed if a pair of views drops out.
        tangency_errors = np.zeros(len(shapes) ** 2)
        tangency_errors[: len(sigmas)] = compute_residuals(rig, tangencies)[:, 0] / sigmas
        support_errors = compute_support_residuals(shapes, cameras, _ORIGIN, corrections)
        return np.concatenate([updates.ravel(), tangency_errors, support_errors])

    values = least_squares(compute_errors, np.zeros(9 * len(shapes)), loss="soft_l1", max_nfev=20, ftol=1e-3).x
    return build_cameras(values.reshape(-1, 9)[:, :5])


def _align_views(named_views: Sequence[_NamedView]) -> tuple[tuple[View, ...], Fit]:
    cameras = _align_cameras(named_views)
    views = tuple(replace(named.view, camera=camera) for named, camera in zip(named_views, cameras, strict=True))
    return views, measure_hull_fit(views)


def load_named_views(source: Source, model: BuiltinModel, predict: PredictShape, progress: Progress) -> Views:
    """Mask and align the `find_named_files` of `source`. The prop's longest side is about 1."""
    files, named_views = find_named_files(source), []
    warnings = [
        f"Left out {file.label}, whose name has none of: {', '.join(SIDE_ANGLES)}."
        for file in source.files
        if _find_side(file.label) is None
    ]
    for side, file in track_progress(list(files.items()), "Predicting the shapes", progress):
        image = decode_image(file.data, file.label)
        try:
            foreground = extract_foreground(image, model)
        except ActrError as error:
            raise ActrError(f"{file.label}: {error}") from error
        if foreground.rejection:
            raise ActrError(f"{file.label}: {foreground.rejection}")
        warnings += [f"{file.label}: {warning}" for warning in foreground.warnings]
        view = View(Camera.from_fov(np.eye(4), size=len(foreground.image)), foreground.image, file.label)
        named_views.append(_NamedView(side, view, *predict_view_shape(view.image, predict)))
    progress("Aligning the views", 0)
    views, fit = _align_views(named_views)
    if fit.has_matching_silhouettes:
        return Views(views, tuple(warnings))
    # Opposite views must have almost the same silhouette, which a thin prop a few degrees off does not.
    for named in reversed(named_views):
        if len(named_views) > 2 and _OPPOSITE_SIDES.get(named.side) in files:
            views, other_fit = _align_views([other for other in named_views if other is not named])
            if other_fit.has_matching_silhouettes:
                warnings.append(f"Left out {named.view.source_file}, where the silhouette contradicts the other views.")
                return Views(views, tuple(warnings))
    raise fit.create_error(LIKELY_CAUSE)
