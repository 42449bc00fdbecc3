"""The trials of one object, run in a subprocess that may load torch."""

from __future__ import annotations

import io
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from actr.batch.messages import BLENDER_SERVICE, ReadMeshReply, ReadMeshRequest, RenderTask, TaskResult
from actr.batch.process_pool import ServiceProcess
from actr.bench.config import (
    POSE_ERRORS,
    TRUE_RENDER,
    ObjectResults,
    ObjectTask,
    Trial,
    TrialResult,
    Versions,
    VersionsRequest,
)
from actr.core.arrays import Floats, Pixels
from actr.core.coverage import Coverage, measure
from actr.core.errors import ActrError, format_error
from actr.core.geometry import views
from actr.core.geometry.ray_casting import RayCaster
from actr.core.io.hashing import get_code_revision, hash_values
from actr.core.io.sources import InputFile, Source, read_source
from actr.core.io.stage_cache import MemoryStageCache
from actr.core.jobs import Job, MeshJob, Result, Settings
from actr.core.mesh import Mesh
from actr.core.orbits import Limits, Orbit, Viewpoint
from actr.core.planning import paper, plans
from actr.core.planning.visibility import VisibilityCache
from actr.core.registry.backends import DRAFT, GENERATORS, RECONSTRUCTORS, STEREO
from actr.core.registry.checkpoints import CHECKPOINTS
from actr.core.runtime.extras import require_extra
from actr.imaging.codecs import encode_png
from actr.imaging.resampling import limit_size
from actr.meshing.metrics import compare_meshes
from actr.models import store
from actr.models.builtin.model import BuiltinModel
from actr.pipeline.routes import run_job

THUMBNAIL_SIZE = 128
TRUE_VIEW_SAMPLES = 4

_blender = ServiceProcess(*BLENDER_SERVICE)


def _encode_thumbnail(image: Pixels) -> bytes:
    data = io.BytesIO()
    Image.fromarray(limit_size(image, THUMBNAIL_SIZE)).save(data, "WEBP", quality=60, method=1)
    return data.getvalue()


def _render_rear_view(mesh: Mesh) -> bytes:
    camera = Viewpoint.from_mesh(mesh).get_camera(25, 150).with_size(2 * THUMBNAIL_SIZE, 2 * THUMBNAIL_SIZE)
    return _encode_thumbnail(views.shade_hits(mesh, camera, RayCaster(mesh).cast_camera_rays(camera)))


@cache
def _get_checkpoint_error(model: str) -> str:
    """Return why the checkpoint `model` is unavailable, or an empty string. A failed download is not retried."""
    try:
        require_extra("worker")
        store.require_checkpoint(model)
    except ActrError as error:
        return str(error)
    return ""


def _list_checkpoints(trial: Trial) -> list[str]:
    stages = GENERATORS.get(trial.generator), RECONSTRUCTORS.get(trial.reconstructor)
    names = [stage.checkpoint for stage in stages if stage and stage.checkpoint]
    names += [trial.orbit.removeprefix("paper-")] * trial.orbit.startswith("paper-")
    return names + ["dinov2"] * bool(trial.planned_from == "picture" or trial.pose == "predicted" or trial.generator)


class _TrialRunner:
    """Runs the trials of one object, and caches the plans, coverage and stages that they share."""

    def __init__(self, task: ObjectTask) -> None:
        self._task, self._stage_cache = task, MemoryStageCache()
        reply = _blender.send_request(
            ReadMeshRequest(task.path, task.selection, task.elevation, True, True), ReadMeshReply
        )
        assert reply.image is not None
        self.mesh, self._layouts, self.image = reply.mesh, reply.layouts, reply.image
        self._reference_view, self._source = (
            Viewpoint.from_mesh(reply.mesh, task.elevation),
            Source("picture", (InputFile("the render", encode_png(reply.image)),)),
        )
        self._get_plan, self._get_coverage = cache(self._plan_orbit), cache(self._measure_coverage)

    @cached_property
    def _visibility(self) -> VisibilityCache:
        return VisibilityCache(plans.build_hypotheses(self.mesh), self._reference_view)

    def _build_settings(self, orbit: str = "adaptive") -> Settings:
        planner, _, encoder = orbit.partition("-")
        return Settings(orbit=plans.OrbitSettings(planner, seed=self._task.seed), encoder=encoder or "dinov2")

    def _run_job(self, job: Job | MeshJob) -> Result:
        return run_job(job, self._stage_cache)

    def _plan_orbit(self, source: str, orbit: str) -> Result:
        settings = self._build_settings(orbit)
        if source == "picture":
            return self._run_job(Job(self._source, settings, "plan"))
        if settings.orbit.planner == "paper":
            return self._run_job(
                MeshJob(self.mesh, self.image, replace(settings, elevation=self._reference_view.elevation))
            )
        return Result((), plan=plans.plan_on_surface(self._visibility, settings.orbit))

    def _compute_true_elevations(self, plan: plans.Plan) -> tuple[float, ...]:
        """Return the elevations of `plan` in degrees, shifted to begin at the true start elevation."""
        return tuple(
            np.clip(plan.orbit.elevations - plan.orbit.elevations[0] + self._reference_view.elevation, -89, 89)
            .round(6)
            .tolist()
        )

    def _measure_coverage(self, elevations: tuple[float, ...]) -> Coverage:
        return measure(
            self.mesh, Orbit(self._reference_view, np.array(elevations)).cameras(), self._layouts, self._task.resolution
        )

    def _plan_with_pose_error(self, trial: Trial, true_plan: plans.Plan) -> tuple[tuple[float, ...], float]:
        """Return the elevations planned from `trial.pose`, and their score under the true pose.

        The shape rotates with the assumed camera, so that its image is unchanged.
        """
        error, factor = POSE_ERRORS[trial.pose]
        assumed_view = replace(
            self._reference_view.offset_elevation(error), distance=self._reference_view.distance * factor
        )
        if trial.pose == "predicted":
            predicted = self._get_plan("picture", "adaptive").plan
            assert predicted is not None
            start = predicted.orbit.reference_view
            assumed_view = replace(
                self._reference_view, elevation=start.elevation, distance=start.distance * self.mesh.size
            )
        tilt: Floats = replace(assumed_view, distance=self._reference_view.distance).get_camera().pose @ np.linalg.inv(
            self._reference_view.get_camera().pose
        )
        if true_plan.planner == "paper":
            grid = true_plan.blocks.grid
            tilted = replace(grid, origin=tilt[:3, :3] @ grid.origin + tilt[:3, 3], axes=grid.axes @ tilt[:3, :3].T)
            elevations = self._compute_true_elevations(
                plans.plan_as_paper(replace(true_plan.blocks, grid=tilted), assumed_view, Limits())
            )
            return elevations, float(
                paper.score_candidates(true_plan.blocks, self._reference_view, np.array([elevations]))[0]
            )
        visibility = VisibilityCache(plans.build_hypotheses(self.mesh.apply_transform(tilt)), assumed_view)
        elevations = self._compute_true_elevations(plans.plan_on_surface(visibility, plans.OrbitSettings()))
        return elevations, plans.score_elevations(self._visibility, np.array(elevations)).score

    def _reconstruct_mesh(self, trial: Trial, elevations: tuple[float, ...]) -> Result:
        settings = replace(self._build_settings(), reconstructor=trial.reconstructor or STEREO, texture_size=256)
        if trial.generator == TRUE_RENDER:
            source = self._stage_cache.get_or_compute(
                "true views", hash_values(elevations), Source, lambda: self._render_true_views(elevations)
            )
            return self._run_job(Job(source, settings))
        elevation_offsets = tuple(elevation - elevations[0] for elevation in elevations) or None
        return self._run_job(Job(self._source, replace(settings, generator=trial.generator, path=elevation_offsets)))

    def _render_true_views(self, elevations: tuple[float, ...]) -> Source:
        cameras, task = tuple(Orbit(self._reference_view, np.array(elevations)).cameras()), self._task
        with tempfile.TemporaryDirectory(prefix="actr-") as output_directory:
            _blender.send_request(
                RenderTask(task.path, task.selection, output_directory, cameras, samples=TRUE_VIEW_SAMPLES), TaskResult
            )
            return read_source(Path(output_directory))[0]

    def _measure_trial(self, trial: Trial) -> TrialResult:
        metrics: dict[str, float] = {}
        provenance, elevations, thumbnail = dict[str, str](), tuple[float, ...](), b""
        if trial.generator != DRAFT:
            planned = self._get_plan(trial.planned_from or "mesh", trial.orbit)
            assert planned.plan is not None
            provenance, elevations = dict(planned.made_by), self._compute_true_elevations(planned.plan)
            if trial.pose:
                elevations, metrics["score"] = self._plan_with_pose_error(trial, planned.plan)
            coverage = self._get_coverage(elevations)
            metrics["coverage"], metrics["well_seen"] = 100 * coverage.fractions[:, -1]
            metrics["surface_coverage"], metrics["legal"] = (
                100 * coverage.surface[0, -1],
                float(Limits().is_feasible(np.array(elevations))),
            )
            provenance["measure"] = "surface" if coverage.uv is None else "UV"
            thumbnail = (
                _encode_thumbnail(coverage.tiles[0].render_heatmap(len(elevations)))
                if coverage.tiles and not trial.pose
                else b""
            )
        if trial.generator:
            result = self._reconstruct_mesh(trial, elevations)
            assert result.mesh is not None
            metrics |= asdict(compare_meshes(result.mesh, self.mesh, fit=trial.generator != TRUE_RENDER))
            provenance, thumbnail = dict(result.made_by) | provenance, _render_rear_view(result.mesh)
        provenance_text = "; ".join(f"{stage}: {backend}" for stage, backend in provenance.items())
        return TrialResult(
            trial, "ok", "", provenance_text, tuple(metrics), tuple(map(float, metrics.values())), elevations, thumbnail
        )

    def run_trial(self, trial: Trial) -> TrialResult:
        """Return the result of `trial`. An error becomes its status and reason."""
        if reason := next(filter(None, map(_get_checkpoint_error, _list_checkpoints(trial))), ""):
            return TrialResult(trial, "not run", reason)
        try:
            return self._measure_trial(trial)
        except Exception as error:
            return TrialResult(trial, "failed", format_error(error))


def _collect_versions() -> Versions:
    libraries = []
    for name in ("actr-blender", "bpy", "torch", "transformers", "numpy", "embreex"):
        with suppress(PackageNotFoundError):
            libraries.append(f"{name} {version(name)}")
    if find_spec("torch") is None:
        return Versions(", ".join(libraries), get_code_revision())
    # The hub's small models count as available, since the first run downloads them.
    checkpoint_names = [name for name, model in CHECKPOINTS.items() if model.is_large or name in store.read_registry()]
    keys = [(name, local.key) for name in checkpoint_names if (local := store.find_checkpoint(name))]
    return Versions(", ".join(libraries), hash_values(get_code_revision(), BuiltinModel().label, keys))


def handle_request(request: ObjectTask | VersionsRequest) -> ObjectResults | Versions:
    if isinstance(request, VersionsRequest):
        return _collect_versions()
    runner = _TrialRunner(request)
    return ObjectResults(
        tuple(map(runner.run_trial, request.trials)), _encode_thumbnail(runner.image), _render_rear_view(runner.mesh)
    )
