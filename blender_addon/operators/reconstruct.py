"""The main operators: an image becomes a plan, an input becomes a mesh, and a result is updated in place."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import StringProperty

from actr.core.errors import ActrError
from actr_render.scene import keys, lookup

from .. import handlers, results, worker_client
from ..modal_operator import ModalOperator, Steps, enable_texture_shading, label_steps, wait_for_object_mode
from ..scene_options import DEGREE, MESH_OPTION_NAMES, build_settings, get_options, read_option_values
from ..selection import follow_selection, select_only
from . import inputs

if TYPE_CHECKING:
    from actr.core.jobs import Settings
    from actr.core.mesh import Mesh
    from actr.core.rpc.messages import JobReply
    from actr_render.editing.remesh import TexturedPolygons


def _find_pending_plan(context: Any, source_key: str) -> Any:
    """Return the newest result that is a plan for this source and has no reconstructed mesh yet, or None."""
    collections = lookup.list_results(context.scene)[::-1]
    return next((result for result in collections if keys.PENDING_SOURCE_KEY.get(result) == source_key), None)


def _prepare_collection(context: Any, job_input: inputs.Input, mesh: "Mesh", height: float, avoid_overlap: bool) -> Any:
    """Return the pending plan's collection, or a new one in which `mesh` stands on the 3D cursor."""
    import numpy as np

    from actr_render.scene import result_collection

    position, pending = np.array(context.scene.cursor.location), _find_pending_plan(context, job_input.source.key)
    if avoid_overlap and pending is None:
        position = result_collection.find_free_position(context.scene, mesh, position, height)
    frame = result_collection.compute_placement(mesh, position, height)
    get_options(context).heat_map = None
    collection = result_collection.reset_collection(pending, frame)
    return collection or result_collection.create_collection(context.scene, job_input.name, frame)


def _apply_pinned_symmetry(collection: Any, settings: "Settings") -> "Settings":
    """Return `settings` with the plane or axis that the artist has moved, unless the mode rules its kind out."""
    from actr_render.scene.symmetry_object import read_pinned_symmetry

    symmetry = read_pinned_symmetry(collection)
    return replace(
        settings, symmetry_frame=symmetry if symmetry and settings.symmetry in ("auto", symmetry.kind) else None
    )


def _apply_edited_orbit(collection: Any, settings: "Settings") -> "Settings":
    if not keys.IS_EDITED.get(collection):
        return settings
    reference_elevation = keys.REFERENCE_VIEW.get(collection)[4]
    return replace(
        settings, path=tuple(elevation - reference_elevation for elevation in keys.ELEVATIONS.get(collection))
    )


def _show_symmetry(collection: Any, reply: "JobReply", settings: "Settings") -> None:
    from actr_render.scene.symmetry_object import replace_symmetry_object

    assert reply.mesh is not None
    replace_symmetry_object(collection, reply.symmetry, reply.mesh, is_pinned=settings.symmetry_frame is not None)


def _build_polygons(
    reply: "JobReply", values: Mapping[str, Any]
) -> Generator[tuple[str, float], None, "TexturedPolygons"]:
    from actr_render.editing.remesh import TexturedPolygons, remesh_quads
    from actr_render.scene.result_collection import AUXILIARY_MAPS

    labels = ("texture", *(label for label, _, _ in AUXILIARY_MAPS))
    mesh, pngs = reply.mesh, tuple(png for label in labels if (png := reply.get_png(label)))
    assert mesh is not None and mesh.uv is not None
    if values["quads"]:
        return (yield from label_steps("Making quads", remesh_quads(mesh, pngs, values["faces"])))
    return TexturedPolygons(mesh.vertices, mesh.faces, mesh.uv, pngs)


def _store_job(
    collection: Any, mesh_object: Any, reply: "JobReply", values: Mapping[str, Any], settings: "Settings"
) -> None:
    keys.JOB_OPTIONS.set(collection, dict(values))
    keys.JOB_PATH.set(collection, list(settings.path or ()))
    for stage, method in reply.provenance:
        mesh_object[stage] = method


def _select_new_mesh(context: Any, mesh_object: Any) -> None:
    select_only(context, mesh_object)
    if sum(lookup.find_mesh_object(result) is not None for result in lookup.list_results(context.scene)) == 1:
        results.frame_selection(context)


def reconstruct_input(job_input: inputs.Input, values: Mapping[str, Any], avoid_overlap: bool = False) -> Steps:
    """Make a result from `job_input` with the option `values`. `avoid_overlap` places it beside earlier results."""
    from actr.core.jobs import Job
    from actr_render.data import meshes
    from actr_render.scene import result_collection, stored_source

    context: Any = bpy.context
    pending = _find_pending_plan(context, job_input.source.key)
    settings = _apply_pinned_symmetry(pending, _apply_edited_orbit(pending, build_settings(values)))
    is_hand_shaped = keys.IS_HAND_SHAPED.get(pending)
    source = yield from inputs.apply_cutout(job_input.source, settings)
    reply = yield from worker_client.run_job(Job(source, settings))
    polygons = yield from _build_polygons(reply, values)
    yield from wait_for_object_mode()
    assert reply.mesh is not None
    collection = _prepare_collection(context, job_input, reply.mesh, values["height"], avoid_overlap)
    name = f"{job_input.name} (draft)" if reply.is_draft else job_input.name
    data = meshes.create_mesh(name, polygons.vertices, polygons.polygons, polygons.uv)
    mesh_object = result_collection.replace_mesh_object(collection, data, polygons.pngs)
    stored_source.store_source(collection, source, job_input.path)
    _store_job(collection, mesh_object, reply, values, settings)
    _show_symmetry(collection, reply, settings)
    results.show_result(context, collection, reply, [mesh_object], values)
    keys.IS_HAND_SHAPED.set(collection, is_hand_shaped)
    _select_new_mesh(context, mesh_object)
    enable_texture_shading(context)


class PlanImage(ModalOperator, bpy.types.Operator):
    """Predict the image's pose and shape, and plan the orbit, so that you can correct them before reconstructing"""

    bl_idname, bl_label = "actr.plan_picture", "Plan"

    def iter_steps(self) -> Steps:
        yield from inputs.import_job_modules()
        from actr.core.jobs import Job
        from actr_render.data import meshes
        from actr_render.scene import result_collection

        context: Any = bpy.context
        job_input, values = inputs.read_panel_input(context), read_option_values(context)
        settings = _apply_pinned_symmetry(_find_pending_plan(context, job_input.source.key), build_settings(values))
        source = yield from inputs.apply_cutout(job_input.source, settings)
        reply = yield from worker_client.run_job(Job(source, settings, "shape"))
        yield from wait_for_object_mode()
        assert reply.mesh is not None and reply.plan is not None
        collection = _prepare_collection(context, job_input, reply.mesh, values["height"], avoid_overlap=False)
        data = meshes.create_mesh(f"{job_input.name} (predicted)", reply.mesh.vertices, reply.mesh.faces)
        mesh_object = result_collection.replace_mesh_object(collection, data)
        _show_symmetry(collection, reply, settings)
        results.show_result(context, collection, reply, [mesh_object], values)
        keys.PENDING_SOURCE_KEY.set(collection, job_input.source.key)
        get_options(context).elevation = reply.plan.orbit.reference_view.elevation * DEGREE
        get_options(context).show_helpers = True
        _select_new_mesh(context, mesh_object)


class Reconstruct(ModalOperator, bpy.types.Operator):
    """Make the blocks, the orbit and a textured mesh from the image, video or views"""

    bl_idname, bl_label = "actr.reconstruct", "Reconstruct"

    filepath: StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN"}, description="Instead of the panel's")

    def iter_steps(self) -> Steps:
        context: Any = bpy.context
        if self.filepath:
            get_options(context).input, get_options(context).source = "FILE", self.filepath
        yield from inputs.import_job_modules()
        yield from reconstruct_input(inputs.read_panel_input(context), read_option_values(context))


def _get_mesh_object(collection: Any) -> Any:
    if (mesh_object := lookup.find_mesh_object(collection)) is None:
        raise ActrError("The selection has no reconstructed mesh. Select one, or press Reconstruct.")
    return mesh_object


class UpdateResult(ModalOperator, bpy.types.Operator):
    """Make the result's mesh again with these settings. The slow stages are reused. An edited mesh is kept aside"""

    bl_idname, bl_label = "actr.update_result", "Update Result"

    def iter_steps(self) -> Steps:
        yield from inputs.import_job_modules()
        from actr.core.jobs import Job
        from actr_render.data import meshes
        from actr_render.scene import result_collection, stored_source

        context: Any = bpy.context
        active_result = follow_selection(context)
        collection = lookup.find_reconstruction(context.scene, active_result) or active_result
        _get_mesh_object(collection)
        source, previous_values = stored_source.read_source(collection), keys.JOB_OPTIONS.get(collection)
        values = read_option_values(context) | previous_values | read_option_values(context, MESH_OPTION_NAMES)
        settings = replace(build_settings(values), path=tuple(keys.JOB_PATH.get(collection)) or None)
        settings, session_uid = _apply_pinned_symmetry(collection, settings), collection.session_uid
        reply = yield from worker_client.run_job(Job(source, settings))
        polygons = yield from _build_polygons(reply, values)
        yield from wait_for_object_mode()
        assert reply.mesh is not None
        collection = results.find_result_again(session_uid)
        mesh_object = _get_mesh_object(collection)
        data = meshes.create_mesh("ACT-R", polygons.vertices, polygons.polygons, polygons.uv)
        if kept_name := result_collection.replace_mesh_data(mesh_object, data, polygons.pngs):
            self.report({"WARNING"}, f"Your edited mesh is kept, with its textures, as the mesh data {kept_name!r}")
        if values["height"] != previous_values["height"]:
            result_collection.set_height(collection, reply.mesh, values["height"])
        get_options(context).heat_map = None
        for result in lookup.list_results(context.scene):
            if lookup.contains_object(result, mesh_object):
                result_collection.discard_measurements(result)
                lookup.invalidate_visibility(result)
        _store_job(collection, mesh_object, reply, values, settings)
        results.store_provenance(collection, reply)
        _show_symmetry(collection, reply, settings)
        if keys.REFERENCE_VIEW.is_set(collection) and not keys.IS_EDITED.get(collection):
            results.show_cameras(collection, reply, values)
        results.activate_result(context, collection)
        if keys.IS_EDITED.get(collection):
            handlers.apply_orbit_options(context)  # The artist's blocks and orbit stay, scored on the new mesh.


class RemoveHelpers(bpy.types.Operator):
    """Remove this result's blocks, orbit, camera, symmetry plane and heat map. Its mesh stays"""

    bl_idname, bl_label, bl_options = "actr.remove_helpers", "Remove Blocks and Orbit", {"UNDO"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(context.mode == "OBJECT")

    def execute(self, context: Any) -> Any:
        from actr_render.scene.result_collection import remove_helpers

        if (collection := follow_selection(context)) is None:
            return {"CANCELLED"}
        get_options(context).heat_map, get_options(context).coverage = None, ""
        remove_helpers(collection)
        return {"FINISHED"}


CLASSES = [PlanImage, Reconstruct, UpdateResult, RemoveHelpers]
