"""The input that a result was made from, so that the result can be made again with other settings.

An image with its mask, and named views, are stored in the .blend file. Directories and videos may be large, so only
their path and hash are.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from actr.core.errors import ActrError
from actr.core.io import sources
from actr.core.io.sources import InputFile, Source
from actr_render.scene import keys


def store_source(collection: Any, source: Source, path: Path | None) -> None:
    """Store `source` in `collection`. `path` is the file or directory that it was read from, if any."""
    if source.kind != "picture" and path is not None:
        keys.SOURCE.set(collection, {"path": str(path.resolve()), "key": source.key})
    else:
        files = {str(index): {"label": file.label, "data": file.data} for index, file in enumerate(source.files)}
        keys.SOURCE.set(collection, {"kind": source.kind, "files": files})


def read_source(collection: Any) -> Source:
    stored = keys.SOURCE.get(collection)
    if not stored:
        raise ActrError("The selection has no stored input. Select a reconstructed mesh, or press Reconstruct.")
    if "files" in stored:
        files = (stored["files"][str(index)] for index in range(len(stored["files"])))
        return Source(stored["kind"], tuple(InputFile(file["label"], bytes(file["data"])) for file in files))
    source = sources.read_source(Path(stored["path"]))[0]
    if source.key != stored["key"]:
        raise ActrError(f"{stored['path']} has changed since {collection.name} was made from it. Press Reconstruct.")
    return source
