"""A plan that is stored in a result's collection, and follows edits to its blocks, its curve and its subjects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, Pixels, compute_norm
from actr.core.errors import ActrError
from actr.core.io.hashing import hash_values
from actr.core.mesh import Mesh
from actr.core.orbits import Limits, Orbit, Viewpoint, compute_azimuths
from actr.core.planning import adaptive, plans
from actr.core.planning.blocks import Blocks, encode_cells
from actr.core.planning.visibility import OrbitVisibility, VisibilityCache
from actr_render.props import Prop, scene_prop
from actr_render.renderer import render_reference_image
from actr_render.scene import block_objects, keys, lookup, orbit_objects, result_collection

ELEVATION_TOLERANCE = 0.01
"""Degrees. A curve point within this of its planned elevation has not been edited."""
FRAMING_TOLERANCE = 0.08
"""How far a known mesh's bounding sphere may shift and grow, relative to its radius. It fills 90% of the view."""
RECONSTRUCTED_CENTER_TOLERANCE = 0.3
"""How far a reconstructed mesh's center may be from the orbit's, which is predicted, relative to its radius."""

_cache: dict[str, tuple[VisibilityCache, Iterator[None]]] = {}
"""At most one entry, by cache token: the visibility, so that changing a limit casts no rays, and its warm-up steps."""


class SubjectsChangedError(ActrError):
    def __init__(self) -> None:
        super().__init__("The mesh has changed since its orbit was planned. Press Replan for new blocks.")


def clear_cache() -> None:
    _cache.clear()


def step_cache_warmup() -> bool:
    """Run one warm-up step while Blender is idle. Return whether there was one."""
    return any(next(steps, False) is None for _, steps in _cache.values())


def _hash_blocks(blocks: Blocks) -> str:
    return hash_values(blocks.cells.tobytes(), blocks.weights.astype(np.float32).tobytes())


def _is_similarity(matrix: Floats, must_be_upright: bool) -> bool:
    """Return whether the (4, 4) `matrix` only rotates, scales uniformly and translates."""
    determinant = np.linalg.det(matrix[:3, :3])
    if not determinant > 0:
        return False
    rotation = matrix[:3, :3] / np.cbrt(determinant)
    return np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-3) and (not must_be_upright or rotation[2, 2] > 0.9999)


class ScenePlan:
    def __init__(self, collection: Any) -> None:
        self.collection, self.block_object = collection, lookup.find_object(collection, "blocks")
        if self.block_object is None or not keys.REFERENCE_VIEW.is_set(collection):
            raise ActrError("There are no blocks to plan with. Reconstruct an image, or plan on a mesh.")

    @classmethod
    def create(
        cls,
        collection: Any,
        plan: plans.Plan,
        visibility: OrbitVisibility,
        limits: Limits,
        uncertainty: plans.Uncertainty | None,
        vertex_group: str = "",
    ) -> ScenePlan:
        """Store `plan` in `collection`, with new blocks. `vertex_group` weights the subjects' surface."""
        view = plan.orbit.reference_view
        block_objects.create_block_object(collection, plan.blocks)
        keys.REFERENCE_VIEW.set(collection, [*view.center.tolist(), view.distance, view.elevation, view.fov])
        keys.HAS_PAPER_BLOCKS.set(collection, plan.planner == "paper")
        keys.VERTEX_GROUP.set(collection, vertex_group)
        keys.UNCERTAINTY.set(collection, asdict(uncertainty) if uncertainty else {})
        scene_plan = cls(collection)
        scene_plan._store_orbit(plan, visibility, limits)
        orbit_objects.update_orbit_curve(collection, plan.orbit.cameras())
        return scene_plan

    @property
    def reference_view(self) -> Viewpoint:
        values = keys.REFERENCE_VIEW.get(self.collection)
        return Viewpoint(np.array(values[:3]), *values[3:])

    @property
    def elevations(self) -> Floats:
        return np.array(keys.ELEVATIONS.get(self.collection))

    @property
    def subjects(self) -> list[Any]:
        if not (subjects := lookup.get_subjects(self.collection)):
            raise ActrError("The mesh that this orbit was planned for is gone. Select a mesh and plan again.")
        return subjects

    def _store_orbit(self, plan: plans.Plan, visibility: OrbitVisibility, limits: Limits) -> None:
        collection, orbit = self.collection, plan.orbit
        keys.ELEVATIONS.set(collection, orbit.elevations.tolist())
        keys.PLAN_SUMMARY.set(collection, plan.format_summary())
        keys.VIOLATION.set(collection, limits.describe_violation(orbit.elevations, orbit.reference_view.elevation))
        keys.CUMULATIVE_COVERAGE.set(collection, visibility.cumulative_coverage[0].tolist())
        keys.WELL_SEEN_FRACTION.set(collection, float(visibility.cumulative_coverage[1, -1]))
        order = np.argsort(encode_cells(plan.blocks.cells))
        keys.BLOCKS_SEEN.set(collection, np.packbits(visibility.blocks_seen[:, order]).tobytes())
        keys.BLOCKS_HASH.set(collection, _hash_blocks(block_objects.read_blocks(self.block_object)))
        orbit_objects.update_orbit_camera(collection, orbit.cameras())

    def _to_result_frame(self, prop: Prop) -> Mesh:
        to_result = np.linalg.inv(result_collection.get_world_matrix(self.collection))
        return Mesh(prop.mesh.vertices, prop.mesh.faces).apply_transform(to_result)

    def read_mesh_and_image(self) -> tuple[Mesh, Pixels]:
        """Return the subjects in the result's frame, and their RGBA reference view, for the paper's planner."""
        with scene_prop(self.subjects) as prop:
            frame = result_collection.get_world_matrix(self.collection)
            return self._to_result_frame(prop), render_reference_image(prop, self.reference_view.elevation, frame)

    def _read_hypotheses(self) -> tuple[Mesh, list[Any]]:
        """Return the subjects' mesh in the result's frame, and the shape hypotheses that are built on it."""
        vertex_group, uncertainty = keys.VERTEX_GROUP.get(self.collection), keys.UNCERTAINTY.get(self.collection)
        with scene_prop(self.subjects) as prop:
            mesh = self._to_result_frame(prop)
            importance = prop.read_group_weights(vertex_group) if vertex_group else None
        return mesh, plans.build_hypotheses(mesh, plans.Uncertainty(**uncertainty) if uncertainty else None, importance)

    def _is_framed(self, mesh: Mesh) -> bool:
        """Return whether the reference view still frames `mesh`, which is in the result's frame."""
        view = self.reference_view
        offset = float(compute_norm(mesh.center - view.center)) / mesh.radius
        if lookup.find_mesh_object(self.collection):
            return offset <= RECONSTRUCTED_CENTER_TOLERANCE
        return offset + abs(Viewpoint.from_mesh(mesh).distance / view.distance - 1) <= FRAMING_TOLERANCE

    def cache_visibility(self, visibility: VisibilityCache) -> None:
        clear_cache()
        warmup = adaptive.prepare_visibility(visibility, len(self.elevations))
        _cache[keys.CACHE_TOKEN.get(self.collection)] = visibility, warmup

    def get_visibility(self) -> VisibilityCache:
        token = keys.CACHE_TOKEN.get(self.collection)
        if token not in _cache:
            mesh, hypotheses = self._read_hypotheses()
            if not self._is_framed(mesh):
                raise SubjectsChangedError
            grid = block_objects.read_blocks(self.block_object).grid
            self.cache_visibility(VisibilityCache(hypotheses, self.reference_view, grid))
        return _cache[token][0]

    def compute_coverage(self, elevations: Floats) -> Floats:
        """Return the fractions of the surface that an orbit with (view_count,) `elevations` sees, and sees well."""
        visibility = self.get_visibility()
        azimuths = compute_azimuths(len(elevations))
        return visibility.compute_orbit_visibility(elevations, azimuths, visibility.blocks).cumulative_coverage[:, -1]

    def follow_subjects(self) -> None:
        """Move the root as the subjects have moved, so that the blocks stay on their surface."""
        context: Any = bpy.context
        context.view_layer.update()
        if not lookup.have_subjects_moved(self.collection):
            return
        stored = np.reshape(keys.SUBJECT_MATRICES.get(self.collection), (-1, 4, 4))
        frame = np.array(self.subjects[0].matrix_world) @ np.linalg.pinv(stored[0])
        # A reconstructed mesh keeps its image's camera when it is tilted. Elsewhere elevation is from the horizontal.
        must_be_upright = lookup.find_mesh_object(self.collection) is None
        if lookup.find_object(self.collection, "root") and _is_similarity(frame, must_be_upright):
            result_collection.move_root(self.collection, frame)
            context.view_layer.update()
        if lookup.have_subjects_moved(self.collection):
            raise SubjectsChangedError

    def replan(self, settings: plans.OrbitSettings) -> None:
        """Plan for `settings` and the blocks as they now are. This discards a hand-shaped orbit."""
        self.follow_subjects()
        blocks = block_objects.read_blocks(self.block_object)
        if settings.planner != "paper":
            plan = plans.plan_on_surface(self.get_visibility(), settings, blocks)
        elif keys.HAS_PAPER_BLOCKS.get(self.collection):
            plan = plans.plan_as_paper(blocks, self.reference_view, settings.limits)
        else:
            raise ActrError("The paper's planner needs its own blocks. Press Plan, or Plan on Selection.")
        self._store_orbit(plan, plans.compute_orbit_visibility(self.get_visibility(), plan), settings.limits)
        orbit_objects.update_orbit_curve(self.collection, plan.orbit.cameras())
        keys.IS_HAND_SHAPED.clear(self.collection)

    def rebuild(self, settings: plans.OrbitSettings) -> None:
        """Plan with a new reference view and new blocks. It creates an object, so call it only in an operator."""
        if settings.planner == "paper":
            raise ActrError("The mesh has changed, and the paper's planner needs new blocks. Press Plan on Selection.")
        collection, (mesh, hypotheses) = self.collection, self._read_hypotheses()
        visibility = VisibilityCache(hypotheses, Viewpoint.from_mesh(mesh, self.reference_view.elevation))
        plan, uncertainty = plans.plan_on_surface(visibility, settings), keys.UNCERTAINTY.get(collection)
        self.block_object = ScenePlan.create(
            collection,
            plan,
            plans.compute_orbit_visibility(visibility, plan),
            settings.limits,
            plans.Uncertainty(**uncertainty) if uncertainty else None,
            keys.VERTEX_GROUP.get(collection),
        ).block_object
        keys.IS_HAND_SHAPED.clear(collection)
        lookup.store_subject_matrices(collection)
        lookup.invalidate_visibility(collection)
        self.cache_visibility(visibility)

    def _store_hand_shaped_orbit(self, elevations: Floats, limits: Limits) -> None:
        self.follow_subjects()
        visibility = self.get_visibility()
        plan = plans.score_elevations(visibility, elevations, block_objects.read_blocks(self.block_object))
        self._store_orbit(plan, plans.compute_orbit_visibility(visibility, plan), limits)
        keys.IS_HAND_SHAPED.set(self.collection, True)

    def apply_settings(self, settings: plans.OrbitSettings) -> None:
        """Replan for `settings`. A hand-shaped orbit is kept, and only validated against the limits."""
        if keys.IS_HAND_SHAPED.get(self.collection):
            self._store_hand_shaped_orbit(self.elevations, settings.limits)
        else:
            self.replan(settings)

    def _read_edited_elevations(self) -> Floats | None:
        """Return the curve's elevations in degrees, or None unless the artist has moved it off the orbit."""
        points, planned, view = orbit_objects.read_curve_points(self.collection), self.elevations, self.reference_view
        if points is None:
            return None
        edited = orbit_objects.compute_elevations(points, view.center)
        if len(edited) == len(planned):
            edited = np.where(np.abs(edited - planned) < ELEVATION_TOLERANCE, planned, edited)
            if np.array_equal(edited, planned):
                return None
        edited[np.abs(edited - view.elevation) < ELEVATION_TOLERANCE] = view.elevation
        return edited

    def follow_edits(self, settings: plans.OrbitSettings) -> bool:
        """Apply edits of the blocks or of the curve. Return whether there were any."""
        if _hash_blocks(block_objects.read_blocks(self.block_object)) != keys.BLOCKS_HASH.get(self.collection):
            self.apply_settings(settings)
        elif (elevations := self._read_edited_elevations()) is not None:
            self._store_hand_shaped_orbit(elevations, settings.limits)
        else:
            return False
        return True

    def filter_blocks(self, threshold: float, frame: int | None) -> None:
        """Show the blocks with at least the fraction `threshold` of the top weight that `frame`, if given, sees."""
        blocks, view_count = block_objects.read_blocks(self.block_object), len(self.elevations)
        is_visible = blocks.weights >= threshold * blocks.top_weight
        if frame is not None and _hash_blocks(blocks) == keys.BLOCKS_HASH.get(self.collection):
            bits = np.frombuffer(keys.BLOCKS_SEEN.get(self.collection), np.uint8)
            is_seen = np.unpackbits(bits, count=view_count * len(is_visible)).reshape(view_count, -1)
            is_visible &= is_seen[int(np.clip(frame, 1, view_count)) - 1] > 0
        block_objects.set_visible_blocks(self.block_object, blocks, is_visible)

    def to_orbit(self, elevations: Floats) -> Orbit:
        return Orbit(self.reference_view, elevations)
