"""The active result, which follows the selection, and the meshes that operators work on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from actr.core.errors import ActrError
from actr_render.scene import keys, lookup

from .scene_options import MESH_OPTION_NAMES, get_options

MAX_INSPECTED_OBJECTS = 20
"""Of a large selection, so that a redraw stays fast."""

_suspensions: list[None] = []


def are_updates_suspended() -> bool:
    """Return whether the add-on, and not the artist, is setting options."""
    return bool(_suspensions)


@contextmanager
def suspend_updates() -> Iterator[None]:
    _suspensions.append(None)
    try:
        yield
    finally:
        _suspensions.pop()


def get_result(context: Any) -> Any:
    """Return the result collection of the selection, or else the last active one, or None. Safe while drawing."""
    objects, previous = context.view_layer.objects, get_options(context).result
    candidates = objects.selected[:MAX_INSPECTED_OBJECTS]
    if objects.active and objects.active.select_get(view_layer=context.view_layer):
        candidates = [objects.active, *candidates]
    return lookup.find_result(context.scene, candidates, previous) or previous


def _is_planned_camera(scene: Any, camera: Any) -> bool:
    """Return whether `camera` belongs to a prop, unlike the artist's own or an imported one."""
    return keys.REFERENCE_VIEW.is_set(result := lookup.find_result(scene, [camera])) or keys.SOURCE.is_set(result)


def show_measurement(context: Any, collection: Any) -> None:
    """Copy the result's coverage to the scene's options, where scripts read it."""
    options = get_options(context)
    options.coverage, options.heat_map = keys.MEASURED_SUMMARY.get(collection), None
    if options.coverage:
        from actr_render.scene.result_collection import find_heatmap_image

        options.heat_map = find_heatmap_image(collection)


def follow_selection(context: Any, kept_option: str = "") -> Any:
    """Make the selection's result the active one, and return it.

    The options take on its camera, limits and mesh settings, except for `kept_option`, which the artist has just set.
    """
    options, collection = get_options(context), get_result(context)
    if collection == options.result:
        return collection
    job_options = keys.JOB_OPTIONS.get(lookup.find_reconstruction(context.scene, collection))
    values = keys.ORBIT_OPTIONS.get(collection) | {
        name: job_options[name] for name in MESH_OPTION_NAMES if name in job_options
    }
    camera = lookup.find_object(collection, "camera")
    has_own_orbit = camera is not None or keys.SOURCE.is_set(collection)
    if has_own_orbit and (options.camera is None or _is_planned_camera(context.scene, options.camera)):
        values["camera"] = camera
    values.pop(kept_option, None)
    with suspend_updates():
        options.result = collection
        for name, value in values.items():
            setattr(options, name, value)
    show_measurement(context, collection)
    return collection


def _is_prop(member: Any) -> bool:
    role = keys.ROLE.get(member)
    if role == "root":
        return any(map(_is_prop, member.children))
    return member.type != "CAMERA" and role not in keys.HELPER_ROLES


def get_selected_meshes(context: Any) -> list[Any]:
    """Return the selected objects less cameras and helpers, or else the subjects of the active result."""
    objects = list(filter(_is_prop, context.view_layer.objects.selected)) or lookup.get_subjects(get_result(context))
    if not objects:
        raise ActrError("Select a mesh first.")
    return objects


def select_only(context: Any, member: Any) -> None:
    for other in list(context.view_layer.objects.selected):
        other.select_set(False)
    if member.name in context.view_layer.objects:
        member.select_set(True)
        context.view_layer.objects.active = member
