"""Clicks and keys in a real Blender window, run by test_window.py."""

import json
import os
import sys
import time
import traceback
from pathlib import Path

import addon_utils
import bpy

ADDON = "bl_ext.user_default.actr"
worker_python, image_path, output_path = sys.argv[sys.argv.index("--") + 1 :]
results = {"error": "", "stages": [], "stalls": []}


def get_window():
    return bpy.context.window_manager.windows[0]


def get_view():
    return next(area for area in get_window().screen.areas if area.type == "VIEW_3D")


def get_region(kind):
    return next(region for region in get_view().regions if region.type == kind)


def override_view(kind="WINDOW"):
    return bpy.context.temp_override(window=get_window(), area=get_view(), region=get_region(kind))


def get_module(name):
    return sys.modules[f"{ADDON}.{name}"]


def list_roles():
    return sorted(member["actr_role"] for member in bpy.data.objects if "actr_role" in member)


def wait_until(condition, timeout=240):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, get_module("modal_operator").status
        yield


def wait_seconds(seconds):
    deadline = time.monotonic() + seconds
    yield from wait_until(lambda: time.monotonic() > deadline)


def press_key(kind, x=400, y=400, **modifiers):
    for event, value in (("MOUSEMOVE", "NOTHING"), (kind, "PRESS"), (kind, "RELEASE")):
        get_window().event_simulate(event, value, x=x, y=y, **modifiers)
        yield


def click_button(operator, from_right=120):
    """Moves down the sidebar until the pointer is on the operator's button."""
    sidebar = get_region("UI")
    for y in range(sidebar.y + sidebar.height - 60, sidebar.y, -12):
        get_window().event_simulate("MOUSEMOVE", "NOTHING", x=(x := sidebar.x + sidebar.width - from_right), y=y)
        yield
        with override_view("UI"):
            copy = bpy.ops.ui.copy_python_command_button
            bpy.context.window_manager.clipboard = "-"
            if copy.poll() and copy() and operator.idname_py() in bpy.context.window_manager.clipboard:
                break
    else:
        raise AssertionError(f"no button for {operator}")
    yield from press_key("LEFTMOUSE", x, y)


def start_job():
    yield from click_button(bpy.ops.actr.reconstruct)
    yield from wait_until(lambda: get_module("modal_operator").status.steps)


def run_session():
    addon_utils.disable(ADDON, default_set=True)
    for name in [name for name in sys.modules if name.startswith((ADDON, "actr"))]:
        del sys.modules[name]
    start_time = time.perf_counter()
    addon_utils.enable(ADDON, default_set=True)
    results["seconds to enable"] = time.perf_counter() - start_time
    status, run_step = get_module("modal_operator").status, get_module("modal_operator").ModalOperator._run_step

    def timed_run_step(operator):
        start_time, outcome = time.perf_counter(), run_step(operator)
        results["stalls"] = sorted([*results["stalls"], (time.perf_counter() - start_time, status.stage)])[-5:]
        results["stages"] += [status.stage] * (status.stage not in results["stages"])
        return outcome

    get_module("modal_operator").ModalOperator._run_step = timed_run_step
    bpy.context.preferences.addons[ADDON].preferences.python = worker_python
    bpy.context.preferences.system.use_online_access = True
    bpy.context.scene.actr.source = image_path
    with override_view():
        bpy.ops.ed.undo_push(message="Start")
    yield from press_key("N")
    yield from wait_until(lambda: not get_region("UI").is_property_readonly("active_panel_category"))
    get_region("UI").active_panel_category = "ACT-R"
    yield from wait_seconds(1)

    yield from start_job()
    yield from wait_until(lambda: status.stage == "Predicting the shape")
    yield from click_button(bpy.ops.actr.cancel, 45)
    start_time = time.perf_counter()
    yield from wait_until(lambda: not status.steps and not get_module("worker_client")._cancelled)
    results["seconds to cancel"], results["after cancel"] = time.perf_counter() - start_time, list_roles()

    yield from start_job()
    yield from press_key("DEL")
    yield from wait_until(lambda: "Cube" not in bpy.data.objects)
    yield from press_key("Z", ctrl=True)
    yield from wait_until(lambda: "Cube" in bpy.data.objects)
    results["running after an undo"] = bool(status.steps)
    yield from wait_until(lambda: not status.steps)
    results["after the job"], results["error"] = list_roles(), status.error
    for name, shift in (("after undo", False), ("after redo", True)):
        yield from press_key("Z", ctrl=True, shift=shift)
        yield from wait_seconds(0.5)
        results[name] = list_roles()

    with override_view():
        bpy.ops.actr.play()
    space = get_view().spaces.active
    results["view while playing"] = space.region_3d.view_perspective, space.camera["actr_role"]
    with override_view():
        bpy.ops.actr.play()
    yield from wait_until(lambda: space.region_3d.view_perspective != "CAMERA")
    results["scene camera"] = bpy.context.scene.camera.name

    def read_elevations():
        return list(bpy.context.scene.actr.result["actr_path"])

    before, blocks = (
        read_elevations(),
        next(member for member in bpy.data.objects if member.get("actr_role") == "blocks"),
    )
    with override_view():
        bpy.ops.object.select_all(action="DESELECT")
        blocks.select_set(True)
        bpy.context.view_layer.objects.active = blocks
        bpy.ops.object.mode_set("EXEC_DEFAULT", True, mode="EDIT")
        bpy.ops.mesh.select_all("EXEC_DEFAULT", True, action="SELECT")
        bpy.ops.mesh.delete("EXEC_DEFAULT", True, type="FACE")
    yield from wait_until(lambda: read_elevations() != before)
    results["without blocks"] = read_elevations()
    yield from press_key("Z", ctrl=True)
    yield from wait_until(lambda: len(set(read_elevations())) > 1)
    for _ in range(3):
        yield from press_key("Z", ctrl=True)
        yield from wait_seconds(0.3)
    results["after undoing the edits"] = list_roles()

    yield from start_job()
    with override_view():
        bpy.ops.wm.read_homefile(load_ui=False)
    yield from wait_seconds(1)
    results["after loading a file"] = list_roles(), bool(status.steps)

    bpy.context.scene.actr.source = image_path
    with override_view():
        bpy.ops.actr.cut_out("INVOKE_DEFAULT")
    yield from wait_until(lambda: not status.steps)
    yield from click_button(bpy.ops.actr.paint_cutout, 230)
    yield from wait_seconds(1)
    editor = next(area for area in get_window().screen.areas if area.type == "IMAGE_EDITOR")
    yield from press_key("LEFTMOUSE", editor.x + editor.width // 2, editor.y + editor.height // 2)
    yield from wait_seconds(0.5)
    results["painted"] = bpy.context.tool_settings.image_paint.brush.blend, bpy.context.scene.actr.cutout.is_dirty

    yield from start_job()
    yield from wait_until(lambda: get_module("worker_client")._running)
    (worker,) = get_module("worker_client")._running.values()
    addon_utils.disable(ADDON, default_set=True)
    yield from wait_seconds(1)
    results["after disabling"] = list_roles(), worker.is_alive


def run_tick(steps=run_session()):  # noqa: B008
    try:
        next(steps)
    except Exception as error:
        results["failure"] = "" if isinstance(error, StopIteration) else traceback.format_exc()
        Path(output_path).write_text(json.dumps(results))
        os._exit(0)
    return 0.02


bpy.app.timers.register(run_tick, first_interval=1, persistent=True)
