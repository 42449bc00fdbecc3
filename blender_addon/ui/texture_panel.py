"""The Texture panel."""

from typing import Any

from ..operators.texture import get_origin_fractions, get_texture_options
from .widgets import SidebarPanel, draw_image_button, draw_job_button, draw_job_status


class TexturePanel(SidebarPanel):
    bl_idname, bl_label, bl_order, bl_options = "ACTR_PT_texture", "Texture", 20, {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout, options, fractions = self.layout, get_texture_options(context), get_origin_fractions(context)
        column = layout.column(align=True)
        for name in ("seen", "mirrored", "synthesized") if fractions else ():
            column.progress(factor=fractions[name], type="BAR", text=f"{fractions[name]:.0%} {name}")
        layout.operator("actr.show_origin", icon="COLOR")
        row = layout.row(align=True)
        row.operator("actr.select_synthesized", text="Select Synthesized")
        row.operator("actr.select_synthesized", text="Mirrored").mirrored = True
        draw_job_status(layout, context, "actr.show_origin", "actr.select_synthesized")

        layout.separator()
        draw_job_button(layout, context, "actr.next_view", icon="VIEW_CAMERA")
        if options.reference_image:
            layout.template_ID(options, "paint_image", open="image.open")
            row = layout.row(align=True)
            draw_image_button(row, options.paint_image, "Open", "IMAGE_DATA")
            row.operator("actr.next_view", text="Render Again").keep_camera = True
            draw_job_button(layout, context, "actr.bake_view", icon="BRUSH_DATA")

        layout.separator()
        layout.prop(options, "image_path", text="", placeholder="Another image of the prop")
        draw_job_button(layout, context, "actr.project_image", icon="IMAGE_PLANE")
        if options.projected_image:
            draw_job_button(layout, context, "actr.bake_image", icon="TEXTURE")

        layout.separator()
        layout.prop(options, "views_path", text="", placeholder="Directory of posed views")
        draw_job_button(layout, context, "actr.bake_views", icon="RENDERLAYERS")


CLASSES = [TexturePanel]
