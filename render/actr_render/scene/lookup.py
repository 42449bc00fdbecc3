"""Finding results, their objects and their subjects. This module does not import numpy, so panels may use it.

A subject is an object that a result describes: its reconstructed mesh, or the artist's own objects.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import bpy
from mathutils import Matrix

from actr.core.errors import ActrError
from actr_render.scene import keys

SCENE_FORMAT = 1
MATRIX_TOLERANCE = 1e-4


def find_object(collection: Any, role: str) -> Any:
    """Return the object with `role` in the result `collection`, or None."""
    if collection is None:
        return None
    if (scene_format := keys.FORMAT.get(collection)) > SCENE_FORMAT:
        raise ActrError(f"{collection.name} has format {scene_format}, from a newer ACT-R. Upgrade the add-on.")
    return next((member for member in collection.objects if keys.ROLE.get(member) == role), None)


def find_mesh_object(collection: Any) -> Any:
    """Return the mesh that was reconstructed in `collection`, or None. A duplicate of it does not count."""
    root = find_object(collection, "root")
    for subject in get_subjects(collection):
        if keys.ROLE.get(subject) == "mesh" and (keys.SOURCE.is_set(collection) or subject.parent == root):
            return subject
    return None


def list_results(scene: Any) -> list[Any]:
    """Return the result collections of `scene`, oldest first."""
    return [collection for collection in scene.collection.children_recursive if keys.FORMAT.is_set(collection)]


def contains_object(collection: Any, member: Any) -> bool:
    """Return whether `member` is a subject of the result `collection`, or one of its helpers."""
    if member is None:
        return False
    if member in keys.SUBJECTS.get(collection).values():
        return True
    return keys.ROLE.get(member) not in ("", "mesh") and member.name in collection.objects


def find_result(scene: Any, objects: Iterable[Any], preferred: Any = None) -> Any:
    """Return the result of the first of `objects` that has one, or None. `preferred`, then the newest, wins a tie."""
    results = sorted(list_results(scene), key=lambda collection: collection == preferred)[::-1]
    return next((result for member in objects for result in results if contains_object(result, member)), None)


def find_reconstruction(scene: Any, collection: Any) -> Any:
    """Return `collection` if it stores an input, or else the result that reconstructed its subject, or None."""
    if collection is None or keys.SOURCE.is_set(collection):
        return collection
    subjects = keys.SUBJECTS.get(collection).values()
    reconstructions = (result for result in list_results(scene) if keys.SOURCE.is_set(result))
    return next(
        (result for result in reconstructions for subject in subjects if contains_object(result, subject)), None
    )


def find_by_uid(data_blocks: Iterable[Any], session_uid: int) -> Any:
    """Return the data-block with `session_uid`, or None. Unlike a reference or a name, that survives undo."""
    return next((data_block for data_block in data_blocks if data_block.session_uid == session_uid), None)


def get_subjects(collection: Any) -> list[Any]:
    """Return the subjects of `collection` that are still in a scene."""
    return [subject for subject in keys.SUBJECTS.get(collection).values() if subject and subject.users_scene]


def set_subjects(collection: Any, subjects: Sequence[Any]) -> None:
    keys.SUBJECTS.set(collection, {str(index): subject for index, subject in enumerate(subjects)})
    invalidate_visibility(collection)


def invalidate_visibility(collection: Any) -> None:
    keys.CACHE_TOKEN.set(collection, uuid.uuid4().hex)


def release_deleted_subjects() -> None:
    """Drop references to deleted objects, which would otherwise count as users and keep them in the file."""
    for collection in bpy.data.collections:
        if keys.SUBJECTS.is_set(collection) and not collection.library:
            stored = keys.SUBJECTS.get(collection).values()
            linked = [subject for subject in stored if subject and subject.users_collection]
            if len(linked) < len(stored):
                set_subjects(collection, linked)


def _compute_subject_matrices(collection: Any) -> list[float]:
    root = find_object(collection, "root")
    to_result = root.matrix_world.inverted_safe() if root else Matrix()
    return [value for subject in get_subjects(collection) for row in to_result @ subject.matrix_world for value in row]


def store_subject_matrices(collection: Any) -> None:
    keys.SUBJECT_MATRICES.set(collection, _compute_subject_matrices(collection))


def have_subjects_moved(collection: Any) -> bool:
    """Return whether a subject was moved relative to the result's root, or deleted, since its matrix was stored."""
    stored, current = keys.SUBJECT_MATRICES.get(collection), _compute_subject_matrices(collection)
    if not stored or not current:
        return False
    if len(stored) != len(current):
        return True
    root = find_object(collection, "root")
    # Single precision loses digits far from the origin.
    rounding = 1e-6 * root.matrix_world.translation.length / (root.matrix_world.median_scale or 1) if root else 0
    return any(
        abs(old - new) > MATRIX_TOLERANCE * (1 + abs(old)) + rounding for old, new in zip(stored, current, strict=True)
    )
