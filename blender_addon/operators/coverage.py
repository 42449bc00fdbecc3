"""Ground truth and coverage of the selected mesh, along the chosen camera's animation."""

from collections.abc import Sequence
from typing import Any

import bpy
from bpy.props import BoolProperty

from actr.core.errors import ActrError
from actr_render.scene import keys, lookup

from ..modal_operator import (
    ModalOperator,
    Steps,
    enable_texture_shading,
    label_steps,
    resolve_path,
    wait_for_object_mode,
)
from ..scene_options import get_options
from ..selection import get_selected_meshes, show_measurement, suspend_updates
from .cameras import read_selected_cameras


def _list_camera_warnings(context: Any, objects: Sequence[Any]) -> list[str]:
    """Return why the panel's camera may not suit `objects`."""
    camera = get_options(context).camera
    collection = lookup.find_result(context.scene, [camera])
    if not keys.SUBJECT_MATRICES.is_set(collection) and not lookup.get_subjects(collection):
        return []
    if not all(lookup.contains_object(collection, member) for member in objects):
        return [f"The camera belongs to {collection.name}, not to this selection."]
    context.view_layer.update()
    return ["The mesh has moved since the camera was placed."] if lookup.have_subjects_moved(collection) else []


class RenderViews(ModalOperator, bpy.types.Operator):
    """Render the selected mesh from each of the camera's frames, into a directory with its transforms.json"""

    bl_idname, bl_label, bl_options = "actr.render", "Render Ground Truth", set()

    def iter_steps(self) -> Steps:
        from actr_render.scene.background_render import render_in_background

        context: Any = bpy.context
        yield "Reading the mesh", 0.0
        output_directory = resolve_path(get_options(context).folder, "a directory")
        cameras, objects = read_selected_cameras(context), get_selected_meshes(context)
        warnings = _list_camera_warnings(context, objects)
        steps = render_in_background(objects, cameras, output_directory, get_options(context).look == "FLAT")
        warnings += yield from label_steps("Rendering", steps)
        self.report({"INFO"}, f"Wrote {len(cameras)} views to {output_directory}")
        for warning in warnings:
            self.report({"WARNING"}, warning)


def _ensure_result(context: Any, objects: Sequence[Any]) -> Any:
    """Return the result that all of `objects` belong to, or a new one for their measurement."""
    from actr_render.scene.result_collection import create_collection

    collection = lookup.find_result(context.scene, objects[:1], get_options(context).result)
    if collection is None or not all(lookup.contains_object(collection, member) for member in objects):
        collection = create_collection(context.scene, f"{objects[0].name} coverage")
        lookup.set_subjects(collection, objects)
    return collection


class MeasureCoverage(ModalOperator, bpy.types.Operator):
    """Measure how much of the selected mesh's UV area the camera sees, and put a heat map of it beside the mesh"""

    bl_idname, bl_label = "actr.coverage", "Measure Coverage"

    def iter_steps(self) -> Steps:
        from actr.core.coverage import CoverageMeasurement
        from actr_render.props import scene_prop
        from actr_render.scene import orbit_objects, result_collection
        from actr_render.scene.heatmap import create_heatmap_object

        context: Any = bpy.context
        objects, cameras = get_selected_meshes(context), read_selected_cameras(context)
        frames = orbit_objects.get_camera_frames(context.scene, get_options(context).camera)
        warnings, session_uids = _list_camera_warnings(context, objects), {member.session_uid for member in objects}
        orbits = {result.session_uid: keys.ELEVATIONS.get(result) for result in lookup.list_results(context.scene)}
        with scene_prop(objects) as prop:
            measurement, layouts = CoverageMeasurement(prop.mesh, cameras, prop.layouts), prop.layouts
            warnings += prop.notes
        yield from label_steps("Measuring coverage", measurement.iter_steps())
        yield from wait_for_object_mode()
        if not (objects := [member for member in context.scene.objects if member.session_uid in session_uids]):
            raise ActrError("The mesh was deleted during the measurement.")
        collection, options, coverage = _ensure_result(context, objects), get_options(context), measurement.result
        if orbits.get(collection.session_uid, []) != keys.ELEVATIONS.get(collection):
            raise ActrError("The orbit changed during the measurement. Measure again.")
        with suspend_updates():
            options.result, options.heat_map = collection, None
        heatmap_object = create_heatmap_object(measurement, layouts)
        heatmap_object.location.x += 1.5 * measurement.ray_caster.mesh.size
        result_collection.replace_heatmap_object(collection, heatmap_object)
        keys.MEASURED_SUMMARY.set(collection, "\n".join([*coverage.format_summary(), *coverage.notes, *warnings]))
        keys.MEASURED_CUMULATIVE_COVERAGE.set(collection, coverage.fractions[0].tolist())
        keys.MEASURED_FRAMES.set(collection, [frames.start, frames.step])
        show_measurement(context, collection)
        enable_texture_shading(context)


class SelectUnseen(ModalOperator, bpy.types.Operator):
    """Enter Edit Mode with the faces selected of which the camera never sees any part"""

    bl_idname, bl_label, bl_options = "actr.select_unseen", "Select Unseen", {"REGISTER", "UNDO"}

    partly: BoolProperty(
        name="Partly Unseen",
        options={"SKIP_SAVE"},
        description="Also select faces whose middle is unseen. Deleting these leaves visible holes",
    )

    def iter_steps(self) -> Steps:
        from actr_render.editing.face_selection import select_unseen

        context: Any = bpy.context
        yield "Finding unseen faces", 0.0
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        objects, cameras = get_selected_meshes(context), read_selected_cameras(context)
        warnings = _list_camera_warnings(context, objects)
        self.report({"INFO"}, f"{select_unseen(objects, cameras, is_whole=not self.partly)} faces are unseen")
        for warning in warnings:
            self.report({"WARNING"}, warning)


CLASSES = [RenderViews, MeasureCoverage, SelectUnseen]
