"""The JSON and the buffers of a glTF or GLB file, for what Blender's importer does not check or support."""

from __future__ import annotations

import base64
import copy
import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from actr.core.errors import ActrError

GLTF_SUFFIXES = (".gltf", ".glb")
NODE_VISIBILITY = "KHR_node_visibility"
_GLB_HEADER_BYTES, _CHUNK_HEADER_BYTES = 12, 8


@dataclass(frozen=True)
class GltfFile:
    path: Path
    document: dict[str, Any]
    binary_offset: int
    """Where a GLB's binary chunk's data starts."""

    @classmethod
    def from_file(cls, path: Path) -> GltfFile:
        """Read the JSON only."""
        with path.open("rb") as file:
            header = file.read(_GLB_HEADER_BYTES + _CHUNK_HEADER_BYTES)
            json_length = min(int.from_bytes(header[12:16], "little"), path.stat().st_size)
            text = file.read(json_length) if header.startswith(b"glTF") else header + file.read()
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ActrError(f"{path} could not be read: its JSON is invalid ({error}).") from error
        if not isinstance(document, dict):
            raise ActrError(f"{path} could not be read: its JSON is not an object.")
        return cls(path, document, len(header) + json_length + _CHUNK_HEADER_BYTES)

    def list_external_files(self) -> list[Path]:
        """Return the paths of the buffers and images that are files of their own."""
        return [self.path.parent / unquote(item["uri"]) for item in _list_external_items(self.document)]

    def read_buffer(self, index: int) -> bytes:
        uri = self.document["buffers"][index].get("uri")
        if uri is None:
            return self.path.read_bytes()[self.binary_offset :]
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return (self.path.parent / unquote(uri)).read_bytes()

    def encode_visible_nodes(self) -> bytes:
        """Return a GLB without KHR_node_visibility and the meshes that it hides. External files get absolute paths."""
        document = copy.deepcopy(self.document)
        nodes = document.get("nodes", [])
        hidden = [
            node for node in nodes if not node.get("extensions", {}).pop(NODE_VISIBILITY, {}).get("visible", True)
        ]
        visited = set()
        while hidden:
            node = hidden.pop()
            for key in ("mesh", "skin", "weights", "extensions"):
                node.pop(key, None)
            hidden += [nodes[index] for index in node.get("children", ()) if index not in visited]
            visited.update(node.get("children", ()))
        for key in ("extensionsUsed", "extensionsRequired"):
            document[key] = [name for name in document.get(key, ()) if name != NODE_VISIBILITY]
        for item in _list_external_items(document):
            item["uri"] = quote((self.path.absolute().parent / unquote(item["uri"])).as_posix())
        content = self.path.read_bytes()
        length = int.from_bytes(content[self.binary_offset - _CHUNK_HEADER_BYTES : self.binary_offset - 4], "little")
        return encode_container(
            document, content[self.binary_offset :][:length] if content.startswith(b"glTF") else b""
        )


def encode_container(document: dict[str, Any], binary: bytes) -> bytes:
    """Return a GLB of a glTF `document` and the contents of its first buffer, which may be empty."""
    chunks = b""
    for tag, content, padding in ((b"JSON", json.dumps(document).encode(), b" "), (b"BIN\0", binary, b"\0")):
        padded = content + padding * (-len(content) % 4)
        chunks += struct.pack("<I4s", len(padded), tag) + padded if padded else b""
    return struct.pack("<4sII", b"glTF", 2, _GLB_HEADER_BYTES + len(chunks)) + chunks


def _list_external_items(document: dict[str, Any]) -> list[dict[str, Any]]:
    items = [item for key in ("buffers", "images") for item in document.get(key, ())]
    return [item for item in items if not item.get("uri", "data:").startswith("data:")]
