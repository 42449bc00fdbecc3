"""Which objects of a mesh file make up the prop, and how it is oriented."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    objects: tuple[str, ...] = ()
    """Names or shell-style patterns, which include an object's children and instances. Empty means all."""
    exclude: tuple[str, ...] = ()
    up: str | None = None
    """The axis that points up. If None, the format's."""
    uv_map: str | None = None
    """If None, the one that renders."""
    keep_all: bool = False
    """Whether collision meshes, lower LODs and a ground plane count as part of the prop."""
