"""The artist's input: a dropped or chosen file, a Blender image, and its cut-out."""

import tempfile
from collections.abc import Generator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
import bpy.utils.previews
from bpy.props import CollectionProperty, FloatVectorProperty, StringProperty

from actr.core.defaults import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from actr.core.errors import ActrError
from actr_render.scene import keys

from .. import worker_client
from ..modal_operator import ModalOperator, Steps, resolve_path, wait_for_object_mode
from ..preferences import has_worker
from ..scene_options import VIEW_NAMES, get_job_settings, get_options

if TYPE_CHECKING:
    from actr.core.io.sources import Source
    from actr.core.jobs import Settings
    from actr.core.rpc.messages import JobReply

INPUT_SUFFIXES = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".json")
_JOB_MODULES = ("numpy", "actr.core.jobs", "websockets.client", "actr.core.rpc.client", "actr_render.scene.plan_state")

_previews: list[Any] = []
"""At most one preview collection, with the latest cut-out. It is no data-block, so a job may change it at any step."""


@dataclass(frozen=True)
class Input:
    name: str
    source: "Source"
    path: Path | None = None


def get_thumbnail_icon() -> int:
    return _previews[0]["cut-out"].icon_id if _previews else 0


def clear_thumbnail() -> None:
    while _previews:
        bpy.utils.previews.remove(_previews.pop())


def _show_thumbnail(reply: "JobReply") -> None:
    clear_thumbnail()
    _previews.append(bpy.utils.previews.new())
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "cut-out.png").write_bytes(reply.get_png("thumbnail") or b"")
        _previews[0].load("cut-out", str(path), "IMAGE").image_size[:]  # Reading the size loads it.


def encode_image(image: Any) -> bytes:
    """Return the Blender `image` as the content of an image file, with any unsaved paint."""
    from actr_render.data import images

    if image.packed_file and not image.is_dirty and image.file_format in ("PNG", "JPEG"):
        return bytes(image.packed_file.data)
    return images.encode_png(images.read_pixels(image))


def import_job_modules() -> Steps:
    """Import one library a step, so that the first job does not stall Blender."""
    for name in _JOB_MODULES:
        import_module(name)
        yield "Starting", 0.0


def read_input_file(path: Path) -> Input:
    from actr.core.io.sources import read_source

    return Input(path.parent.name if path.suffix == ".json" else path.stem, read_source(path)[0], path)


def _read_named_views(options: Any) -> Input:
    """Return the filled view slots as frames, whose labels tell the worker their sides."""
    from actr.core.io.sources import InputFile, Source

    settings = {name: getattr(options, f"view_{name}") for name in VIEW_NAMES}
    paths = {name: resolve_path(path, f"the {name} view") for name, path in settings.items() if path}
    if len(paths) < 2:
        raise ActrError(f"{len(paths)} of the view slots are filled, expected 2 to {len(VIEW_NAMES)}.")
    for name, path in paths.items():
        if not path.is_file() or path.suffix.lower() not in IMAGE_SUFFIXES:
            raise ActrError(f"The {name} view is {path}, expected an existing image file.")
    files = tuple(InputFile(f"{name}{path.suffix}", path.read_bytes()) for name, path in paths.items())
    return Input(next(iter(paths.values())).stem, Source("frames", files))


def read_panel_input(context: Any) -> Input:
    from actr.core.io.sources import InputFile, Source

    options = get_options(context)
    if options.input == "FILE":
        return read_input_file(resolve_path(options.source, "an image"))
    if options.input == "VIEWS":
        return _read_named_views(options)
    if options.image is None:
        raise ActrError("Choose an image first.")
    file = InputFile(options.image.name, encode_image(options.image))
    return Input(Path(options.image.name).stem, Source("picture", (file,)))


def apply_cutout(source: "Source", settings: "Settings") -> Generator[tuple[str, float], None, "Source"]:
    """Return `source` with the artist's cut-out as its mask, if that belongs to it. Otherwise show the worker's."""
    from actr.core.io.sources import InputFile, Source
    from actr.core.jobs import Job

    clear_thumbnail()
    cutout = get_options(bpy.context).cutout
    if keys.CUTOUT_SOURCE_KEY.get(cutout) == source.key:
        return Source("picture", (source.files[0], InputFile(cutout.name, encode_image(cutout))))
    if source.kind == "picture":
        _show_thumbnail((yield from worker_client.run_job(Job(source, settings, "cutout"))))
    return source


class CutOut(ModalOperator, bpy.types.Operator):
    """Find the prop in the image, and show the cut-out so that you can correct it by painting its alpha"""

    bl_idname, bl_label = "actr.cut_out", "Cut Out"

    box: FloatVectorProperty(
        size=4,
        options={"SKIP_SAVE", "HIDDEN"},
        description="Left, top, right and bottom around the prop, as fractions from the image's top left",
    )
    point: FloatVectorProperty(
        size=2, options={"SKIP_SAVE", "HIDDEN"}, description="A point on the prop, as fractions from the top left"
    )

    def iter_steps(self) -> Steps:
        yield from import_job_modules()
        from actr.core.jobs import Job, Prompt
        from actr_render.data import images

        panel_input, settings = read_panel_input(bpy.context), get_job_settings(bpy.context)
        points = (tuple(self.point),) if self.properties.is_property_set("point") else ()
        box = tuple(self.box) if self.properties.is_property_set("box") else ()
        if points or box:
            settings = replace(settings, prompt=Prompt(points, box))
        reply = yield from worker_client.run_job(Job(panel_input.source, settings, "cutout"))
        yield from wait_for_object_mode()
        _show_thumbnail(reply)
        image = images.create_packed_image(f"{panel_input.name} cut-out", reply.get_png("picture") or b"")
        keys.CUTOUT_SOURCE_KEY.set(image, panel_input.source.key)
        context: Any = bpy.context
        previous, get_options(context).cutout = get_options(context).cutout, image
        for area in context.screen.areas if previous and context.screen else ():
            if area.type == "IMAGE_EDITOR" and area.spaces.active.image == previous:
                area.spaces.active.image = image
        for warning in reply.warnings:
            self.report({"WARNING"}, warning)


class UseFile(bpy.types.Operator):
    """Take one file as the input, and cut it out if it is an image. Several files are queued"""

    bl_idname, bl_label, bl_options = "actr.use_file", "ACT-R: Use as Input", {"INTERNAL", "UNDO"}

    filepath: StringProperty(subtype="FILE_PATH", options={"SKIP_SAVE"}, description="An image, video or camera file")
    directory: StringProperty(subtype="DIR_PATH", options={"SKIP_SAVE"}, description="Where the dropped files are")
    files: CollectionProperty(
        type=bpy.types.OperatorFileListElement, options={"SKIP_SAVE"}, description="The dropped files"
    )

    def execute(self, context: Any) -> Any:
        operators: Any = bpy.ops
        if context.area and context.area.type == "VIEW_3D":
            context.area.spaces.active.show_region_ui = True
        if len(self.files) > 1:
            files = [{"name": file.name} for file in self.files]
            return operators.actr.queue_files(directory=self.directory, files=files)
        path = str(Path(self.directory, self.files[0].name)) if self.files else self.filepath
        get_options(context).input, get_options(context).source = "FILE", path
        if path.lower().endswith(IMAGE_SUFFIXES) and has_worker(context) and operators.actr.cut_out.poll():
            operators.actr.cut_out("INVOKE_DEFAULT")
        return {"FINISHED"}


class DropHandler(bpy.types.FileHandler):
    bl_idname, bl_label, bl_import_operator = "ACTR_FH_drop", "ACT-R", UseFile.bl_idname
    bl_file_extensions = ";".join(INPUT_SUFFIXES)

    @classmethod
    def poll_drop(cls, context: Any) -> bool:
        return bool(context.area and context.area.type == "VIEW_3D")


def unregister() -> None:
    clear_thumbnail()


CLASSES = [CutOut, UseFile, DropHandler]
