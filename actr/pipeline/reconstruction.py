"""Stages: captured or generated views to posed views, and those to a surface."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

from actr.core.arrays import Pixels
from actr.core.geometry.views import Views
from actr.core.io.hashing import hash_values
from actr.core.io.sources import Source
from actr.core.jobs import Settings
from actr.core.mesh import Mesh
from actr.core.registry.backends import RECONSTRUCTORS
from actr.models.builtin.model import BuiltinModel
from actr.pipeline.runner import StageOutput, StageRunner, resolve_backend
from actr.predict.prediction import Prediction
from actr.reconstruct import Reconstructor

MIN_LEARNED_IOU = 0.65
"""A learned reconstructor is not bound to the silhouettes, so only a gross mismatch rejects its surface."""


def _predict_shape(runner: StageRunner, model: BuiltinModel, image: Pixels) -> Prediction:
    """Predict from one of a few views. Aligning and fusing them both need this, so it is a stage of its own."""
    from actr.predict.builtin import predict_shape

    key = hash_values(image.tobytes(), model.label)
    # The memory cache holds one output for each name, so the names vary with the image, within a fixed set.
    name = f"view-shape-{key[0]}"
    return runner.run_stage(
        name, "Predicting the shapes", Prediction, (key,), lambda: predict_shape(image, model)
    ).value


def _run_shape_fusion(runner: StageRunner, views: StageOutput[Views], model: BuiltinModel) -> StageOutput[Mesh]:
    from actr.capture.named_views import predict_view_shape
    from actr.reconstruct.shape_fusion import fuse_shapes

    def fuse_view_shapes() -> Mesh:
        predict = partial(_predict_shape, runner, model)
        shapes = [predict_view_shape(view.image, predict)[0] for view in views.value.items]
        return fuse_shapes(views.value, shapes, runner.progress)

    output = runner.run_stage("surface", "Fusing the shapes", Mesh, (views.key, model.label), fuse_view_shapes)
    return replace(output, provenance=(("mesh", f"{len(views.value.items)} views fused by the {model.label}"),))


def run_view_loading(
    runner: StageRunner, source: Source, model: BuiltinModel, settings: Settings
) -> StageOutput[Views]:
    """Decode, mask and pose the frames of `source`."""

    def load_views() -> Views:
        from actr.capture.loader import read_views
        from actr.capture.named_views import find_named_files, load_named_views

        if find_named_files(source):
            return load_named_views(source, model, partial(_predict_shape, runner, model), runner.progress)
        return read_views(source, settings, model, runner.progress)

    # The names go into warnings and `View.source_file`, and `source.key` does not cover them.
    names = tuple(file.label for file in source.files)
    inputs = source.key, names, source.warnings, model.label, settings.elevation, settings.front
    output = runner.run_stage("posed", "Reading the views", Views, inputs, load_views)
    return replace(output, provenance=(("views", "given"),), warnings=output.value.warnings)


def run_view_preparation(runner: StageRunner, generated: StageOutput[Views], model: BuiltinModel) -> StageOutput[Views]:
    """Mask `generated` views and refine their cameras."""
    from actr.capture.loader import prepare_views

    output = runner.run_stage(
        "posed",
        "Masking",
        Views,
        (generated.key,),
        lambda: prepare_views(generated.value.items, model, runner.progress),
    )
    return replace(output, warnings=output.value.warnings)


def run_reconstruction(runner: StageRunner, views: StageOutput[Views], settings: Settings) -> StageOutput[Mesh]:
    """Reconstruct a closed surface in the world frame of `views`. Raises `FitError` if it contradicts them."""
    from actr.reconstruct.fit import measure_fit
    from actr.reconstruct.shape_fusion import can_fuse_shapes

    spec, seed = RECONSTRUCTORS[settings.reconstructor], settings.orbit.seed

    def reconstruct_surface() -> Mesh:
        reconstructor: Reconstructor = resolve_name(spec.entry_point)
        return reconstructor(views.value, seed, runner.progress)

    if settings.reconstructor == Settings().reconstructor and can_fuse_shapes(views.value):
        output = _run_shape_fusion(runner, views, BuiltinModel.from_name(settings.predictor))
        likely_cause = "The views probably differ in pose or proportions. Add views, or try the hull reconstructor."
    else:
        label = resolve_backend(spec, runner.progress)
        output = runner.run_stage("surface", "Reconstructing", Mesh, (views.key, label.key, seed), reconstruct_surface)
        output = replace(output, provenance=(("mesh", label.value),))
        likely_cause = f"The {settings.reconstructor} reconstructor failed; try another."
    runner.progress("Checking the surface", 0)
    fit = measure_fit(output.value, views.value.items)
    if not (fit.is_acceptable if spec.checkpoint is None else fit.silhouette_iou >= MIN_LEARNED_IOU):
        raise fit.create_error(likely_cause)
    return replace(output, warnings=fit.warnings, metrics=fit.metrics)
