"""The running job in Blender's status bar, where it shows whichever panel or editor is open."""

from typing import Any

import bpy

from ..modal_operator import status
from .widgets import draw_progress_bar


def _draw_status(self: Any, context: Any) -> None:
    if status.steps:
        row = self.layout.row()
        row.ui_units_x = 14
        draw_progress_bar(row)


def register() -> None:
    types: Any = bpy.types
    types.STATUSBAR_HT_header.append(_draw_status)


def unregister() -> None:
    types: Any = bpy.types
    types.STATUSBAR_HT_header.remove(_draw_status)
