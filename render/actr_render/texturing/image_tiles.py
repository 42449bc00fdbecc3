"""Blender images, plain or UDIM, as arrays by tile."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bpy

from actr.core.arrays import Pixels
from actr.core.errors import ActrError
from actr.core.texturing.textured_mesh import FIRST_TILE, TILE_COLUMNS, to_udim_number
from actr_render.data import images, materials

Tile = tuple[int, int] | None
"""The (u, v) of a UDIM tile, or None for a plain image."""


def decode_image(content: bytes, name: str) -> Pixels:
    """Return the RGBA pixels of an image file's `content`. `name` is for errors."""
    image = images.create_packed_image("ACT-R", content)
    try:
        if not image.size[0]:
            raise ActrError(f"{name} is not an image that Blender can read.")
        return images.read_pixels(image)
    finally:
        bpy.data.images.remove(image)


def read_tiles(image: Any) -> dict[Tile, Pixels]:
    """Return the RGBA pixels of each tile of `image`. Blender exposes only the first, so others come from files."""
    if image.source != "TILED":
        return {None: images.read_pixels(image)}
    if image.is_dirty or any(tile.is_generated_tile for tile in image.tiles if hasattr(tile, "is_generated_tile")):
        raise ActrError(f"The UDIM image {image.name} has unsaved tiles. Save or pack it first.")
    contents = {packed.tile_number: bytes(packed.packed_file.data) for packed in image.packed_files} or {
        tile.number: path.read_bytes()
        for tile, path in zip(image.tiles, materials.list_image_files(image), strict=True)
    }
    return {
        ((number - FIRST_TILE) % TILE_COLUMNS, (number - FIRST_TILE) // TILE_COLUMNS): decode_image(
            content, f"Tile {number} of {image.name}"
        )
        for number, content in contents.items()
    }


def unpack_tiled_images(directory: Path) -> None:
    """Move the tiles of each packed UDIM image to files in `directory`. The glTF exporter cannot read packed ones."""
    image: Any
    for index, image in enumerate(bpy.data.images):
        if image.source == "TILED" and image.packed_files:
            suffix = Path(image.packed_files[0].filepath).suffix
            for packed in image.packed_files:
                (directory / f"{index}.{packed.tile_number}{suffix}").write_bytes(bytes(packed.packed_file.data))
            image.unpack(method="REMOVE")
            image.filepath = str(directory / f"{index}.<UDIM>{suffix}")


def _encode_tile(pixels: Pixels) -> bytes:
    return images.encode_png(pixels[..., :3] if pixels[..., 3:].min(initial=255) == 255 else pixels)


def create_tiled_image(name: str, tiles: Mapping[Tile, Pixels]) -> Any:
    """Return a new packed image of the RGB or RGBA `tiles`."""
    if None in tiles:
        return images.create_packed_image(name, _encode_tile(tiles[None]))
    with tempfile.TemporaryDirectory() as directory:
        stem = bpy.path.clean_name(name)[:40]
        for tile, pixels in tiles.items():
            assert tile is not None
            path = Path(directory) / f"{stem}.{to_udim_number(tile)}.png"
            path.write_bytes(_encode_tile(pixels))
        image: Any = bpy.data.images.load(str(path))
        image.name, image.source = name, "TILED"
        image.reload()
        image.pack()
    return image
