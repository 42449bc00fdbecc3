"""Frozen dataclasses as bytes, for the stage cache and the socket.

A record is an uncompressed NumPy `.npz` with one entry for each leaf, named by its path, such as
`mesh.vertices`. Reading follows the class's annotations, refuses anything else and never unpickles.
"""

from __future__ import annotations

import dataclasses
import io
import types
import typing
import zipfile
from functools import cache
from typing import Any, TypeVar

import numpy as np

from actr.core.arrays import Array
from actr.core.errors import ActrError

Record = TypeVar("Record")

_SCALAR_KINDS = {bool: "b", int: "iu", float: "fiu", str: "U"}
_get_type_hints = cache(typing.get_type_hints)


def _flatten_value(value: object, path: str, leaves: dict[str, Any]) -> None:
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            _flatten_value(getattr(value, field.name), f"{path}{field.name}.", leaves)
    elif isinstance(value, tuple):
        leaves[f"{path}length"] = len(value)
        for index, item in enumerate(value):
            _flatten_value(item, f"{path}{index}.", leaves)
    elif value is not None:
        leaves[path[:-1]] = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value


def _build_value(value_type: Any, path: str, leaves: dict[str, Array]) -> Any:
    arguments = typing.get_args(value_type)
    if typing.get_origin(value_type) in (types.UnionType, typing.Union):
        is_present = any(f"{name}.".startswith(path) for name in leaves)
        return _build_value(arguments[0], path, leaves) if is_present else None
    if isinstance(value_type, type) and dataclasses.is_dataclass(value_type):
        hints = _get_type_hints(value_type)
        return value_type(
            **{
                field.name: _build_value(hints[field.name], f"{path}{field.name}.", leaves)
                for field in dataclasses.fields(value_type)
            }
        )
    if typing.get_origin(value_type) is tuple:
        count = _build_value(int, f"{path}length.", leaves)
        return tuple(_build_value(arguments[0], f"{path}{index}.", leaves) for index in range(count))
    leaf = leaves.pop(path[:-1])
    if value_type is bytes and leaf.dtype == np.uint8:
        return leaf.tobytes()
    if value_type in _SCALAR_KINDS and leaf.ndim == 0 and leaf.dtype.kind in _SCALAR_KINDS[value_type]:
        return value_type(leaf.item())
    if value_type is not bytes and value_type not in _SCALAR_KINDS and leaf.dtype.kind in "biuf":
        return leaf
    raise ValueError(f"{path[:-1]} has the wrong type")


def describe_schema(record_type: Any) -> str:
    """Return the names and types of the fields of `record_type` at every depth. Arrays are all one type."""
    if isinstance(record_type, type) and dataclasses.is_dataclass(record_type):
        fields = (f"{name}: {describe_schema(hint)}" for name, hint in _get_type_hints(record_type).items())
        return f"{record_type.__name__}({', '.join(fields)})"
    if typing.get_origin(record_type) in (types.UnionType, typing.Union):
        return " | ".join(map(describe_schema, typing.get_args(record_type)))
    if typing.get_origin(record_type) is tuple:
        return f"tuple[{describe_schema(typing.get_args(record_type)[0])}]"
    return record_type.__name__ if record_type in (*_SCALAR_KINDS, bytes, types.NoneType) else "array"


def serialize_record(record: object) -> bytes:
    """Return the frozen dataclass `record` as bytes."""
    leaves: dict[str, Any] = {"class": type(record).__name__}
    _flatten_value(record, "", leaves)
    data = io.BytesIO()
    np.savez(data, **leaves)
    return data.getvalue()


def deserialize_record(data: bytes, *record_types: type[Record]) -> Record:
    """Return the record in `data`, which must be of one of the `record_types`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > len(data):
                raise ValueError("it is compressed")
        leaves = dict(np.load(io.BytesIO(data), allow_pickle=False))
        record_type = {record_type.__name__: record_type for record_type in record_types}[
            _build_value(str, "class.", leaves)
        ]
        record: Record = _build_value(record_type, "", leaves)
    except ActrError:
        raise
    except Exception as error:
        raise ActrError(f"A record is damaged or of an unknown kind ({type(error).__name__}: {error}).") from error
    if leaves:
        raise ActrError(f"A record has the unknown field {min(leaves)[:40]!r}.")
    return record
