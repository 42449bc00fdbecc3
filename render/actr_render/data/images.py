"""Conversion between arrays, PNG bytes and Blender's images. Blender has no Pillow."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, Pixels, to_pixels
from actr.core.errors import ActrError
from actr.core.geometry.color import to_srgb
from actr.core.io.atomic import write_atomically
from actr.core.io.hashing import hash_values
from actr.core.runtime.environment import get_home_directory
from actr_render.scene import keys


def create_image(name: str, pixels: Pixels) -> bpy.types.Image:
    """Return an image of (height, width, 3 or 4) `pixels`, top row first. Unless packed, it is not saved."""
    height, width, channels = pixels.shape
    values = np.ones((height, width, 4), np.float32)
    values[..., :channels] = pixels[::-1] * np.float32(1 / 255)
    image: Any = bpy.data.images.new(name, width, height, alpha=channels == 4)
    image.pixels.foreach_set(values.ravel())
    return image


def create_packed_image(name: str, png: bytes) -> Any:
    """Return an image that holds `png`, which is decoded only when it is first used."""
    image: Any = bpy.data.images.new(name, 1, 1, alpha=True)
    image.pack(data=png, data_len=len(png))
    image.source = "FILE"
    return image


def write_image_file(image: Any) -> None:
    """Give the packed PNG `image` a file of its own in ACT-R's home directory, named by its content. It stays packed.

    Blender's FBX exporter tells textures apart by their paths, and its exporters copy only files that exist.
    """
    png = bytes(image.packed_file.data)
    path = get_home_directory() / "textures" / f"{bpy.path.clean_name(image.name)[:40]}_{hash_values(png)[:8]}.png"
    with suppress(OSError, ActrError):  # Without the file the image still shows, saves and embeds.
        if not path.exists():
            write_atomically(path, png)
    if image.filepath_raw != str(path):
        image.filepath_raw = image.packed_files[0].filepath = str(path)
    keys.HAS_MANAGED_FILE.set(image, True)


def read_pixels(image: Any) -> Pixels:
    """Return (height, width, 4) sRGB with straight alpha. Blender holds float images linear and premultiplied."""
    if not image.size[0]:
        raise ActrError(f"The image {image.name} has no pixels. Its file may be missing.")
    values = read_float_pixels(image)
    if image.is_float:
        values[..., :3] = to_srgb(values[..., :3] / np.maximum(values[..., 3:], 1e-6))
    return to_pixels(values)


def read_float_pixels(image: Any) -> Floats:
    """Return the (height, width, 4) values that Blender holds for `image`, top row first."""
    values = np.empty((image.size[1], image.size[0], 4), np.float32)
    image.pixels.foreach_get(values.ravel())
    return values[::-1]


def read_exr(path: Path) -> Floats:
    """Return (height, width, 4) linear values with premultiplied alpha, top row first."""
    image = bpy.data.images.load(str(path))
    try:
        return read_float_pixels(image)
    finally:
        bpy.data.images.remove(image)


def dilate_islands(image: Pixels, texel_count: int) -> Pixels:
    """Return the RGB of the RGBA `image`, with its opaque islands grown by `texel_count` to cover face edges."""
    words = np.ascontiguousarray(image).view("<u4")
    for axis, shift in [(0, 1), (0, -1), (1, 1), (1, -1)] * texel_count:
        words = np.where(words >> 24, words, np.roll(words, shift, axis))
    return words.view(np.uint8)[..., :3]


def encode_png(pixels: Pixels) -> bytes:
    image = create_image("ACT-R", pixels)
    try:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "image.png"
            image.save(filepath=str(path), quality=15)
            return path.read_bytes()
    finally:
        bpy.data.images.remove(image)
