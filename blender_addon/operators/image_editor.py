"""Opening images in an editor: to view them, to paint the cut-out's alpha, or to pick the prop."""

from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ..modal_operator import status
from ..scene_options import get_options

BRUSH_NAME = "ACT-R Cut-out"
MIN_DRAG_PIXELS = 8
"""A shorter drag is a click."""


def _find_main_region(area: Any) -> Any:
    return next(region for region in area.regions if region.type == "WINDOW")


def _find_editor(context: Any) -> Any:
    return next((area for area in context.screen.areas if area.type == "IMAGE_EDITOR"), None)


def _open_editor(context: Any, image: Any, ui_type: str) -> Any:
    """Show `image` in an open Image Editor, or else in one split off the 3D view. Return a context override for it."""
    if (area := _find_editor(context)) is None:
        bpy.ops.screen.area_split(direction="VERTICAL", factor=0.4)
        area = context.screen.areas[-1]
    area.ui_type, area.spaces.active.image = ui_type, image
    with context.temp_override(area=area, region=_find_main_region(area)):
        bpy.ops.image.view_all(fit_view=True)
    return context.temp_override(area=area, region=_find_main_region(area))


class ViewImage(bpy.types.Operator):
    """Open it in an editor beside the 3D view"""

    bl_idname, bl_label, bl_options = "actr.view_image", "View", {"INTERNAL"}

    image: StringProperty(name="Image", description="The image's name")

    def execute(self, context: Any) -> Any:
        image = bpy.data.images[self.image]
        _open_editor(context, image, "UV" if image == get_options(context).heat_map else "IMAGE_EDITOR")
        return {"FINISHED"}


class PaintCutout(bpy.types.Operator):
    """Paint the cut-out's alpha in an Image Editor. The next Plan or Reconstruct uses it"""

    bl_idname, bl_label, bl_options = "actr.paint_cutout", "Paint Cut-out", {"INTERNAL", "UNDO"}

    restore: BoolProperty(name="Restore", description="Bring parts back, instead of erasing them")

    def execute(self, context: Any) -> Any:
        cutout = get_options(context).cutout
        cutout.use_fake_user = True  # Painting is work, so it stays in the file when the input changes.
        brush: Any = bpy.data.brushes.get(BRUSH_NAME) or bpy.data.brushes.new(BRUSH_NAME, mode="TEXTURE_PAINT")
        brush.blend = "ADD_ALPHA" if self.restore else "ERASE_ALPHA"
        with _open_editor(context, cutout, "IMAGE_EDITOR"):
            context.space_data.ui_mode = "PAINT"
            if bpy.app.version < (4, 3):
                context.tool_settings.image_paint.brush = brush
            else:
                operators: Any = bpy.ops
                # Blender crashes if a brush is activated in an editor that has not been given a tool yet.
                bpy.ops.wm.tool_set_by_id(name="builtin.brush")
                brush.asset_mark()
                identifier = f"Brush/{BRUSH_NAME}"
                operators.brush.asset_activate(asset_library_type="LOCAL", relative_asset_identifier=identifier)
        return {"FINISHED"}


class PickObject(bpy.types.Operator):
    """In an image that shows several things, click the prop or drag a box around it"""

    bl_idname, bl_label, bl_options = "actr.pick_object", "Pick Object", {"INTERNAL"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return status.steps is None and get_options(context).cutout is not None

    def invoke(self, context: Any, event: Any) -> Any:
        with _open_editor(context, get_options(context).cutout, "IMAGE_EDITOR"):
            context.space_data.ui_mode = "VIEW"
            context.area.header_text_set("Click the prop, or drag a box around it. Esc cancels")
        self._press_position: tuple[int, int] | None = None
        context.window.cursor_modal_set("CROSSHAIR")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> Any:
        area, position = _find_editor(context), (event.mouse_x, event.mouse_y)
        if area is None or event.type in ("ESC", "RIGHTMOUSE"):
            self.cancel(context)
            return {"CANCELLED"}
        if event.type != "LEFTMOUSE":
            return {"PASS_THROUGH"} if event.type.startswith(("WHEEL", "MIDDLE", "TRACKPAD")) else {"RUNNING_MODAL"}
        region = _find_main_region(area)
        if event.value == "PRESS":
            is_inside = 0 <= position[0] - region.x < region.width and 0 <= position[1] - region.y < region.height
            self._press_position = position if is_inside else None
        if event.value != "RELEASE" or self._press_position is None:
            return {"RUNNING_MODAL"}
        self.cancel(context)
        self._start_cutout(region, self._press_position, position)
        return {"FINISHED"}

    def _start_cutout(self, region: Any, start: tuple[int, int], end: tuple[int, int]) -> None:
        """`start` and `end` are the drag's window coordinates."""
        corners = [region.view2d.region_to_view(x - region.x, y - region.y) for x, y in (start, end)]
        left, right = sorted(min(max(u, 0), 1) for u, _ in corners)
        top, bottom = sorted(min(max(1 - v, 0), 1) for _, v in corners)
        operators: Any = bpy.ops
        if min(abs(start[0] - end[0]), abs(start[1] - end[1])) < MIN_DRAG_PIXELS:
            operators.actr.cut_out("INVOKE_DEFAULT", True, point=((left + right) / 2, (top + bottom) / 2))
        else:
            operators.actr.cut_out("INVOKE_DEFAULT", True, box=(left, top, right, bottom))

    def cancel(self, context: Any) -> None:
        context.window.cursor_modal_restore()
        if area := _find_editor(context):
            area.header_text_set(None)


CLASSES = [ViewImage, PaintCutout, PickObject]
