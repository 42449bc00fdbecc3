"""Running a function in a second Blender, with progress and errors, and handing it objects of the open scene.

The two processes exchange files in one directory. The second Blender runs this file as a script.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import bpy
import numpy as np

from actr.core.errors import ActrError, format_error
from actr.core.progress import Progress
from actr_render.data import images, materials
from actr_render.props import Prop
from actr_render.renderer import build_scene
from actr_render.scene.child_blender import start_blender


def run_background_job(
    title: str, job: Callable[[Path, Progress], None], directory: Path
) -> Generator[float, None, None]:
    """Yield the progress of `job(directory, progress)`, a module-level function. Closing the generator stops it.

    An error in the job is raised as ActrError. `title` names the job if its process crashes.
    """
    fraction = 0.0
    with start_blender(Path(__file__), f"{job.__module__}:{job.__name__}", str(directory)) as process:
        for _ in process.wait_for_exit(title):
            with suppress(OSError, ValueError):
                fraction = float((directory / "progress").read_text())
            yield fraction
    if (directory / "error").exists():
        raise ActrError((directory / "error").read_text(encoding="utf-8"))


def write_prop(prop: Prop, directory: Path) -> None:
    """Write `prop` as it renders into `directory`, with any unsaved paint, for `load_prop`."""
    bpy.data.libraries.write(str(directory / "prop.blend"), {build_scene(prop, False)}, path_remap="ABSOLUTE")
    used_images = {image for material in prop.materials for image in materials.list_images(material)}
    unsaved_images = [image for image in used_images if image.is_dirty]
    for index, image in enumerate(unsaved_images):
        if image.source == "TILED":
            raise ActrError(f"The UDIM image {image.name} has unsaved changes. Save it first.")
        np.save(directory / f"{index}.npy", images.read_float_pixels(image))
    (directory / "images.json").write_text(json.dumps([image.name for image in unsaved_images]))


def load_prop(directory: Path) -> list[Any]:
    """Replace Blender's open file by what `write_prop` wrote into `directory`, and return the mesh objects."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    libraries: Any = bpy.data.libraries
    with libraries.load(str(directory / "prop.blend")) as (available, loaded):
        loaded.scenes = available.scenes
    for index, name in enumerate(json.loads((directory / "images.json").read_text())):
        image: Any = bpy.data.images[name]
        pixels = np.load(directory / f"{index}.npy")
        if image.size[:] != pixels.shape[1::-1]:
            image.scale(*pixels.shape[1::-1])
        image.pixels.foreach_set(pixels[::-1].ravel())
        image.pack()
    objects = [member for member in loaded.scenes[0].objects if member.type == "MESH"]
    context: Any = bpy.context
    for member in objects:
        context.scene.collection.objects.link(member)
    return objects


def _run_job(entry_point: str, directory: Path) -> None:
    try:
        resolve_name(entry_point)(directory, lambda _, fraction: (directory / "progress").write_text(str(fraction)))
    except Exception as error:
        (directory / "error").write_text(format_error(error), encoding="utf-8")


if __name__ == "__main__":
    _run_job(sys.argv[1], Path(sys.argv[2]))
