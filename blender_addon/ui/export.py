"""The Game Asset panel."""

from typing import Any

from ..operators.export import get_export_options
from .widgets import SidebarPanel, draw_job_button, draw_paragraphs


def _create_column(layout: Any) -> Any:
    column = layout.column(align=True)
    column.use_property_split, column.use_property_decorate = True, False
    return column


class ExportPanel(SidebarPanel):
    bl_idname, bl_label, bl_order = "ACTR_PT_export", "Game Asset", 10

    def draw(self, context: Any) -> None:
        options, column = get_export_options(context), _create_column(self.layout)
        for name in ("faces", "file_format", "directory"):
            column.prop(options, name)
        draw_job_button(self.layout, context, "actr.finish_and_export", icon="EXPORT")
        draw_paragraphs(self.layout, context, options.summary)
        draw_paragraphs(self.layout, context, options.warnings, "INFO")


class ExportOptionsPanel(SidebarPanel):
    bl_idname, bl_label, bl_parent_id = "ACTR_PT_export_options", "Options", ExportPanel.bl_idname
    bl_options: Any = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        options, column = get_export_options(context), _create_column(self.layout)
        for name in ("height", "lods", "texture_size", "delight", "collision", "align", "override_material"):
            column.prop(options, name)
        column = _create_column(self.layout)
        column.enabled = options.override_material
        column.prop(options, "roughness")
        column.prop(options, "metallic")


CLASSES = [ExportPanel, ExportOptionsPanel]
