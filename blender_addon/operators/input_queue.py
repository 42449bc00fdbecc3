"""Reconstructing several files in turn. The queue is not saved."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import CollectionProperty, StringProperty

from actr.core.errors import ActrError, format_error

from ..modal_operator import ModalOperator, Steps, status
from ..scene_options import read_option_values
from . import inputs
from .reconstruct import reconstruct_input

queued_paths: list[Path] = []
"""The first is the one in progress, so a cancelled queue resumes with it."""


def _prefix_stages(prefix: str, steps: Steps) -> Steps:
    try:
        for stage, fraction in steps:
            yield f"{prefix}: {stage}", fraction
    finally:
        steps.close()


class QueueFiles(bpy.types.Operator):
    """Choose several images or videos, and reconstruct them in turn, side by side"""

    bl_idname, bl_label = "actr.queue_files", "Queue Files"

    directory: StringProperty(subtype="DIR_PATH", description="Where the files are")
    files: CollectionProperty(
        type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE", "HIDDEN"}, description="The files to reconstruct"
    )
    filter_glob: StringProperty(
        default=";".join(f"*{suffix}" for suffix in inputs.INPUT_SUFFIXES),
        options={"HIDDEN"},
        description="The files that are listed",
    )

    def invoke(self, context: Any, event: Any) -> Any:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> Any:
        queued_paths.extend(Path(bpy.path.abspath(self.directory), file.name) for file in self.files if file.name)
        operators: Any = bpy.ops
        if operators.actr.reconstruct_queue.poll():
            try:
                operators.actr.reconstruct_queue("INVOKE_DEFAULT")
            except RuntimeError:  # In a script the queue has run to its end, and some file failed.
                self.report({"ERROR"}, status.error)
        return {"FINISHED"}


class ReconstructQueue(ModalOperator, bpy.types.Operator):
    """Reconstruct the queued files. One that fails is reported at the end, and does not stop the others"""

    bl_idname, bl_label, bl_options = "actr.reconstruct_queue", "Reconstruct Queue", set()

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(queued_paths) and super().poll(context)

    def iter_steps(self) -> Steps:
        values, failures = read_option_values(bpy.context), []
        yield from inputs.import_job_modules()
        while queued_paths:
            path = queued_paths[0]
            try:
                steps = reconstruct_input(inputs.read_input_file(path), values, avoid_overlap=True)
                yield from _prefix_stages(path.stem, steps)
            except (ActrError, OSError) as error:
                failures.append(f"{path.name}: {format_error(error)}")
            else:
                # New objects need an undo step before the next event, or a later undo crashes Blender.
                if not status.in_script:
                    bpy.ops.ed.undo_push(message=f"Reconstruct {path.name}")
            if queued_paths[:1] == [path]:
                del queued_paths[0]
        if failures:
            raise ActrError(" ".join(failures))


class ClearQueue(bpy.types.Operator):
    """Empty the queue. A job that is running goes on"""

    bl_idname, bl_label, bl_options = "actr.clear_queue", "Clear Queue", {"INTERNAL"}

    def execute(self, context: Any) -> Any:
        queued_paths.clear()
        return {"FINISHED"}


def unregister() -> None:
    queued_paths.clear()


CLASSES = [QueueFiles, ReconstructQueue, ClearQueue]
