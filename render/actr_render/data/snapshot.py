"""A frozen copy of what a scene renders, to measure and render without touching the user's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import bpy
import numpy as np

from actr.core.arrays import Floats
from actr.core.errors import ActrError
from actr_render.interrupts import forward_interrupts
from actr_render.scene import keys

MAX_TRIANGLES = 20_000_000

DataBlock = TypeVar("DataBlock", bound=bpy.types.ID)
ObjectFilter = Callable[[list[str]], bool]
"""Selects an object, given its name and those of its ancestors and its instancer."""


@dataclass(frozen=True, eq=False)
class MeshInstance:
    name: str
    mesh: bpy.types.Mesh
    """Evaluated, and shared among instances."""
    matrix: Floats
    """(4, 4) to the world."""
    materials: tuple[bpy.types.Material | None, ...]
    groups: tuple[str, ...]
    """The names of the vertex groups, by index."""
    color: tuple[float, ...]
    group_names: tuple[str, ...] = ()
    """The names of the ancestors and instancers that are not meshes themselves, nearest first."""


@dataclass
class Snapshot:
    instances: list[MeshInstance] = field(default_factory=list)
    _temporary: list[bpy.types.ID] = field(default_factory=list)

    def track_temporary(self, block: DataBlock) -> DataBlock:
        """Have a data-block removed with the snapshot."""
        self._temporary.append(block)
        return block

    def close(self) -> None:
        with forward_interrupts():
            bpy.data.batch_remove(self._temporary)
        self._temporary, self.instances = [], []


def _list_lineage(instance: bpy.types.DepsgraphObjectInstance) -> list[Any]:
    objects = []
    for evaluated in (instance.object, instance.parent):
        node: Any = evaluated and evaluated.original
        while node:
            objects.append(node)
            node = node.parent
    return objects


def _copy_instances(
    depsgraph: bpy.types.Depsgraph, is_selected: ObjectFilter, rotation: Floats, snapshot: Snapshot
) -> None:
    upright, meshes, triangle_count = np.eye(4), {}, 0
    upright[:3, :3] = rotation
    for instance in depsgraph.object_instances:
        source: Any = instance.object
        # Curves and text also arrive as instances of their evaluated mesh.
        if source.type != "MESH" or not instance.show_self or not source.visible_camera:
            continue
        lineage = _list_lineage(instance)
        if keys.ROLE.get(lineage[0]) in keys.HELPER_ROLES or not is_selected([item.name for item in lineage]):
            continue
        key = source.data.as_pointer()
        if key not in meshes:
            # A mesh in Edit Mode has no arrays until it is asked for them.
            meshes[key] = snapshot.track_temporary(
                (source.to_mesh() if lineage[0].mode == "EDIT" else source.data).copy()
            )
            source.to_mesh_clear()
        if not len(meshes[key].polygons):
            continue
        triangle_count += len(meshes[key].loops) - 2 * len(meshes[key].polygons)
        if triangle_count > MAX_TRIANGLES:
            raise ActrError(f"The mesh has more than {MAX_TRIANGLES // 10**6} million triangles.")
        materials = tuple(slot.material and slot.material.original for slot in source.material_slots)
        groups = tuple(group.name for group in lineage[0].vertex_groups)
        matrix = upright @ np.array(instance.matrix_world)
        group_names = tuple(item.name for item in lineage[1:] if item.type != "MESH")
        snapshot.instances.append(
            MeshInstance(lineage[0].name, meshes[key], matrix, materials, groups, tuple(source.color), group_names)
        )


def _visit_render_depsgraph(scene: bpy.types.Scene, visit: Callable[[bpy.types.Depsgraph], None]) -> None:
    """Call `visit` with the render dependency graph, which Blender exposes only to a render engine."""
    failures: list[Exception] = []

    class Reader(bpy.types.RenderEngine):
        bl_idname, bl_label = "ACTR_READER", "ACT-R reader"
        bl_use_postprocess = True

        def render(self, depsgraph: Any) -> None:  # type: ignore[override]
            try:
                if depsgraph.view_layer.name == layer:
                    visit(depsgraph)
            except Exception as error:
                failures.append(error)

    context: Any = bpy.context
    layer = (context.view_layer if context.scene == scene else scene.view_layers[0]).name
    scene_copy: Any = scene.copy()
    camera_data = bpy.data.cameras.new("ACT-R")
    camera = bpy.data.objects.new("ACT-R", camera_data)
    bpy.utils.register_class(Reader)
    try:
        scene_copy.collection.objects.link(camera)
        scene_copy.timeline_markers.clear()
        scene_copy.camera, scene_copy.view_layers[layer].use = camera, True
        render = scene_copy.render
        render.engine, render.resolution_x, render.resolution_y, render.resolution_percentage = (
            Reader.bl_idname,
            4,
            4,
            100,
        )
        render.use_compositing = render.use_sequencer = render.use_multiview = render.use_border = (
            render.use_freestyle
        ) = False
        render.use_persistent_data = False
        with forward_interrupts():
            bpy.ops.render.render(scene=scene_copy.name, layer=layer)
    finally:
        bpy.data.batch_remove([scene_copy, camera, camera_data])
        bpy.utils.unregister_class(Reader)
    if failures:
        raise failures[0]


@contextmanager
def create_snapshot(
    scene: bpy.types.Scene, is_selected: ObjectFilter, rotation: Floats | None = None
) -> Iterator[Snapshot]:
    """Yield the selected objects as a render of the current frame would show them, after a (3, 3) `rotation`."""
    snapshot = Snapshot()
    try:
        _visit_render_depsgraph(
            scene,
            lambda graph: _copy_instances(graph, is_selected, np.eye(3) if rotation is None else rotation, snapshot),
        )
        if not snapshot.instances:
            raise ActrError("There is no mesh to use: no selected object has faces and is visible in renders.")
        yield snapshot
    finally:
        snapshot.close()
