"""Live updates: following the selection, replanning after edits, and releasing what the artist deletes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import bpy
from bpy.app.handlers import persistent

from actr.core.errors import ActrError, format_error
from actr_render.scene import keys, lookup

from .modal_operator import redraw_areas, status
from .scene_options import ORBIT_OPTION_NAMES, get_job_settings, get_options, read_option_values
from .selection import follow_selection, show_measurement, suspend_updates

if TYPE_CHECKING:
    from actr_render.scene.plan_state import ScenePlan

TICK_SECONDS = 0.1
REPLAN_OPERATOR = "actr.replan"
"""Errors of live updates show under its button."""

_pending_updates: set[str] = set()
"""Since the last tick: `scene` after any change, and the role of each edited block or orbit object."""


@contextmanager
def _report_errors() -> Iterator[None]:
    """Property updates and timers can report only through the panel."""
    try:
        yield
    except ActrError as error:
        status.error, status.error_operator = format_error(error), REPLAN_OPERATOR


def _find_plan(collection: Any) -> "ScenePlan | None":
    if not keys.REFERENCE_VIEW.is_set(collection) or lookup.find_object(collection, "blocks") is None:
        return None
    from actr_render.scene.plan_state import ScenePlan

    return ScenePlan(collection)


def filter_blocks(scene: Any) -> None:
    options = scene.actr
    with _report_errors():
        if plan := _find_plan(options.result):
            plan.filter_blocks(options.threshold / 100, scene.frame_current if options.only_seen else None)


def finish_orbit_change(context: Any, has_undo_step: bool = True) -> None:
    """Update all that depends on the active result's orbit. Without `has_undo_step`, no object is removed."""
    from actr_render.scene.result_collection import discard_measurements

    options = get_options(context)
    keys.IS_EDITED.set(options.result, True)
    keys.ORBIT_OPTIONS.set(options.result, read_option_values(context, ORBIT_OPTION_NAMES))
    with suspend_updates():
        options.camera, options.heat_map = lookup.find_object(options.result, "camera"), None
    discard_measurements(options.result, remove_objects=has_undo_step)
    show_measurement(context, options.result)
    if status.error_operator == REPLAN_OPERATOR:
        status.error = ""
    filter_blocks(context.scene)


def apply_orbit_options(context: Any) -> None:
    with _report_errors():
        if plan := _find_plan(get_options(context).result):
            plan.apply_settings(get_job_settings(context).orbit)
            finish_orbit_change(context)


def apply_helper_visibility(context: Any) -> None:
    from actr_render.scene.result_collection import set_helpers_visible

    for collection in lookup.list_results(context.scene):
        set_helpers_visible(collection, context.view_layer, get_options(context).show_helpers)


def run_tick() -> float:
    """Apply the pending updates, and return the seconds until the next tick. Scripts, which have no timers, call it."""
    context: Any = bpy.context
    if _pending_updates:
        is_edited, previous = _pending_updates != {"scene"}, get_options(context).result
        _pending_updates.clear()
        with _report_errors():
            collection = follow_selection(context)
            if is_edited and (plan := _find_plan(collection)) and plan.follow_edits(get_job_settings(context).orbit):
                finish_orbit_change(context, has_undo_step=False)
        if is_edited or get_options(context).result != previous:
            redraw_areas(context)
    plan_state = sys.modules.get("actr_render.scene.plan_state")
    is_warming = status.steps is None and plan_state and plan_state.step_cache_warmup()
    return TICK_SECONDS / 4 if is_warming else TICK_SECONDS


def _release_deleted_data() -> None:
    """A reference counts as a user, which would keep a deleted object in the file through saving and purging."""
    lookup.release_deleted_subjects()
    scene: Any
    for scene in bpy.data.scenes:
        options = scene.actr
        with suspend_updates():
            if options.camera and not options.camera.users_collection:
                options.camera = None
            if options.result and options.result not in scene.collection.children_recursive:
                options.result, options.coverage = None, ""
            if options.heat_map and not any(
                keys.ROLE.get(member) == "heat" for member in (options.result.objects if options.result else ())
            ):
                options.heat_map = None


def _refresh_texture_files() -> None:
    """Rewrite the files of packed textures, which may have been painted, or made on another machine."""
    image: Any
    for image in bpy.data.images:
        if keys.HAS_MANAGED_FILE.get(image) and image.packed_file and not image.library:
            from actr_render.data.images import write_image_file

            write_image_file(image)


def _mark_textures_without_files() -> None:
    """Results of the first release have packed textures without a path."""
    member: Any
    for member in bpy.data.objects:
        if keys.ROLE.get(member) == "mesh" and not member.library:
            for material in filter(None, getattr(member.data, "materials", ())):
                for node in material.node_tree.nodes if material.node_tree else ():
                    if (image := getattr(node, "image", None)) and image.packed_file and not image.filepath_raw:
                        keys.HAS_MANAGED_FILE.set(image, True)


@persistent  # type: ignore[untyped-decorator]
def _record_updates(scene: Any, depsgraph: Any) -> None:
    if depsgraph.mode != "VIEWPORT" or scene != bpy.context.scene:
        return
    _pending_updates.add("scene")
    for update in depsgraph.updates:
        if (role := keys.ROLE.get(update.id.original)) in ("blocks", "orbit"):
            _pending_updates.add(role)
    if depsgraph.id_type_updated("COLLECTION") or depsgraph.id_type_updated("SCENE"):
        _release_deleted_data()


@persistent  # type: ignore[untyped-decorator]
def _follow_frame(scene: Any, depsgraph: Any) -> None:
    # A render changes frames in a thread of its own, where the scene must not be edited.
    app: Any = bpy.app
    if scene.actr.only_seen and scene == bpy.context.scene and not app.is_job_running("RENDER"):
        filter_blocks(scene)


@persistent  # type: ignore[untyped-decorator]
def _prepare_saving(*_: Any) -> None:
    _release_deleted_data()
    image: Any
    for image in bpy.data.images:
        is_ours = keys.CUTOUT_SOURCE_KEY.is_set(image) or (keys.HAS_MANAGED_FILE.get(image) and image.packed_file)
        if is_ours and image.is_dirty:
            image.pack()  # Saving a file does not save what was painted on its images.
    _refresh_texture_files()


@persistent  # type: ignore[untyped-decorator]
def _finish_loading(*_: Any) -> None:
    status.error = ""
    _mark_textures_without_files()
    _refresh_texture_files()


def _list_handlers() -> list[tuple[Any, Any]]:
    handlers = bpy.app.handlers
    return [
        (handlers.depsgraph_update_post, _record_updates),
        (handlers.frame_change_pre, _follow_frame),
        (handlers.save_pre, _prepare_saving),
        (handlers.load_post, _finish_loading),
    ]


def register() -> None:
    for handlers, handler in _list_handlers():
        handlers.append(handler)
    bpy.app.timers.register(run_tick, persistent=True)


def unregister() -> None:
    for handlers, handler in _list_handlers():
        handlers.remove(handler)
    if bpy.app.timers.is_registered(run_tick):
        bpy.app.timers.unregister(run_tick)
    if plan_state := sys.modules.get("actr_render.scene.plan_state"):
        plan_state.clear_cache()
