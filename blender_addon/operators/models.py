"""Getting a published model's weights onto the worker's machine."""

from typing import Any

import bpy
from bpy.props import StringProperty

from actr.core.errors import ActrError, require_choice
from actr.core.registry.checkpoints import CHECKPOINTS

from .. import worker_client
from ..modal_operator import ModalOperator, Steps, resolve_path
from ..preferences import get_preferences, get_worker_python

DOWNLOAD_CANCEL_TIMEOUT_SECONDS = 60
"""The worker notices a cancel between chunks of 10 MB, and then deletes the partial file."""


class DownloadModel(ModalOperator, bpy.types.Operator):
    """Download this model's weights from huggingface.co to the worker's machine, under the license shown"""

    bl_idname, bl_label, bl_options = "actr.download_model", "Download", {"INTERNAL"}

    model: StringProperty()

    def iter_steps(self) -> Steps:
        from actr.core.rpc import messages

        require_choice("model", self.model, CHECKPOINTS)
        preferences = get_preferences(bpy.context)
        if not preferences.port and not bpy.app.online_access:
            raise ActrError(f"{self.model} must be downloaded. Turn on Allow Online Access.")
        request = messages.DownloadModel(self.model, preferences.hub_token.strip() * CHECKPOINTS[self.model].gated)
        yield from worker_client.send_request(request, DOWNLOAD_CANCEL_TIMEOUT_SECONDS)
        self.report({"INFO"}, f"{self.model} is downloaded")


class LocateModel(ModalOperator, bpy.types.Operator):
    """Use weights or a checkout that are already on this machine. They are not copied"""

    bl_idname, bl_label, bl_options = "actr.locate_model", "Locate", {"INTERNAL"}

    model: StringProperty()
    path: StringProperty(name="Path", subtype="FILE_PATH", description="The checkpoint, or the checkout's directory")
    python: StringProperty(name="Its Python", subtype="FILE_PATH", description="The Python that the checkout runs in")

    def invoke(self, context: Any, event: Any) -> Any:
        return context.window_manager.invoke_props_dialog(self)

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        for name in ("path", "python") if CHECKPOINTS[self.model].source_package else ("path",):
            layout.prop(self, name)

    def iter_steps(self) -> Steps:
        from actr.core.runtime.processes import ChildProcess

        require_choice("model", self.model, CHECKPOINTS)
        python = get_worker_python(bpy.context)
        if get_preferences(bpy.context).port or not python:
            raise ActrError(f"Locate needs a local worker. For a remote one, run `actr models add {self.model}` there.")
        arguments = [self.model, str(resolve_path(self.path, "the model's path"))]
        if CHECKPOINTS[self.model].source_package:
            arguments += ["--python", str(resolve_path(self.python, "the checkout's Python"))]
        with ChildProcess([python, "-P", "-m", "actr", "models", "add", *arguments]) as process:
            for _ in process.wait_for_exit(stage := f"Adding {self.model}"):
                yield stage, 0.0
        worker_client.available_models.add(self.model)


CLASSES = [DownloadModel, LocateModel]
