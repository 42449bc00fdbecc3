"""Ground-truth views of a prop, written as a directory that NeRF and splatting tools open."""

from __future__ import annotations

import io
import math
import struct
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import bpy
import numpy as np

from actr.core.arrays import Bools, to_pixels
from actr.core.cameras import Camera
from actr.core.errors import ActrError, require_choice
from actr.core.geometry import views
from actr.core.geometry.ray_casting import RayCaster, compute_shading_normals
from actr.core.io import transforms
from actr.core.io.result_directory import ResultDirectory
from actr_render.cached_lighting import REFLECTANCE_SAMPLES, CachedLightRenderer, create_cached_renderer
from actr_render.data.images import encode_png
from actr_render.devices import DEVICES
from actr_render.props import Prop
from actr_render.renderer import FLAT_SAMPLES, MAX_SAMPLES, CyclesRenderer, estimate_sample_count

PASSES = ("depth", "normals", "masks", "slices")
OUTPUT_NAMES = (transforms.FILE_NAME, "views", *PASSES, "contact-sheet.png", "orbit.gif")
MAX_PIXELS = 4096 * 4096
PREVIEW_SIDE = 576
MAX_PREVIEWS = 120

Previewer = Callable[[list[views.View]], dict[str, bytes]]


@dataclass(frozen=True)
class Look:
    flat: bool = False
    passes: tuple[str, ...] = ()
    samples: float | None = None
    """Paths a pixel. If None, as many as the prop needs, and the ambient light may be cached."""
    device: str = "auto"
    """`auto` for the GPU that Cycles is set up for, if any; `cpu`; `gpu`; or a Cycles backend such as `optix`."""

    def __post_init__(self) -> None:
        for name in self.passes:
            require_choice("pass", name, PASSES)
        require_choice("device", self.device, DEVICES)
        if self.samples is not None and not 1 <= self.samples <= 16 * MAX_SAMPLES:
            raise ActrError(f"samples is {self.samples:g}, but must be from 1 to {16 * MAX_SAMPLES:.0f}.")


class _PassRenderer:
    """Depth, normals and masks, from rays through the pixel centers."""

    def __init__(self, prop: Prop, passes: Sequence[str]) -> None:
        self._prop, self._passes = prop, {*passes} - {"slices"}
        self._corner_normals = prop.read_corner_normals() if "normals" in passes else None

    def iter_files(self, view: views.View, stem: str) -> Iterator[tuple[tuple[str, ...], str, bytes]]:
        """Yield the keys in `transforms.json`, the relative path and the content of each pass of `view`."""
        if not self._passes:
            return
        mesh = self._prop.mesh
        hits = RayCaster(mesh).cast_camera_rays(view.camera)
        if "depth" in self._passes:
            content = io.BytesIO()
            np.save(content, hits.scatter_values(hits.distances.astype(np.float32)))
            yield ("depth_file_path",), f"depth/{stem}.npy", content.getvalue()
        if self._corner_normals is not None:
            directions = mesh.compute_points(hits.faces, hits.barycentrics) - view.camera.position
            normals = compute_shading_normals(mesh, self._corner_normals, hits, directions)
            colors = to_pixels(np.column_stack([normals / 2 + 0.5, np.ones(len(normals))]))
            yield ("normal_file_path",), f"normals/{stem}.png", encode_png(hits.scatter_values(colors))
        if "masks" in self._passes:
            # Layers of partial alpha add up, so only the view itself can tell where they reach one half.
            mask = view.image[..., 3] > 127 if self._prop.has_transparency else hits.hit
            # nerfstudio reads `mask_path`.
            yield ("mask_path", "mask_file_path"), f"masks/{stem}.png", _encode_mask(mask)


def _encode_mask(mask: Bools) -> bytes:
    """Return a single-channel PNG, which nerfstudio requires and Blender's `Image.save` cannot write."""

    def encode_chunk(tag: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + tag + content + struct.pack(">I", zlib.crc32(tag + content))

    header = struct.pack(">IIBBBBB", mask.shape[1], mask.shape[0], 8, 0, 0, 0, 0)
    rows = np.pad(mask * np.uint8(255), ((0, 0), (1, 0)))  # Each starts with its filter type, 0.
    chunks = (b"IHDR", header), (b"IDAT", zlib.compress(rows.tobytes())), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(encode_chunk(*chunk) for chunk in chunks)


def _check_cameras(prop: Prop, cameras: Sequence[Camera]) -> None:
    largest = max(cameras, key=lambda camera: camera.width * camera.height)
    if largest.width * largest.height > MAX_PIXELS:
        raise ActrError(f"A view has {largest.width}×{largest.height} pixels, but may have up to 4096×4096.")
    points = prop.mesh.compute_points(*prop.mesh.sample_surface(2000))
    if not any(camera.contains_points(points).any() for camera in cameras):
        raise ActrError("No camera has the mesh in its frame. The cameras must be in the mesh's world, with Z up.")


def _create_renderer(prop: Prop, cameras: Sequence[Camera], look: Look) -> tuple[CyclesRenderer, float]:
    """Return the fastest renderer that is accurate enough for `look`, and its samples a pixel."""
    renderer = CyclesRenderer(prop, look.flat, look.device)
    if look.samples or look.flat:
        return renderer, look.samples or FLAT_SAMPLES
    pilot = renderer.render_pilot(cameras)
    cached = create_cached_renderer(prop, cameras, pilot) if renderer.backend == "CPU" else None
    return (cached, REFLECTANCE_SAMPLES) if cached else (renderer, estimate_sample_count(pilot))


def write_views(
    prop: Prop, cameras: Sequence[Camera], directory: ResultDirectory, look: Look, previewer: Previewer | None = None
) -> Generator[float, None, None]:
    """Render into `directory`, and yield the progress from 0 to 1. Closing it early publishes nothing."""
    _check_cameras(prop, cameras)
    yield 0.0
    (renderer, samples), pass_renderer = _create_renderer(prop, cameras, look), _PassRenderer(prop, look.passes)
    lighting = (
        "flat" if look.flat else "lit, cached ambient light" if isinstance(renderer, CachedLightRenderer) else "lit"
    )
    provenance = f"Cycles {bpy.app.version_string}, {lighting}, {samples:.1f} samples a pixel"
    provenance += "" if renderer.backend == "CPU" else f", {renderer.backend}"
    digit_count = max(len(str(len(cameras) - 1)), 2)
    with directory.publish_files({"views": provenance}) as write_file:
        frames, thumbnails = [], []
        for index, camera in enumerate(cameras):
            yield index / len(cameras)
            image, stem = renderer.render_view(camera, samples), f"{index:0{digit_count}d}"
            frames.append({"file_path": f"views/{stem}.png"})
            write_file(f"views/{stem}.png", encode_png(image))
            for keys, name, content in pass_renderer.iter_files(views.View(camera, image), stem):
                write_file(name, content)
                frames[-1] |= dict.fromkeys(keys, name)
            if index % math.ceil(len(cameras) / MAX_PREVIEWS) == 0:
                stride = max(max(image.shape) // PREVIEW_SIDE, 1)
                small = image[::stride, ::stride].copy()
                thumbnails.append(views.View(camera.with_size(small.shape[1], small.shape[0]), small))
        if "slices" in look.passes:
            for number, image in enumerate(views.render_slices(RayCaster(prop.mesh), cameras[0]), 1):
                write_file(f"slices/{number}.png", encode_png(image))
        for name, content in previewer(thumbnails).items() if previewer else ():
            write_file(name, content)
        write_file(transforms.FILE_NAME, transforms.encode_cameras(cameras, frames))


def open_result_directory(path: Path, source_key: str, input_paths: Sequence[Path] = ()) -> ResultDirectory:
    return ResultDirectory(path, source_key, OUTPUT_NAMES, input_paths)
