"""Creating, placing and removing results.

A result is a collection with one object for each role, found by `keys.ROLE` and never by name. The objects are
children of a root, whose frame is the result's own, so the artist can transform them together.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats
from actr.core.io.hashing import hash_values
from actr.core.mesh import Mesh
from actr_render.data import cameras, images, materials
from actr_render.data.meshes import read_array
from actr_render.scene import keys
from actr_render.scene.lookup import SCENE_FORMAT, find_mesh_object, find_object, get_subjects, list_results

DISPLAY_ROLES = ("blocks", "orbit", "camera", "rivals", "symmetry")
"""Roles of the objects that `set_helpers_visible` hides."""
AUXILIARY_MAPS = (
    ("seen", "ACT-R Seen", "Seen (white) or guessed (black)"),
    ("origin", "ACT-R Origin", "Seen (green), mirrored (blue) or synthesized (red)"),
)
"""The maps that a result's material holds unconnected: each one's name in a reply, its node's name and its label."""
PLACEMENT_GAP = 0.25
"""The space between results that are placed in a row, as a fraction of their height."""


def create_collection(scene: Any, name: str, frame: Floats | None = None) -> Any:
    """Return an empty result. `frame` is its (4, 4) matrix to the world."""
    collection: Any = bpy.data.collections.new(name)
    keys.FORMAT.set(collection, SCENE_FORMAT)
    scene.collection.children.link(collection)
    root: Any = bpy.data.objects.new(f"{name} root", None)
    keys.ROLE.set(root, "root")
    root.empty_display_size = 0.1
    _place_root(root, np.eye(4) if frame is None else frame)
    collection.objects.link(root)
    return collection


def _place_root(root: Any, frame: Floats) -> None:
    root.matrix_world = cameras.to_matrix(frame)
    keys.PLACED_LOCATION.set(root, list(root.location))


def reset_collection(collection: Any, frame: Floats) -> Any:
    """Clear the plan of `collection`, and move it to `frame` unless the artist has moved it. None if it is gone."""
    root = find_object(collection, "root")
    if root is None:
        return None
    discard_measurements(collection)
    for key in (*keys.PLAN_KEYS, keys.PENDING_SOURCE_KEY):
        key.clear(collection)
    if np.allclose(keys.PLACED_LOCATION.get(root), root.location):
        _place_root(root, frame)
    return collection


def get_world_matrix(collection: Any) -> Floats:
    """Return the (4, 4) matrix from the result's frame to the world."""
    root = find_object(collection, "root")
    return np.array(root.matrix_world) if root else np.eye(4)


def move_root(collection: Any, frame: Floats) -> None:
    """Set the (4, 4) world matrix of the result's root, and leave its subjects where they are."""
    matrices = [(subject, subject.matrix_world.copy()) for subject in get_subjects(collection)]
    root = find_object(collection, "root")
    root.matrix_world = cameras.to_matrix(frame)
    for subject, matrix in matrices:
        if subject.parent == root:
            subject.matrix_world = matrix


def _remove_unused_data(data: Any) -> None:
    """Remove the object data `data`, then its materials, then their images, as far as nothing else uses them."""
    used_materials = {material for material in getattr(data, "materials", ()) if material}
    used_images = {
        node.image
        for material in used_materials
        for node in (material.node_tree.nodes if material.node_tree else ())
        if getattr(node, "image", None)
    }
    used_images.update(background.image for background in getattr(data, "background_images", ()))
    action = data and data.animation_data and data.animation_data.action
    for data_block in (data, action, *used_materials, *used_images):
        if data_block and not data_block.users:
            bpy.data.batch_remove([data_block])


def remove_object(member: Any) -> None:
    """Remove the object `member`, if it is not None, with the data that only it uses."""
    if member is not None:
        data = member.data
        bpy.data.objects.remove(member)
        _remove_unused_data(data)


def replace_object(collection: Any, role: str, name: str, data: Any) -> Any:
    """Return a new object with `role` and the object data `data`, and remove the previous one."""
    remove_object(find_object(collection, role))
    member: Any = bpy.data.objects.new(name, data)
    keys.ROLE.set(member, role)
    member.parent, member.hide_render = find_object(collection, "root"), role in keys.HELPER_ROLES
    collection.objects.link(member)
    return member


def _create_texture(name: str, png: bytes) -> Any:
    image = images.create_packed_image(name, png)
    images.write_image_file(image)
    return image


def _hash_mesh_content(data: Any) -> str:
    """Return a hash that changes when the artist edits the mesh `data`, its UVs or its textures."""
    arrays = [read_array(data.vertices, "co", np.float32, 3), read_array(data.loops, "vertex_index", np.int32)]
    arrays += [read_array(layer.uv, "vector", np.float32, 2) for layer in data.uv_layers]
    textures = [
        (image.is_dirty, hash_values(bytes(image.packed_file.data)) if image.packed_file else image.filepath)
        for material in data.materials
        for image in materials.list_images(material)
    ]
    return hash_values(*(array.tobytes() for array in arrays), textures)


def _add_material(data: Any, pngs: Sequence[bytes]) -> None:
    material: Any = materials.create_textured_material(data.name, _create_texture(data.name, pngs[0]))
    data.materials.append(material)
    nodes = material.node_tree.nodes
    active = nodes.active
    for index, (png, (suffix, node_name, label)) in enumerate(zip(pngs[1:], AUXILIARY_MAPS, strict=False)):
        node = nodes.new("ShaderNodeTexImage")
        node.image = _create_texture(f"{data.name} {suffix}", png)
        node.name, node.label, node.location = node_name, label, (-400, -300 * index)
    nodes.active = active
    keys.CONTENT_HASH.set(data, _hash_mesh_content(data))


def replace_mesh_object(collection: Any, data: Any, pngs: Sequence[bytes] = ()) -> Any:
    """Return a new object for the mesh `data`. `pngs` are the base color and the first of `AUXILIARY_MAPS`, if any."""
    data.shade_smooth()
    if pngs:
        _add_material(data, pngs)
    return replace_object(collection, "mesh", data.name, data)


def replace_mesh_data(mesh_object: Any, data: Any, pngs: Sequence[bytes]) -> str | None:
    """Give `mesh_object` the mesh `data` and a material of `pngs`. Its name, transform and modifiers stay.

    A mesh that the artist has edited or painted stays in the file, and its new name is returned.
    """
    previous, name, kept_name = mesh_object.data, mesh_object.data.name, None
    if keys.CONTENT_HASH.get(previous) != _hash_mesh_content(previous):
        previous.name, previous.use_fake_user = f"{name} edited", True
        kept_name = previous.name
        for material in previous.materials:
            for image in materials.list_images(material):
                if image.is_dirty:
                    image.pack()
    mesh_object.data = data
    _remove_unused_data(previous)
    data.name = name
    data.shade_smooth()
    _add_material(data, pngs)
    return kept_name


def _get_base_point(mesh: Mesh) -> Floats:
    return np.array([*mesh.center[:2], mesh.bounds[0, 2]])


def compute_placement(mesh: Mesh, position: Floats, height: float) -> Floats:
    """Return the (4, 4) frame in which `mesh` is `height` tall, with the center of its base at the world `position`."""
    scale = height / np.ptp(mesh.bounds[:, 2])
    frame = np.diag([scale, scale, scale, 1])
    frame[:3, 3] = position - scale * _get_base_point(mesh)
    return frame


def find_free_position(scene: Any, mesh: Mesh, position: Floats, height: float) -> Floats:
    """Return the first point along +X from `position` at which `mesh`, `height` tall, meets no other result's mesh."""
    half_extent = np.ptp(mesh.bounds, axis=0) * height / np.ptp(mesh.bounds[:, 2]) / 2 + PLACEMENT_GAP * height
    boxes = []
    for mesh_object in filter(None, map(find_mesh_object, list_results(scene))):
        matrix = np.array(mesh_object.matrix_world)
        corners = np.array(mesh_object.bound_box) @ matrix[:3, :3].T + matrix[:3, 3]
        boxes.append((corners.min(axis=0) - half_extent, corners.max(axis=0) + half_extent))
    position = np.array(position, np.float64)
    for low, high in sorted(boxes, key=lambda box: box[0][0]):
        if (low[:2] < position[:2]).all() and (position[:2] < high[:2]).all():
            position[0] = high[0]
    return position


def set_height(collection: Any, mesh: Mesh, height: float) -> None:
    """Scale the result about its base, so that its mesh object, whose local geometry is `mesh`, is `height` tall."""
    mesh_object, root = find_mesh_object(collection), find_object(collection, "root")
    world_mesh = mesh.apply_transform(np.array(mesh_object.matrix_world))
    pivot, factor = _get_base_point(world_mesh), height / np.ptp(world_mesh.bounds[:, 2])
    scaling = np.diag([factor, factor, factor, 1])
    scaling[:3, 3] = (1 - factor) * pivot
    matrices = [(member, scaling @ np.array(member.matrix_world)) for member in (root, mesh_object) if member]
    for member, matrix in matrices:
        member.matrix_world = cameras.to_matrix(matrix)


def replace_heatmap_object(collection: Any, heatmap_object: Any) -> None:
    """Link `heatmap_object`, which is in the world frame, and remove the previous one."""
    remove_object(find_object(collection, "heat"))
    heatmap_object.hide_render = True
    collection.objects.link(heatmap_object)


def find_heatmap_image(collection: Any) -> Any:
    """Return the image of the first UV tile of the result's heatmap, or None."""
    heatmap_object = find_object(collection, "heat")
    if heatmap_object is None or not len(heatmap_object.data.polygons) or not heatmap_object.data.materials:
        return None
    return next(iter(materials.list_images(heatmap_object.data.materials[0])), None)


def discard_measurements(collection: Any, remove_objects: bool = True) -> None:
    """Discard the baseline orbits, the heatmap and their metrics, after the orbit or the mesh has changed.

    Without `remove_objects` the objects are only emptied, which is safe where no undo step follows, as in a timer.
    """
    for key in keys.MEASUREMENT_KEYS:
        key.clear(collection)
    baselines, heatmap_object = find_object(collection, "rivals"), find_object(collection, "heat")
    if remove_objects:
        remove_object(baselines)
        remove_object(heatmap_object)
        return
    if baselines:
        baselines.data.splines.clear()
    if heatmap_object and heatmap_object.mode == "OBJECT":
        heatmap_object.data.clear_geometry()


def set_helpers_visible(collection: Any, view_layer: Any, is_visible: bool) -> None:
    for member in collection.objects:
        if keys.ROLE.get(member) in DISPLAY_ROLES and member.name in view_layer.objects:
            member.hide_set(not is_visible, view_layer=view_layer)


def remove_helpers(collection: Any) -> None:
    """Remove all but the result's mesh and root. A result that has nothing else is removed whole."""
    discard_measurements(collection)
    slices_image = keys.SLICES_IMAGE.get(collection)
    for key in (*keys.PLAN_KEYS, keys.SUBJECT_MATRICES):
        key.clear(collection)
    if slices_image and not slices_image.users:
        bpy.data.images.remove(slices_image)
    for role in DISPLAY_ROLES:
        remove_object(find_object(collection, role))
    root = find_object(collection, "root")
    if set(collection.objects) <= {root} and not collection.children and not (root and root.children):
        remove_object(root)
        bpy.data.collections.remove(collection)
