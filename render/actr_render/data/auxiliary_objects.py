"""Objects that come with an asset but are not the prop: collision meshes, lower LODs and a ground plane."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats
from actr.core.errors import ActrError
from actr_render.data.meshes import read_array
from actr_render.data.snapshot import MeshInstance, Snapshot

_COLLISION_NAME = re.compile(
    r"^(UCX|UBX|UCP|USP|MCDCX)_"  # Unreal
    r"|[-_$](colonly|convcolonly|occonly|navmesh|noimp)[\d_ ]*$"  # Godot. Its -col and -convcol meshes stay visible.
    r"|(^|[-_ .])(collider|collision)s?[\d_ ]*$",  # Customary in Unity, whose importer has no rule.
    re.IGNORECASE,
)
_LOD_NAME = re.compile(r"(?:^|(.*)[-_ .])LOD[-_ ]?(\d+)(?:$|[-_ .])", re.IGNORECASE)
_GROUND_NAME = re.compile(r"(?<![a-z])(ground|floor|shadow)", re.IGNORECASE)
_DUPLICATE_SUFFIX = re.compile(r"\.\d{3,}$")

MAX_GROUND_THICKNESS = 0.05
"""As a fraction of its shorter side."""
MAX_SINK_DEPTH = 0.15
"""How far the prop may reach below the ground's top, as a fraction of its height."""
MIN_GROUND_SCALE, MIN_EVIDENT_GROUND_SCALE = 3.0, 1.5
"""The ground's shorter side over the prop's longer one. A tray or a plinth is narrower."""
MAX_LISTED_NAMES = 6

BoundsReader = Callable[[MeshInstance], Floats]


def _list_group_names(instance: MeshInstance) -> list[str]:
    return [_DUPLICATE_SUFFIX.sub("", name) for name in (instance.name, *instance.group_names)]


def _read_world_vertices(instance: MeshInstance) -> Floats:
    vertices = read_array(instance.mesh.attributes["position"].data, "vector", np.float32, 3)  # type: ignore[attr-defined]
    if not np.isfinite(vertices).all():
        raise ActrError(f"Object {instance.name} has coordinates that are not finite numbers.")
    return vertices @ instance.matrix[:3, :3].T + instance.matrix[:3, 3]


def _compute_bounds(points: Floats) -> Floats:
    """Return the (2, 3) bounding box of (..., 3) `points`."""
    axes = np.ascontiguousarray(points.reshape(-1, 3).T)
    return np.array([axes.min(axis=1), axes.max(axis=1)])


def _find_collision_meshes(instances: Sequence[MeshInstance], _: BoundsReader) -> list[MeshInstance]:
    return [instance for instance in instances if any(map(_COLLISION_NAME.search, _list_group_names(instance)))]


def _find_lower_lods(instances: Sequence[MeshInstance], read_bounds: BoundsReader) -> list[MeshInstance]:
    """Return the LODs for which a finer one exists, with the same base name or in the same position."""
    lods, finest_levels = [], dict[str, int]()
    for instance in instances:
        names = _list_group_names(instance)
        match = next(filter(None, map(_LOD_NAME.match, names)), None)
        base_name, level = ((match[1] or "").lower(), int(match[2])) if match else (names[0].lower(), 0)
        finest_levels[base_name] = min(level, finest_levels.get(base_name, level))
        if match:
            lods.append((instance, base_name, level))

    def is_merged_copy(instance: MeshInstance, level: int) -> bool:
        finer = [read_bounds(other) for other, _, other_level in lods if other_level < level]
        low, high = read_bounds(instance)
        return any((low <= center).all() and (center <= high).all() for center in (box.mean(axis=0) for box in finer))

    return [lod for lod, name, level in lods if level > finest_levels[name] or (level and is_merged_copy(lod, level))]


def _is_ground(ground: Floats, prop: Floats, min_scale: float) -> bool:
    """Whether the (2, 3) box `ground` lies under the box `prop`, and is `min_scale` times as wide."""
    ground_size, prop_size, center = ground[1] - ground[0], prop[1] - prop[0], prop.mean(axis=0)[:2]
    return bool(
        ground[1, 2] <= prop[0, 2] + MAX_SINK_DEPTH * prop_size[2]
        and ground_size[:2].min() >= min_scale * prop_size[:2].max()
        and (ground[0, :2] <= center).all()
        and (center <= ground[1, :2]).all()
    )


def _find_ground_planes(instances: Sequence[MeshInstance], read_bounds: BoundsReader) -> list[MeshInstance]:
    """Return the widest flat objects, one plane or its tiles, if everything else stands on them and is much smaller."""
    if len(instances) < 2:
        return []
    bounds = np.array([read_bounds(instance) for instance in instances])
    sizes = bounds[:, 1] - bounds[:, 0]
    widths = sizes[:, :2].min(axis=1)
    flat_widths = widths * (sizes[:, 2] <= MAX_GROUND_THICKNESS * widths)
    is_candidate = flat_widths > 0.9 * flat_widths.max()
    if is_candidate.all() or not is_candidate.any():
        return []
    candidates = [instances[index] for index in np.flatnonzero(is_candidate)]
    ground, prop = _compute_bounds(bounds[is_candidate]), _compute_bounds(bounds[~is_candidate])
    # A prop's own base is rarely a sheet without thickness, or named as ground.
    is_evident = np.ptp(ground[:, 2]) <= 1e-5 * widths.max() or _GROUND_NAME.search(candidates[0].name)
    if is_evident:
        return candidates if _is_ground(ground, prop, MIN_EVIDENT_GROUND_SCALE) else []
    # A table lamp's or a sign's foot is wider than its pole, but not than the whole is tall.
    is_wide = np.ptp(ground[:, :2], axis=0).min() >= np.ptp(prop[:, 2])
    return candidates if is_wide and _is_ground(ground, prop, MIN_GROUND_SCALE) else []


def _format_warning(descriptions: Iterable[str]) -> str:
    return f"Left out {'; '.join(descriptions)}. --all-objects counts them."


def remove_auxiliary_objects(snapshot: Snapshot, kept_names: Iterable[str] = ()) -> tuple[str, ...]:
    """Remove them from `snapshot`, except those in `kept_names` or if nothing else is left. Return warnings."""
    read_bounds = cache(lambda instance: _compute_bounds(_read_world_vertices(instance)))
    kept, descriptions = {name.lower() for name in kept_names}, []
    for label, find_instances in (
        ("collision meshes", _find_collision_meshes),
        ("lower LODs", _find_lower_lods),
        ("the ground plane", _find_ground_planes),
    ):
        found = {item for item in find_instances(snapshot.instances, read_bounds) if item.name.lower() not in kept}
        if 0 < len(found) < len(snapshot.instances):
            snapshot.instances = [instance for instance in snapshot.instances if instance not in found]
            names = sorted({instance.name for instance in found})
            ellipsis = ", ..." * (len(names) > MAX_LISTED_NAMES)
            descriptions.append(f"{label} ({', '.join(names[:MAX_LISTED_NAMES])}{ellipsis})")
    return (_format_warning(descriptions),) if descriptions else ()


def remove_merged_ground(snapshot: Snapshot) -> tuple[str, ...]:
    """Delete a ground plane from a snapshot's only mesh, as in a PLY or an STL, and return warnings."""
    if len(snapshot.instances) != 1:
        return ()
    mesh: Any = snapshot.instances[0].mesh
    vertices = _read_world_vertices(snapshot.instances[0])
    bounds = _compute_bounds(vertices)
    is_lowest = vertices[:, 2] <= bounds[0, 2] + 1e-6 * np.ptp(bounds, axis=0).max()
    if is_lowest.all() or not _is_ground(
        _compute_bounds(vertices[is_lowest]), _compute_bounds(vertices[~is_lowest]), 1
    ):
        return ()
    corners = read_array(mesh.attributes[".corner_vert"].data, "value", np.int32)
    starts = read_array(mesh.polygons, "loop_start", np.int32)
    is_flat = np.logical_and.reduceat(is_lowest[corners], starts)
    is_flat_corner = np.repeat(is_flat, np.diff(starts, append=len(corners)))
    if is_flat.all() or not is_flat.any():
        return ()
    ground, prop = (_compute_bounds(vertices[corners[mask]]) for mask in (is_flat_corner, ~is_flat_corner))
    if not _is_ground(ground, prop, MIN_GROUND_SCALE):
        return ()
    _delete_polygons(mesh, np.flatnonzero(is_flat).tolist())
    return (_format_warning([f"the ground plane ({is_flat.sum()} of the faces of {snapshot.instances[0].name})"]),)


def _delete_polygons(mesh: bpy.types.Mesh, indices: list[int]) -> None:
    import bmesh

    editable: Any = bmesh.new()
    editable.from_mesh(mesh)
    editable.faces.ensure_lookup_table()
    bmesh.ops.delete(editable, geom=[editable.faces[index] for index in indices], context="FACES")
    editable.to_mesh(mesh)
    editable.free()
