"""A static extension repository: the index.json from which Blender installs and updates the zips beside it."""

from __future__ import annotations

import hashlib
import json
import tomllib
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from actr.core.io.atomic import write_atomically
from actr.deploy.extension import BLENDER_PYTHONS, MANIFEST_NAME, PLATFORM_TAGS, get_archive_name

INDEX_NAME = "index.json"


def _build_entry(archive_path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(archive_path) as archive:
        manifest = tomllib.loads(archive.read(MANIFEST_NAME).decode())
    del manifest["wheels"]
    with archive_path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return manifest | {
        "python_versions": list(BLENDER_PYTHONS),
        "archive_url": f"./{quote(archive_path.name)}",
        "archive_size": archive_path.stat().st_size,
        "archive_hash": f"sha256:{digest}",
    }


def write_index(directory: Path) -> Path:
    """List this version's zip for each platform in `directory`, in the format of `extension server-generate`."""
    archive_paths = (directory / get_archive_name(platform) for platform in PLATFORM_TAGS)
    index = {"version": "v1", "blocklist": [], "data": [_build_entry(path) for path in archive_paths if path.exists()]}
    write_atomically(index_path := directory / INDEX_NAME, json.dumps(index, indent=2).encode())
    return index_path
