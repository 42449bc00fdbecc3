"""Which worker this Blender uses. Preferences are not saved with a scene, so the worker's token is safe here."""

from typing import Any

import bpy
from bpy.props import EnumProperty, IntProperty, StringProperty

from .ui.widgets import draw_job_status, draw_paragraphs

DOWNLOAD_SIZES = {"auto": "0.5 GB, or 4 GB with an NVIDIA card", "cpu": "0.5 GB", "pypi": "0.5 GB, or 4 GB on Linux"}

_session = {"hub_token": ""}
"""Values that are kept in memory only. Blender would save a stored property in userpref.blend."""


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    torch_build: EnumProperty(
        name="PyTorch",
        description="Which build Set Up installs",
        items=[
            ("auto", "For This Machine", "From download.pytorch.org, to suit the graphics card"),
            ("cpu", "CPU Only", "From download.pytorch.org; the smallest"),
            ("pypi", "From PyPI", "For a network that reaches only PyPI or a mirror of it"),
        ],
    )
    device: EnumProperty(
        name="Device",
        description="What the worker runs its networks on",
        items=[
            ("auto", "Automatic", "A GPU that passes a test, and otherwise the CPU"),
            ("cpu", "CPU", "Leaves the GPU to Blender"),
            ("cuda", "CUDA", "An NVIDIA card"),
            ("mps", "Metal (MPS)", "Apple silicon"),
        ],
    )
    python: StringProperty(
        name="Worker Python",
        subtype="FILE_PATH",
        description="Instead of Set Up: a Python that already has ACT-R's worker installed",
    )
    port: IntProperty(
        name="Running Worker's Port",
        min=0,
        max=65535,
        description="Use the `actr serve` on this local port, such as an SSH tunnel's end. 0 starts a worker here",
    )
    token: StringProperty(name="Token", subtype="PASSWORD", description="The running worker's token")
    hub_token: StringProperty(
        name="Access Token",
        subtype="PASSWORD",
        description="From huggingface.co/settings/tokens, for a gated model. It is never saved",
        get=lambda self: _session["hub_token"],
        set=lambda self, value: _session.update(hub_token=value),
    )

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        layout.use_property_split = True
        if not self.port and not self.python:
            layout.prop(self, "torch_build")
            draw_set_up(layout, context)
        for name in ("device", "port", "token") if self.port else ("device", "python", "port"):
            layout.prop(self, name)
        layout.operator("actr.check_worker")
        draw_job_status(layout, context)
        if has_worker(context):
            from .ui.models import draw_model_list

            draw_model_list(layout.box(), context)


def get_preferences(context: Any) -> Any:
    return context.preferences.addons[__package__].preferences


def get_worker_python(context: Any) -> str:
    """Return the path of the local worker's Python, or "" if there is none."""
    from actr.core.runtime.environment import find_worker_python

    return bpy.path.abspath(get_preferences(context).python) or find_worker_python()


def has_worker(context: Any) -> bool:
    return bool(get_preferences(context).port or get_worker_python(context))


def draw_set_up(layout: Any, context: Any) -> None:
    from actr.core.runtime.environment import describe_unsupported_platform

    if reason := describe_unsupported_platform():
        draw_paragraphs(layout, context, reason, "INFO")
        return
    if has_worker(context):
        draw_paragraphs(layout, context, "The worker is set up.", "CHECKMARK")
    else:
        size = DOWNLOAD_SIZES[get_preferences(context).torch_build]
        draw_paragraphs(layout, context, f"Images need a worker. Set Up downloads about {size}.", "INFO")
    if not bpy.app.online_access:
        layout.prop(context.preferences.system, "use_online_access")
    layout.operator("actr.set_up", icon="IMPORT")


CLASSES = [Preferences]
