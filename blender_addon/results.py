"""Showing a job's reply in the scene."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import bpy

from actr.core.errors import ActrError
from actr_render.scene import keys, lookup

from . import handlers
from .modal_operator import list_3d_views
from .scene_options import ORBIT_OPTION_NAMES, build_settings, get_options
from .selection import show_measurement, suspend_updates

if TYPE_CHECKING:
    from actr.core.rpc.messages import JobReply


def find_result_again(session_uid: int) -> Any:
    """Return the result that a job started on. The job cannot hold it, because an undo invalidates references."""
    if (collection := lookup.find_by_uid(bpy.data.collections, session_uid)) is None:
        raise ActrError("The result was removed while the job was running.")
    return collection


def store_provenance(collection: Any, reply: "JobReply") -> None:
    lines = [f"{stage.capitalize()}: {method}" for stage, method in reply.provenance]
    keys.PROVENANCE_TEXT.set(collection, "\n".join([*lines, *reply.warnings]))
    keys.PROVENANCE.set(collection, dict(reply.provenance))
    keys.WARNINGS.set(collection, "\n".join(reply.warnings))
    keys.METRICS.set(collection, {metric.name: metric.value for metric in reply.metrics})


def show_cameras(collection: Any, reply: "JobReply", values: Mapping[str, Any], vertex_group: str = "") -> Any:
    """Show the blocks, orbit and camera of `reply`, which was planned with the option `values`. Return the camera."""
    from actr_render.data import images
    from actr_render.scene import orbit_objects
    from actr_render.scene.plan_state import ScenePlan

    if reply.plan and reply.visibility:
        limits = build_settings(values).orbit.limits
        ScenePlan.create(collection, reply.plan, reply.visibility, limits, reply.uncertainty, vertex_group)
        keys.ORBIT_OPTIONS.set(collection, {name: values[name] for name in ORBIT_OPTION_NAMES})
    else:
        orbit_objects.update_orbit_curve(collection, reply.cameras)
    if slices_png := reply.get_png("plan"):
        keys.SLICES_IMAGE.set(collection, images.create_packed_image(f"{collection.name} slices", slices_png))
    return orbit_objects.update_orbit_camera(collection, reply.cameras, reply.get_png("picture"))


def activate_result(context: Any, collection: Any) -> None:
    """Make the panel show `collection`, whose objects have just been made."""
    from actr_render.scene.result_collection import set_helpers_visible

    options = get_options(context)
    with suspend_updates():
        options.result, options.camera = collection, lookup.find_object(collection, "camera")
        for name, value in keys.ORBIT_OPTIONS.get(collection).items():
            setattr(options, name, value)
    show_measurement(context, collection)
    context.scene.camera = context.scene.camera or options.camera
    handlers.filter_blocks(context.scene)
    context.view_layer.update()
    set_helpers_visible(collection, context.view_layer, options.show_helpers)


def show_result(
    context: Any,
    collection: Any,
    reply: "JobReply",
    subjects: Sequence[Any],
    values: Mapping[str, Any],
    vertex_group: str = "",
) -> None:
    """Show `reply` about the objects `subjects` in `collection`, and make that the active result."""
    lookup.set_subjects(collection, subjects)
    store_provenance(collection, reply)
    show_cameras(collection, reply, values, vertex_group)
    activate_result(context, collection)
    lookup.store_subject_matrices(collection)


def frame_selection(context: Any) -> None:
    for area in list_3d_views(context) if not bpy.app.background else ():
        if area.spaces.active.region_3d.view_perspective != "CAMERA":
            region = next(region for region in area.regions if region.type == "WINDOW")
            with context.temp_override(area=area, region=region):
                bpy.ops.view3d.view_selected()
