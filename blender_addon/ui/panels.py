"""The sidebar's panels for reconstruction, planning and coverage."""

from collections.abc import Sequence
from typing import Any

from actr.core.registry.backends import ENCODERS, GENERATORS, PREDICTORS, RECONSTRUCTORS, BackendSpec
from actr_render.scene import keys, lookup

from ..modal_operator import status
from ..operators import input_queue, inputs
from ..preferences import draw_set_up, has_worker
from ..scene_options import VIEW_NAMES, get_options
from ..selection import get_result
from .models import draw_model_requirement
from .widgets import (
    SidebarPanel,
    draw_alert,
    draw_image_button,
    draw_job_button,
    draw_job_status,
    draw_paragraphs,
    draw_progress,
)

METRIC_FORMATS = {"silhouette_iou": "Silhouette fit: {:.1%}", "color_error": "Color error: {:.3f}"}
MAIN_OPERATOR_IDS = ("actr.reconstruct", "actr.reconstruct_queue", "actr.cut_out", "actr.set_up", "actr.check_worker")


def _draw_cumulative_coverage(
    layout: Any, context: Any, fractions: Sequence[float], first_frame: int = 1, frame_step: int = 1
) -> None:
    """Draw the fraction that is seen by the current frame's view or an earlier one."""
    index = min(max((context.scene.frame_current - first_frame) // frame_step, 0), len(fractions) - 1)
    layout.progress(factor=fractions[index], type="BAR", text=f"{fractions[index]:.1%} seen by view {index + 1}")


def format_metrics(collection: Any) -> str:
    """Return one line for each measure of how well the result's mesh fits its views."""
    metrics = keys.METRICS.get(collection)
    return "\n".join(template.format(metrics[name]) for name, template in METRIC_FORMATS.items() if name in metrics)


class MainPanel(SidebarPanel):
    bl_idname, bl_label, bl_order = "ACTR_PT_main", "Image to Mesh", 0

    def draw(self, context: Any) -> None:
        layout, options = self.layout, get_options(context)
        if not has_worker(context):
            draw_set_up(layout.box(), context)
        layout.row().prop(options, "input", expand=True)
        if options.input == "FILE":
            row = layout.row(align=True)
            row.prop(options, "source", text="", placeholder="Image, video or directory")
            row.operator("actr.queue_files", text="", icon="DOCUMENTS")
        elif options.input == "VIEWS":
            self.draw_options(context, *(f"view_{name}" for name in VIEW_NAMES))
        else:
            layout.template_ID(options, "image", open="image.open")
        # A disabled button under the pointer would stay gray after the job, so the bar replaces it.
        column = layout.column()
        column.scale_y = 1.4
        if status.steps:
            draw_progress(column, context)
        else:
            column.operator("actr.reconstruct", icon="MESH_MONKEY")
            draw_job_status(layout, context, *MAIN_OPERATOR_IDS)
        if input_queue.queued_paths:
            row = layout.row(align=True)
            row.operator("actr.reconstruct_queue", text=f"{len(input_queue.queued_paths)} queued", icon="PLAY")
            row.operator("actr.clear_queue", text="", icon="TRASH")
        is_cutout_current = options.cutout and not options.cutout.is_dirty
        if inputs.get_thumbnail_icon() and (
            status.operator in MAIN_OPERATOR_IDS if status.steps else is_cutout_current
        ):
            layout.template_icon(inputs.get_thumbnail_icon(), scale=6)
        if options.cutout:
            row = layout.row(align=True)
            row.operator("actr.paint_cutout", text="Erase").restore = False
            row.operator("actr.paint_cutout", text="Restore").restore = True
            row.operator("actr.pick_object", text="Pick")
        if collection := get_result(context):
            self.draw_result(context, collection)

    def draw_result(self, context: Any, collection: Any) -> None:
        box, options = self.layout.box(), get_options(context)
        row = box.row(align=True)
        row.label(text=collection.name, icon="OUTLINER_COLLECTION", translate=False)
        row.prop(options, "show_helpers", text="", icon="HIDE_OFF" if options.show_helpers else "HIDE_ON")
        row.operator("actr.remove_helpers", text="", icon="TRASH")
        if mesh_provenance := keys.PROVENANCE.get(collection).get("mesh"):
            draw_paragraphs(box, context, f"Mesh: {mesh_provenance}")
        elif not keys.PROVENANCE.is_set(collection):
            draw_paragraphs(box, context, keys.PROVENANCE_TEXT.get(collection))
        draw_paragraphs(box, context, format_metrics(collection))
        draw_paragraphs(box, context, keys.WARNINGS.get(collection), "ERROR")


class MeshPanel(SidebarPanel):
    bl_idname, bl_label, bl_parent_id = "ACTR_PT_mesh", "Mesh", MainPanel.bl_idname

    def draw(self, context: Any) -> None:
        self.draw_options(context, "height", "faces", "texture_size", "symmetry", "quads")
        if lookup.find_reconstruction(context.scene, get_result(context)):
            draw_job_button(self.layout, context, "actr.update_result", icon="FILE_REFRESH")


class StepsPanel(SidebarPanel):
    bl_idname, bl_label, bl_parent_id = "ACTR_PT_steps", "Step by Step", MainPanel.bl_idname
    bl_options = {"DEFAULT_CLOSED"}

    def draw_backend(self, context: Any, name: str, table: dict[str, BackendSpec]) -> None:
        """Draw the option `name`, and how to get its weights unless the worker is known to have them."""
        self.draw_options(context, name)
        spec = table.get(getattr(get_options(context), name))
        draw_model_requirement(self.layout, context, spec.checkpoint if spec else None)

    def draw(self, context: Any) -> None:
        layout, options = self.layout, get_options(context)
        draw_job_button(layout, context, "actr.cut_out", text="1. Cut Out")
        self.draw_options(context, "elevation_from")
        self.draw_options(context, "elevation").enabled = options.elevation_from == "SET"
        self.draw_backend(context, "predictor", PREDICTORS)
        if options.predictor == "OWN":
            self.draw_options(context, "own_model")
        self.draw_backend(context, "encoder", ENCODERS)
        draw_job_button(layout, context, "actr.plan_picture", text="2. Plan")
        draw_image_button(layout, keys.SLICES_IMAGE.get(get_result(context)), "Slices and Differences", "IMAGE_DATA")
        self.draw_backend(context, "generator", GENERATORS)
        self.draw_backend(context, "reconstructor", RECONSTRUCTORS)
        self.draw_options(context, "seed")
        draw_job_button(layout, context, "actr.reconstruct", text="3. Reconstruct")
        provenance = keys.PROVENANCE.get(get_result(context)).items()
        draw_paragraphs(layout, context, "\n".join(f"{stage.capitalize()}: {method}" for stage, method in provenance))


class OrbitPanel(SidebarPanel):
    bl_idname, bl_label, bl_order = "ACTR_PT_orbit", "Blocks and Orbit", 30
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout, options, active = self.layout, get_options(context), context.active_object
        column = self.draw_options(context, "planner", "views", "step", "lowest", "highest")
        if active and getattr(active, "vertex_groups", None) and not keys.ROLE.is_set(active):
            column.prop_search(options, "vertex_group", active, "vertex_groups")
        elif options.vertex_group:
            column.prop(options, "vertex_group")
        draw_job_button(layout, context, "actr.plan", icon="CON_FOLLOWPATH")
        if keys.REFERENCE_VIEW.is_set(collection := get_result(context)):
            self.draw_plan(context, collection)

    def draw_plan(self, context: Any, collection: Any) -> None:
        layout = self.layout
        row = layout.row(align=True)
        row.operator("actr.replan")
        row.operator("actr.compare_orbits")
        row.operator("actr.play", icon="PAUSE" if context.screen.is_animation_playing else "PLAY", text="")
        if context.mode == "EDIT_MESH" and keys.ROLE.get(context.active_object) == "blocks":
            row = layout.row(align=True)
            row.operator("actr.weigh_blocks", text="Heavier").factor = 4
            row.operator("actr.weigh_blocks", text="Lighter").factor = 0.25
        draw_job_status(layout, context, "actr.replan", "actr.compare_orbits", "actr.weigh_blocks")
        if lookup.have_subjects_moved(collection):
            draw_paragraphs(layout, context, "The mesh has moved. Press Replan.", "ERROR")
        if keys.IS_HAND_SHAPED.get(collection):
            draw_paragraphs(layout, context, "Shaped by hand, and kept until you press Replan.", "INFO")
        self.draw_options(context, "threshold", "only_seen")
        fractions = keys.CUMULATIVE_COVERAGE.get(collection)
        _draw_cumulative_coverage(layout, context, fractions)
        well_seen = keys.WELL_SEEN_FRACTION.get(collection)
        draw_paragraphs(layout, context, f"This orbit: {fractions[-1]:.1%} seen, {well_seen:.1%} well")
        if violation := keys.VIOLATION.get(collection):
            draw_alert(layout, context, f"Not legal: {violation}.")
        draw_paragraphs(layout, context, keys.BASELINE_SUMMARY.get(collection))


class CoveragePanel(SidebarPanel):
    bl_idname, bl_label, bl_order = "ACTR_PT_measure", "Coverage and Ground Truth", 40
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout, options = self.layout, get_options(context)
        self.draw_options(context, "camera")
        row = layout.row(align=True)
        row.operator("actr.import_cameras", icon="IMPORT")
        row.operator("actr.export_cameras", icon="EXPORT")
        draw_job_button(layout, context, "actr.coverage", icon="UV")
        if options.coverage:
            draw_paragraphs(layout, context, options.coverage)
            if fractions := keys.MEASURED_CUMULATIVE_COVERAGE.get(options.result):
                _draw_cumulative_coverage(layout, context, fractions, *keys.MEASURED_FRAMES.get(options.result))
            row = layout.row(align=True)
            row.operator("actr.select_unseen")
            draw_image_button(row, options.heat_map, "UV Editor", "UV")
        draw_job_status(layout, context, "actr.select_unseen", "actr.import_cameras", "actr.export_cameras")
        self.draw_options(context, "look", "folder")
        draw_job_button(layout, context, "actr.render", icon="RENDER_ANIMATION")


CLASSES = [MainPanel, MeshPanel, StepsPanel, OrbitPanel, CoveragePanel]
