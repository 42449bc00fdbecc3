"""Widgets that the panels and the preferences share."""

import textwrap
from typing import Any

import bpy

from ..modal_operator import status
from ..scene_options import get_options

CHARACTER_WIDTH = 6.3
"""The mean width of a label's character in pixels, at a UI scale of 1."""
MAX_STAGE_LENGTH = 34
"""A longer stage name does not fit in the progress bar."""


class SidebarPanel(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "ACT-R"
    layout: Any

    def draw_options(self, context: Any, *names: str) -> Any:
        """Draw the scene options `names` in one column, and return it."""
        column = self.layout.column(align=True)
        column.use_property_split, column.use_property_decorate = True, False
        for name in names:
            column.prop(get_options(context), name)
        return column


def draw_paragraphs(layout: Any, context: Any, text: str, icon: str = "NONE") -> None:
    """Draw `text` wrapped to the region's width, which labels do not do by themselves."""
    if not text:
        return
    character_count = int(context.region.width / (context.preferences.system.ui_scale or 1) / CHARACTER_WIDTH)
    column = layout.column(align=True)
    column.scale_y = 0.8
    for paragraph in text.splitlines():
        for line in textwrap.wrap(paragraph, max(character_count - (7 if icon == "NONE" else 12), 16)):
            column.label(text=line, icon=icon, translate=False)
            icon = "NONE" if icon == "NONE" else "BLANK1"


def draw_alert(layout: Any, context: Any, text: str) -> None:
    box = layout.box()
    box.alert = True
    draw_paragraphs(box, context, text, "ERROR")


def draw_progress_bar(layout: Any) -> None:
    row = layout.row(align=True)
    row.progress(factor=status.fraction, type="BAR", text=status.stage)
    row.operator("actr.cancel", text="", icon="X")


def draw_progress(layout: Any, context: Any) -> None:
    draw_progress_bar(layout)
    if len(status.stage) > MAX_STAGE_LENGTH:
        draw_paragraphs(layout, context, status.stage)


def draw_job_status(layout: Any, context: Any, *operator_ids: str) -> None:
    """Draw the running job's progress and the last error; with `operator_ids`, only those of these operators."""
    if status.steps and (not operator_ids or status.operator in operator_ids):
        draw_progress(layout, context)
    if status.error and (not operator_ids or status.error_operator in operator_ids):
        draw_alert(layout, context, status.error)


def draw_job_button(layout: Any, context: Any, operator_id: str, **button_settings: Any) -> None:
    """Draw the button of `operator_id`, or its progress while it runs, and its last error."""
    if not (status.steps and status.operator == operator_id):
        layout.operator(operator_id, **button_settings)
    draw_job_status(layout, context, operator_id)


def draw_image_button(layout: Any, image: Any, text: str, icon: str) -> None:
    if image:
        layout.operator("actr.view_image", text=text, icon=icon).image = image.name
