"""Long work as an operator: with progress and Cancel in a window, and straight through in a script."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import bpy

from actr.core.errors import ActrError, format_error

Steps = Generator[tuple[str, float], None, None]
"""Yields a stage and its progress from 0 to 1. It must change the scene only after its last yield."""

TICK_SECONDS = 0.02

Outcome = TypeVar("Outcome")


@dataclass
class Status:
    """What the panel shows. It is not saved."""

    stage: str = ""
    fraction: float = 0.0
    steps: Steps | None = None
    operator: str = ""
    """The id of the operator that is running, such as `actr.reconstruct`."""
    cancelling: bool = False
    error: str = ""
    error_operator: str = ""
    """The id of the operator under whose button the error shows."""
    in_script: bool = False


status = Status()


def redraw_areas(context: Any) -> None:
    """Redraw all that shows a job's status. A 3D view, which may be slow to draw, redraws only its sidebar."""
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if area.type != "VIEW_3D" or region.type == "UI":
                    region.tag_redraw()
        # The status bar is no area of the screen, and this is the only call that redraws it.
        with context.temp_override(window=window):
            window.workspace.status_text_set_internal(None)


class ModalOperator:
    """Mixed into an operator, which then defines `iter_steps`."""

    bl_options: Any = {"UNDO"}
    lets_user_work = True
    """False if the steps hold data-blocks between yields, which an undo would invalidate."""
    report: Any

    def iter_steps(self) -> Steps:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: Any) -> bool:
        return status.steps is None

    def _run_step(self) -> set[str]:
        assert status.steps is not None
        try:
            status.stage, status.fraction = next(status.steps)
        except StopIteration:
            return {"FINISHED"}
        except Exception as error:
            status.error, status.error_operator = format_error(error), status.operator
            self.report({"ERROR"}, status.error)
            return {"CANCELLED"}
        return {"RUNNING_MODAL"}

    def _start_job(self, in_script: bool) -> None:
        status.steps, status.stage, status.fraction = self.iter_steps(), "Starting", 0.0
        status.cancelling, status.error, status.in_script = False, "", in_script
        status.operator = type(self).bl_idname  # type: ignore[attr-defined]

    def execute(self, context: Any) -> Any:
        self._start_job(in_script=True)
        try:
            while (outcome := self._run_step()) == {"RUNNING_MODAL"}:
                time.sleep(0.002)
        finally:
            close_steps()
        return outcome

    def invoke(self, context: Any, event: Any) -> Any:
        if bpy.app.background:
            return self.execute(context)
        self._start_job(in_script=False)
        self._timer = context.window_manager.event_timer_add(TICK_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> Any:
        if status.cancelling or status.steps is None or (event.type == "ESC" and not self.lets_user_work):
            outcome = {"CANCELLED"}
        elif event.type == "TIMER":
            previous, outcome = (status.stage, status.fraction), self._run_step()
            if previous != (status.stage, status.fraction):
                redraw_areas(context)
        else:
            return {"PASS_THROUGH"} if self.lets_user_work else {"RUNNING_MODAL"}
        if outcome != {"RUNNING_MODAL"}:
            self.cancel(context)
        return outcome

    def cancel(self, context: Any) -> None:
        context.window_manager.event_timer_remove(self._timer)
        close_steps()
        redraw_areas(context)


def close_steps() -> None:
    """Closing the steps runs their clean-up, which also stops the worker's job."""
    steps, status.steps = status.steps, None
    if steps:
        steps.close()


def label_steps(stage: str, work: Generator[float, None, Outcome]) -> Generator[tuple[str, float], None, Outcome]:
    """Return `work`, which yields only its progress, as steps of the stage `stage`."""
    with closing(work):
        try:
            while True:
                yield stage, next(work)
        except StopIteration as stop:
            return stop.value


def wait_for_object_mode() -> Steps:
    """The last step before the scene changes. Other modes have undo stacks of their own, which know no new objects."""
    yield "Adding it to the scene", 1.0
    if status.in_script and bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    while bpy.context.mode != "OBJECT":
        yield "Ready: go to Object Mode", 1.0


def resolve_path(path: str, description: str) -> Path:
    if not path:
        raise ActrError(f"Choose {description} first.")
    if path.startswith("//") and not bpy.data.filepath:
        raise ActrError(f"The path of {description} is relative, but the file has not been saved.")
    return Path(bpy.path.abspath(path))


def list_3d_views(context: Any) -> list[Any]:
    return [area for area in (context.screen.areas if context.screen else ()) if area.type == "VIEW_3D"]


def enable_texture_shading(context: Any) -> None:
    for area in list_3d_views(context):
        if area.spaces.active.shading.color_type == "MATERIAL":
            area.spaces.active.shading.color_type = "TEXTURE"
