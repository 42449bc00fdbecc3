"""Stages: a segmented image to a pose and a shape."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pkgutil import resolve_name

from actr.core.arrays import Pixels
from actr.core.geometry.symmetry import SYMMETRY_KINDS
from actr.core.jobs import Settings
from actr.core.registry.backends import PREDICTORS
from actr.models.builtin.model import BuiltinModel
from actr.pipeline.runner import StageOutput, StageRunner, resolve_backend
from actr.predict.prediction import Prediction, Predictor


@dataclass(frozen=True, eq=False)
class _StructuredPrediction:
    prediction: Prediction
    description: str
    """Empty where no structure explains the image, and `prediction` is unchanged."""


def run_prediction(
    runner: StageRunner, image: StageOutput[Pixels], model: BuiltinModel, settings: Settings
) -> StageOutput[Prediction]:
    """Predict from the square RGBA `image`, then apply the symmetry and the shape priors that explain it."""
    predicted = _run_predictor(runner, image, model, settings)
    is_forced = settings.symmetry_frame is not None or settings.symmetry in SYMMETRY_KINDS
    spec = PREDICTORS.get(settings.predictor)
    # The thresholds of the detection suit the errors of the built-in model only.
    is_detected = settings.symmetry == "auto" and (spec is None or spec.checkpoint is None)
    if not (is_forced or is_detected):
        return predicted
    output = _run_structure(runner, image.value, predicted, settings)
    description, warnings = output.value.description, predicted.warnings
    if is_forced and not description:
        kind = settings.symmetry if settings.symmetry_frame is None else settings.symmetry_frame.kind
        warnings += (f"No shape with the requested {kind} symmetry matches the silhouette, so none was applied.",)
    provenance = (*predicted.provenance, ("structure", description or "none found"))
    return StageOutput(output.key, output.value.prediction, provenance, warnings)


def _run_structure(
    runner: StageRunner, image: Pixels, predicted: StageOutput[Prediction], settings: Settings
) -> StageOutput[_StructuredPrediction]:
    """The key of `predicted` covers `image`. A user's plane or axis is in the frame of the result without it."""
    from actr.structure.regularization import RegularizedShape, impose_symmetry, regularize_shape

    prediction, symmetry = predicted.value, settings.symmetry_frame

    def apply_shape(shape: RegularizedShape | None) -> _StructuredPrediction:
        if shape is None:
            return _StructuredPrediction(prediction, "")
        regular = replace(prediction, shape=shape.mesh, reference_view=shape.reference_view, symmetry=shape.symmetry)
        return _StructuredPrediction(regular, shape.description)

    def detect_structure() -> _StructuredPrediction:
        if settings.symmetry == "none":
            return apply_shape(None)
        error = 0.0 if prediction.uncertainty is None else prediction.uncertainty.elevation
        return apply_shape(
            regularize_shape(prediction.shape, prediction.reference_view, image, error, settings.symmetry)
        )

    inputs = predicted.key, settings.symmetry
    detected = runner.run_stage("structure", "Finding structure", _StructuredPrediction, inputs, detect_structure)
    if symmetry is None:
        return detected
    view = detected.value.prediction.reference_view
    return runner.run_stage(
        "symmetry",
        "Applying the symmetry",
        _StructuredPrediction,
        (detected.key, repr(symmetry)),
        lambda: apply_shape(impose_symmetry(prediction.shape, prediction.reference_view, image, symmetry, view)),
    )


def _run_predictor(
    runner: StageRunner, image: StageOutput[Pixels], model: BuiltinModel, settings: Settings
) -> StageOutput[Prediction]:
    """Predict from the square RGBA `image`. The value's `provenance` names what produced the shape."""

    def predict_builtin() -> Prediction:
        from actr.predict.builtin import predict_shape

        return predict_shape(image.value, model, settings.elevation, settings.pose)

    inputs = image.key, settings.elevation, settings.pose
    builtin = runner.run_stage("prediction", "Predicting the shape", Prediction, inputs, predict_builtin)
    builtin_label, spec = builtin.value.provenance, PREDICTORS.get(settings.predictor)
    if spec is None or spec.checkpoint is None:
        return replace(builtin, provenance=(("pose and shape", builtin_label),))

    def refine_prediction() -> Prediction:
        predictor: Predictor = resolve_name(spec.entry_point)
        return predictor(image.value, builtin.value, runner.progress)

    label = resolve_backend(spec, runner.progress)
    refined = runner.run_stage(
        "refined", f"Loading {spec.title}", Prediction, (builtin.key, label.key), refine_prediction
    )
    if refined.value.slices is not None:
        return replace(refined, provenance=(("pose and shape", builtin_label), ("slices", label.value)))
    prediction = replace(refined.value, provenance=label.value)
    return StageOutput(refined.key, prediction, (("pose", builtin_label), ("shape", label.value)))
