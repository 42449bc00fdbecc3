"""A user's input, read into bytes so that it can be sent to a worker on another machine."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from actr.core.defaults import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from actr.core.errors import ActrError, require_choice
from actr.core.io import colmap, transforms
from actr.core.io.hashing import hash_file, hash_values

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".fbx", ".usd", ".usda", ".usdc", ".usdz", ".ply", ".stl", ".blend")
MAX_BYTES, MAX_MESH_BYTES = 500_000_000, 4_000_000_000
MAX_VIEWS = 36
"""More views than this are sampled evenly."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class InputFile:
    label: str
    """The file's name. It is never used as a path."""
    data: bytes


@dataclass(frozen=True)
class Source:
    kind: str
    """`picture` (an image, optionally followed by its mask), `frames` or `video`."""
    files: tuple[InputFile, ...]
    cameras: bytes | None = None
    """A `transforms.json` whose `select_posed_frames` correspond to `files`."""
    masks: tuple[InputFile, ...] = ()
    """One for each of those frames that has a `mask_path`, in order."""
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_choice("kind of input", self.kind, ("picture", "frames", "video"))
        if not self.files:
            raise ActrError("The input has no images.")

    @property
    def key(self) -> str:
        return hash_values(self.kind, self.cameras, *(file.data for file in self.files + self.masks))


def format_names(names: Sequence[str]) -> str:
    """Return the first few of `names` and the count of the rest, for a message."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def subsample_views(items: Sequence[Item], max_count: int = MAX_VIEWS) -> list[Item]:
    """Return at most `max_count` of `items`, evenly spaced from the first."""
    count = min(len(items), max_count)
    return [items[index] for index in np.arange(count) * len(items) // max(count, 1)]


def select_posed_frames(cameras: bytes, name: str = transforms.FILE_NAME) -> list[transforms.Frame]:
    """Return the frames of the camera file `cameras` that a reconstruction uses."""
    return subsample_views([frame for frame in transforms.parse_frames(cameras, name) if frame.file_path])


def check_mesh_file(path: Path) -> Path:
    """Return `path` if it is a file of at most MAX_MESH_BYTES."""
    if not path.is_file():
        raise ActrError(f"{path} does not exist.")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise ActrError(f"{path} is larger than {MAX_MESH_BYTES // 10**9} GB.")
    return path


def hash_mesh_file(path: Path) -> str:
    return hash_file(check_mesh_file(path))


def _find_image(directory: Path, relative_path: str | None) -> Path | None:
    """Return the image at `relative_path`, which may lack its suffix."""
    for suffix in ("", *IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)):
        path = Path(f"{directory / str(relative_path)}{suffix}")
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
            return path
    return None


def _get_natural_sort_key(path: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name.lower()))]


def _read_files(paths: Sequence[Path], input_path: Path) -> tuple[InputFile, ...]:
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise ActrError(f"{input_path} is larger than {MAX_BYTES // 10**6} MB. Shrink or shorten it.")
    return tuple(InputFile(path.name, path.read_bytes()) for path in paths)


def _read_posed_source(cameras: bytes, cameras_path: Path, image_directory: Path) -> tuple[Source, list[Path]]:
    """Read the images and masks of the camera file `cameras`. Frames whose files are absent are left out."""
    frames = [frame for frame in transforms.parse_frames(cameras, str(cameras_path)) if frame.file_path]
    if not frames:
        raise ActrError(f"{cameras_path} has cameras but names no images. `actr render` makes views along them.")
    paths = {
        name: _find_image(image_directory, name)
        for frame in frames
        for name in (frame.file_path, frame.mask_path)
        if name
    }
    found = {name: path for name, path in paths.items() if path}
    missing = format_names([name for name in paths if name not in found])
    complete = [
        frame for frame in frames if frame.file_path in found and (not frame.mask_path or frame.mask_path in found)
    ]
    if not complete:
        raise ActrError(f"{cameras_path.name} names {missing}, but there is no such image in {image_directory}.")
    warnings: tuple[str, ...] = ()
    if missing:
        cameras = transforms.encode_frames(complete)
        warnings = (f"Left out {len(frames) - len(complete)} of {len(frames)} views for absent files: {missing}.",)
    selected = subsample_views(complete)
    image_paths = [found[str(frame.file_path)] for frame in selected]
    mask_paths = [found[frame.mask_path] for frame in selected if frame.mask_path]
    files = _read_files(image_paths + mask_paths, image_directory)
    source = Source("frames", files[: len(selected)], cameras, files[len(selected) :], warnings)
    return source, [*image_paths, *mask_paths, cameras_path]


def _list_images(directory: Path) -> list[Path]:
    paths = [path for path in directory.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES]
    if not 0 < len(paths) <= transforms.MAX_FRAMES:
        raise ActrError(
            f"{directory} holds {len(paths)} images and no {transforms.FILE_NAME} or COLMAP model; "
            f"expected from 1 to {transforms.MAX_FRAMES} images."
        )
    return sorted(paths, key=_get_natural_sort_key)


def read_source(path: Path, mask: Path | None = None) -> tuple[Source, list[Path]]:
    """Return the input at `path`, with the `mask` file of a single image, and every file that it was read from."""
    if not path.exists():
        raise ActrError(f"{path} does not exist.")
    suffix = path.suffix.lower()
    if suffix in MESH_SUFFIXES and path.is_file():
        raise ActrError(f"{path} is a mesh. Give an image, a directory of views or an orbit video.")
    if mask and (path.is_dir() or suffix in (".json", *VIDEO_SUFFIXES)):
        raise ActrError("A mask goes with a single image. Give views their masks as alpha, or by `mask_path`.")
    cameras_path = transforms.locate_file(path)
    if cameras_path.suffix.lower() == ".json" and cameras_path.is_file():
        return _read_posed_source(transforms.read_bytes(cameras_path), cameras_path, cameras_path.parent)
    if not path.is_dir():
        kind, paths = "video" if suffix in VIDEO_SUFFIXES else "picture", [path, mask] if mask else [path]
    elif model_path := colmap.find_model(path):
        frames = colmap.read_frames(model_path)
        image_directory = colmap.find_image_directory(model_path, frames)
        return _read_posed_source(transforms.encode_frames(frames), model_path, image_directory)
    else:
        kind, paths = "frames", _list_images(path)
    return Source(kind, _read_files(paths, path)), paths
