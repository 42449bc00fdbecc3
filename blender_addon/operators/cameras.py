"""Exporting, importing and previewing cameras."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import StringProperty
from bpy_extras.io_utils import ExportHelper, ImportHelper

from actr.core.errors import ActrError
from actr_render.scene import keys

from ..modal_operator import ModalOperator, Steps, list_3d_views, wait_for_object_mode
from ..scene_options import get_options
from ..selection import follow_selection

if TYPE_CHECKING:
    from actr.core.cameras import Camera


def read_selected_cameras(context: Any) -> "list[Camera]":
    """Return the panel's camera, which follows the selection, at each of its frames, in the world frame."""
    from actr_render.scene import orbit_objects

    follow_selection(context)
    camera = get_options(context).camera
    if camera is None or not camera.users_scene:
        raise ActrError("There is no orbit yet. Reconstruct an image, plan on a mesh, or choose an animated camera.")
    return orbit_objects.read_camera(context.scene, camera)


class ExportCameras(ExportHelper, ModalOperator, bpy.types.Operator):  # type: ignore[misc]
    """Write the camera's frames, in the world's coordinates, as a transforms.json"""

    bl_idname, bl_label, bl_options, filename_ext = "actr.export_cameras", "Export", {"REGISTER"}, ".json"

    filter_glob: StringProperty(default="*.json", options={"HIDDEN"}, description="The files that are listed")
    filepath: StringProperty(default="transforms.json", subtype="FILE_PATH", description="The file to write")

    def iter_steps(self) -> Steps:
        from actr.core.io import transforms
        from actr.core.io.atomic import write_atomically

        yield "Writing the cameras", 0.0
        write_atomically(
            Path(bpy.path.abspath(self.filepath)), transforms.encode_cameras(read_selected_cameras(bpy.context))
        )

    def cancel(self, context: Any) -> None:
        """Closing the file browser leaves nothing to clean up."""


class ImportCameras(ImportHelper, ModalOperator, bpy.types.Operator):  # type: ignore[misc]
    """Read a transforms.json as a keyed camera, to preview, render or measure with"""

    bl_idname, bl_label, bl_options = "actr.import_cameras", "Import", {"UNDO"}

    filter_glob: StringProperty(default="*.json", options={"HIDDEN"}, description="The files that are listed")

    def iter_steps(self) -> Steps:
        from actr.core.io import transforms
        from actr_render.scene import orbit_objects, result_collection

        context: Any = bpy.context
        path = Path(bpy.path.abspath(self.filepath))  # type: ignore[attr-defined]
        cameras = tuple(transforms.read_cameras(path))
        yield from wait_for_object_mode()
        collection = result_collection.create_collection(context.scene, f"{path.parent.name} cameras")
        orbit_objects.update_orbit_curve(collection, cameras)
        get_options(context).camera = orbit_objects.update_orbit_camera(collection, cameras)
        context.scene.camera = context.scene.camera or get_options(context).camera

    def cancel(self, context: Any) -> None:
        """Closing the file browser leaves nothing to clean up."""


_saved_views: list[tuple[int, str, bool]] = []
"""For each 3D view that looks through the orbit camera: its address, its perspective and its `use_local_camera`."""


def _restore_views(*_: Any) -> None:
    spaces = {area.spaces.active.as_pointer(): area.spaces.active for area in list_3d_views(bpy.context)}
    while _saved_views:
        address, perspective, use_local_camera = _saved_views.pop()
        if space := spaces.get(address):
            space.region_3d.view_perspective, space.use_local_camera = perspective, use_local_camera
    if _restore_views in bpy.app.handlers.animation_playback_post:
        bpy.app.handlers.animation_playback_post.remove(_restore_views)


class Play(bpy.types.Operator):
    """Look through the camera and play its orbit, over a preview range. The scene's camera and range are kept"""

    bl_idname, bl_label, bl_options = "actr.play", "Play", {"INTERNAL"}

    def execute(self, context: Any) -> Any:
        follow_selection(context)
        scene, camera, space = context.scene, get_options(context).camera, context.space_data
        if camera and not context.screen.is_animation_playing:
            if frame_count := keys.FRAME_COUNT.get(camera):
                scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end = True, 1, frame_count
            if space and space.type == "VIEW_3D":
                _restore_views()
                _saved_views.append((space.as_pointer(), space.region_3d.view_perspective, space.use_local_camera))
                space.use_local_camera, space.camera, space.region_3d.view_perspective = True, camera, "CAMERA"
                bpy.app.handlers.animation_playback_post.append(_restore_views)
        return bpy.ops.screen.animation_play()


def unregister() -> None:
    _restore_views()


CLASSES = [Play, ExportCameras, ImportCameras]
