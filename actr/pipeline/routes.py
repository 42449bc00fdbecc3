"""The order of the stages for each kind of job. A route is chosen from what the back ends declare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from actr.core.arrays import Pixels
from actr.core.defaults import FACE_BUDGET, VIEW_SIZE
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views, render_view
from actr.core.io.hashing import hash_values
from actr.core.io.serialization import serialize_record
from actr.core.io.stage_cache import MemoryStageCache, StageCache
from actr.core.jobs import Differences, Job, MeshJob, Result, Settings
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.core.progress import Progress, discard_progress
from actr.core.registry.backends import GENERATORS, RECONSTRUCTORS
from actr.models import store
from actr.models.builtin.model import BuiltinModel
from actr.pipeline.devices import run_on_device
from actr.pipeline.planning import PlannedOrbit, run_differences, run_planning
from actr.pipeline.prediction import run_prediction
from actr.pipeline.reconstruction import MIN_LEARNED_IOU, run_reconstruction, run_view_loading, run_view_preparation
from actr.pipeline.runner import StageOutput, StageRunner, resolve_backend
from actr.pipeline.texturing import run_generation, run_texturing
from actr.predict.prediction import Prediction


def run_job(
    job: Job | MeshJob,
    cache: StageCache | None = None,
    progress: Progress = discard_progress,
    with_views: bool = False,
) -> Result:
    """Run the stages up to the goal of `job`. Views that the mesh does not depend on are drawn only `with_views`."""
    return run_on_device(
        job.settings.device,
        cache or MemoryStageCache(),
        lambda stage_cache: _run_route(StageRunner(stage_cache, progress), job, with_views),
    )


def _run_route(runner: StageRunner, job: Job | MeshJob, with_views: bool) -> Result:
    if isinstance(job, MeshJob):
        return _plan_known_mesh(runner, job)
    model = BuiltinModel.from_name(job.settings.predictor)
    if job.goal == "mesh":
        _check_route(job, runner.progress)
    if job.source.kind == "picture":
        return _run_image_route(runner, job, model, with_views)
    views = run_view_loading(runner, job.source, model, job.settings)
    return _reconstruct_views(runner, views, job.settings, Result((), picture=views.value.items[0].image))


def _check_route(job: Job, progress: Progress) -> None:
    """Refuse now what would otherwise fail after the slow stages."""
    generator, reconstructor = GENERATORS[job.settings.generator], RECONSTRUCTORS[job.settings.reconstructor]
    if job.source.kind == "picture":
        is_default = job.settings.reconstructor == Settings().reconstructor
        if not (generator.provides_geometry or reconstructor.takes_one_view or is_default):
            raise ActrError(
                f"{reconstructor.title} needs views from around the prop, and the {job.settings.generator} generator "
                "makes none of its shape. Choose the sv3d generator, or leave the reconstructor at its default."
            )
        resolve_backend(generator, progress)
    resolve_backend(reconstructor, progress)


def _add_provenance(result: Result, outputs: Sequence[StageOutput[Any]]) -> Result:
    made_by = tuple(pair for output in outputs for pair in output.provenance)
    notes = tuple(warning for output in outputs for warning in output.warnings)
    metrics = tuple(pair for output in outputs for pair in output.metrics)
    return replace(
        result, made_by=result.made_by + made_by, notes=result.notes + notes, metrics=result.metrics + metrics
    )


@dataclass(frozen=True, eq=False)
class _Planning:
    """The outputs of the stages from an image, or a known mesh, to its orbit."""

    image: Pixels
    prediction: StageOutput[Prediction]
    differences: StageOutput[Differences]
    orbit: StageOutput[PlannedOrbit]

    @classmethod
    def from_prediction(
        cls, runner: StageRunner, image: Pixels, prediction: StageOutput[Prediction], settings: Settings
    ) -> _Planning:
        differences = run_differences(runner, prediction, image, settings)
        return cls(image, prediction, differences, run_planning(runner, prediction.value, image, differences, settings))

    def to_result(self, *earlier_outputs: StageOutput[Any]) -> Result:
        plan = self.orbit.value.plan
        result = Result(
            (),
            picture=self.image,
            differences=self.differences.value,
            plan=plan,
            outlook=self.orbit.value.visibility,
            doubt=self.prediction.value.uncertainty,
            symmetry=self.prediction.value.symmetry,
            cameras=tuple(plan.orbit.cameras()),
        )
        return _add_provenance(result, [*earlier_outputs, self.prediction, self.differences, self.orbit])


def _plan_known_mesh(runner: StageRunner, job: MeshJob) -> Result:
    reference_view = Viewpoint.from_mesh(job.mesh, job.settings.elevation)
    image = render_view(RayCaster(job.mesh), reference_view.get_camera()) if job.image is None else job.image
    key = hash_values(serialize_record(job.mesh), image.tobytes(), reference_view.elevation)
    known = Prediction(reference_view, job.mesh, None, "the mesh itself")
    prediction = StageOutput(key, known, (("pose and shape", known.provenance),))
    return _Planning.from_prediction(runner, image, prediction, job.settings).to_result()


def _run_image_route(runner: StageRunner, job: Job, model: BuiltinModel, with_views: bool) -> Result:
    from actr.imaging.resampling import resize_square
    from actr.pipeline.segmentation import run_segmentation

    settings, foreground = job.settings, run_segmentation(runner, job.source, model, job.settings.prompt)
    if job.goal == "cutout":
        rejections = (foreground.value.rejection,) if foreground.value.rejection else ()
        return _add_provenance(Result((), rejections, foreground.value.full_image), [foreground])
    if foreground.value.rejection:
        raise ActrError(foreground.value.rejection)
    image = foreground.value.image
    store.require_checkpoint("dinov2", runner.progress)  # Offline without the backbone, fail before importing torch.
    prediction = run_prediction(runner, StageOutput(foreground.key, image), model, settings)
    planning = _Planning.from_prediction(runner, resize_square(image, VIEW_SIZE), prediction, settings)
    result = replace(planning.to_result(foreground), source_files=(job.source.files[0].label,))
    if job.goal == "plan":
        return result
    if job.goal == "shape":
        from actr.meshing.decimation import decimate_mesh

        return replace(result, mesh=decimate_mesh(prediction.value.shape, FACE_BUDGET))
    article = "the " if prediction.value.provenance.startswith(model.label) else ""
    draft_label = f"draft from {article}{prediction.value.provenance}"
    shape = StageOutput(prediction.key, prediction.value.shape, (("mesh", draft_label),))
    if GENERATORS[settings.generator].provides_geometry:
        generated = run_generation(runner, planning.image, shape, planning.orbit, settings)
        views = run_view_preparation(runner, generated, model)
        return _reconstruct_views(runner, views, settings, _add_provenance(result, [generated]))

    camera = prediction.value.reference_view.get_camera().with_size(len(image), len(image))
    reference = StageOutput(prediction.key, Views((View(camera, image),)))
    is_draft = not RECONSTRUCTORS[settings.reconstructor].takes_one_view
    surface = _check_draft(shape, reference.value) if is_draft else run_reconstruction(runner, reference, settings)
    symmetry = prediction.value.symmetry if is_draft else None
    mesh = run_texturing(runner, surface, reference, settings, planning.orbit, symmetry)
    result = replace(_add_mesh(result, surface, mesh), is_draft=is_draft)
    if not with_views:
        return result
    generated = run_generation(runner, planning.image, mesh, planning.orbit, settings)
    return _add_provenance(replace(result, views=generated.value.items), [generated])


def _check_draft(shape: StageOutput[Mesh], reference: Views) -> StageOutput[Mesh]:
    from actr.reconstruct.fit import measure_fit

    fit = measure_fit(shape.value, reference.items)
    # The first test allows for thin parts, and the second for a published predictor's looser silhouette.
    if not fit.has_matching_silhouettes and fit.silhouette_iou < MIN_LEARNED_IOU:
        raise fit.create_error("The prop may be too thin or fragmented, or the elevation or symmetry wrong.")
    return replace(shape, metrics=fit.metrics)


def _add_mesh(result: Result, surface: StageOutput[Mesh], mesh: StageOutput[Mesh]) -> Result:
    return _add_provenance(replace(result, mesh=mesh.value), [surface, mesh])


def _reconstruct_views(runner: StageRunner, views: StageOutput[Views], settings: Settings, result: Result) -> Result:
    surface = run_reconstruction(runner, views, settings)
    mesh = run_texturing(runner, surface, views, settings)
    items = views.value.items
    source_files = tuple(view.source_file for view in items if view.source_file) or result.source_files
    result = replace(result, views=items, cameras=tuple(view.camera for view in items), source_files=source_files)
    return _add_mesh(_add_provenance(result, [views]), surface, mesh)
