"""The published models' sizes, licenses and Download buttons, for the preferences and the panels."""

from typing import Any

import bpy

from actr.core.registry.checkpoints import CHECKPOINTS

from .. import worker_client
from ..preferences import get_preferences
from .widgets import draw_paragraphs


def _draw_button(layout: Any, name: str) -> None:
    if CHECKPOINTS[name].repository:
        layout.operator("actr.download_model", icon="IMPORT").model = name
    else:
        layout.operator("actr.locate_model", icon="FILEBROWSER").model = name


def _draw_conditions(layout: Any, context: Any, name: str) -> None:
    """Draw what the user must accept or do before the button can work."""
    spec = CHECKPOINTS[name]
    if text := spec.terms or spec.manual_instructions:
        draw_paragraphs(layout, context, text)
    if spec.gated:
        layout.operator("wm.url_open", text="Open Terms", icon="URL").url = f"https://huggingface.co/{spec.repository}"
        layout.prop(get_preferences(context), "hub_token")


def draw_model_requirement(layout: Any, context: Any, name: str | None) -> None:
    """Offer checkpoint `name` if a job would not download it and the worker is not known to have it."""
    if not name or name in worker_client.available_models or CHECKPOINTS[name].is_downloaded_on_demand:
        return
    spec, box = CHECKPOINTS[name], layout.box()
    draw_paragraphs(box, context, f"Needs its weights: {spec.size}. License: {spec.license}.", "INFO")
    _draw_conditions(box, context, name)
    if spec.repository and not bpy.app.online_access:
        box.prop(context.preferences.system, "use_online_access")
    _draw_button(box, name)


def draw_model_list(layout: Any, context: Any) -> None:
    """Draw a row for each checkpoint. Check Worker, or any job, finds out which are present."""
    for name, spec in CHECKPOINTS.items():
        row = layout.split(factor=0.75)
        row.label(text=f"{name} ({spec.size}). License: {spec.license}", translate=False)
        if name in worker_client.available_models:
            row.label(text="Present", icon="CHECKMARK")
        else:
            _draw_button(row, name)
            _draw_conditions(layout, context, name)
