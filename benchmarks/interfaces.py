"""Each feature through each interface, on a small and a large input: python benchmarks/interfaces.py [FEATURE...]

The baseline is the same work called from Python in a warm process, so each ratio is what an interface costs.
No timing reuses a stored stage.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from common import create_dented_ring, time_call, write_ring
from PIL import Image

from actr.core.coverage import measure
from actr.core.io.sources import read_source
from actr.core.jobs import Job
from actr.core.planning.plans import plan_mesh
from actr.core.rpc import messages
from actr.core.rpc.client import WorkerClient
from actr.core.rpc.launcher import LocalWorker
from actr.deploy import extension
from actr.pipeline.routes import run_job

EXAMPLE = Path(__file__).parent.parent / "examples" / "teapot.png"
ADDON = "bl_ext.user_default.actr"
_serial = itertools.count()


def write_uncached_image(directory: Path, megapixels: float) -> Path:
    """The example, enlarged, with bytes that no stored stage has a key for."""
    path, side = directory / f"{next(_serial)}.png", round(1000 * megapixels**0.5)
    Image.open(EXAMPLE).resize((side, side)).save(path, compress_level=1)
    path.write_bytes(path.read_bytes() + path.name.encode())
    return path


def write_uncached_cameras(views: Path) -> Path:
    cameras = views / "transforms.json"
    (copy := views / f"{next(_serial)}.json").write_bytes(cameras.read_bytes() + b" " * next(_serial))
    return copy


def time_command(*arguments: object) -> float:
    command = [sys.executable, "-m", "actr", *map(str, arguments)]
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def run_socket_job(worker: LocalWorker, path: Path) -> None:
    while (port := worker.poll_port()) is None:
        time.sleep(0.01)
    with closing(WorkerClient(port, worker.token)) as client:
        client.send_request(Job(read_source(path)[0]))
        while not (
            final_replies := [item for item in client.poll_replies() if not isinstance(item, messages.ProgressUpdate)]
        ):
            time.sleep(0.005)
    assert isinstance(final_replies[0], messages.JobReply), final_replies


@contextmanager
def open_blender(directory: Path, worker: LocalWorker) -> Iterator[Any]:
    os.environ["BLENDER_USER_RESOURCES"] = str(directory)
    import bpy

    archive = extension.build_extension(directory, extension.get_current_platform())
    bpy.ops.extensions.package_install_files(filepath=str(archive), repo="user_default", enable_on_install=True)
    preferences: Any = bpy.context.preferences
    preferences.addons[ADDON].preferences.port, preferences.addons[ADDON].preferences.token = (
        worker.poll_port(),
        worker.token,
    )
    try:
        yield bpy
    finally:
        bpy.ops.preferences.addon_disable(module=ADDON)


def print_timings(feature: str, python: float, **others: float) -> None:
    cells = "".join(
        f"; {name.replace('_', ' ')} {seconds:.2f} s ({seconds / python:.2f}×)" for name, seconds in others.items()
    )
    print(f"{feature}: Python {python:.2f} s{cells}", file=sys.stderr, flush=True)


def time_reconstruction(
    name: str, write_input: Callable[[], Path], directory: Path, worker: LocalWorker, bpy: Any, rounds: int
) -> None:
    def time_fastest(work: Callable[[Path], object]) -> float:
        return min(time_call(lambda path=write_input(): work(path))[0] for _ in range(rounds))  # noqa: B008

    path, out = write_input(), directory / f"out{next(_serial)}"
    print_timings(
        name,
        time_fastest(lambda item: run_job(Job(read_source(item)[0]))),
        socket=time_fastest(lambda item: run_socket_job(worker, item)),
        Blender=time_fastest(lambda item: bpy.ops.actr.reconstruct(filepath=str(item))),
        shell=time_command("reconstruct", path, "-o", out),
        shell_again=time_command("reconstruct", path, "-o", out),
    )


def time_mesh(triangles: int, directory: Path, bpy: Any) -> Path:
    """Returns the directory of its views."""
    from actr_render import headless

    ring, path, views = create_dented_ring(triangles), write_ring(directory, triangles), directory / f"views{triangles}"
    plan_seconds, plan = time_call(lambda: plan_mesh(ring))
    cameras = plan.orbit.cameras()
    coverage_seconds = time_call(lambda: measure(replace(ring), cameras))[0]
    render_seconds = time_call(lambda: headless.render(path, views, cameras))[0]
    bpy.ops.object.select_all(action="SELECT")
    bpy.context.scene.actr.folder = str(directory / f"button{triangles}")
    camera_arguments = (path, "--cameras", views)
    for name, python, operator, arguments in (
        ("plan", plan_seconds, bpy.ops.actr.plan, ("plan", path, "-o", directory / f"plan{triangles}")),
        ("coverage", coverage_seconds, bpy.ops.actr.coverage, ("coverage", *camera_arguments)),
        (
            "render",
            render_seconds,
            bpy.ops.actr.render,
            ("render", *camera_arguments, "-o", directory / f"shell{triangles}"),
        ),
    ):
        print_timings(
            f"{name}, {triangles:,} triangles", python, Blender=time_call(operator)[0], shell=time_command(*arguments)
        )
    return views


def main(features: list[str]) -> None:
    print(f"actr --help: {min(time_command('--help') for _ in range(3)):.2f} s", file=sys.stderr)
    with tempfile.TemporaryDirectory() as name, LocalWorker(sys.executable) as worker:
        directory = Path(name)
        run_socket_job(worker, EXAMPLE)
        run_job(Job(read_source(EXAMPLE)[0]))
        with open_blender(directory, worker) as bpy:
            for size, rounds in ((0.4, 3), (24, 1)) if "picture" in features else ():
                write_input = partial(write_uncached_image, directory, size)
                time_reconstruction(f"image, {size} megapixels", write_input, directory, worker, bpy, rounds)
            if "mesh" in features or "views" in features:
                views = time_mesh(5000, directory, bpy)
            if "mesh" in features:
                time_mesh(1_000_000, directory, bpy)
            if "views" in features:
                time_reconstruction("21 views", partial(write_uncached_cameras, views), directory, worker, bpy, 1)


if __name__ == "__main__":
    main(sys.argv[1:] or ["picture", "mesh", "views"])
