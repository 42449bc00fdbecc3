"""What the benchmarks share."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from actr.core.mesh import Material, Mesh
from actr.export.mesh_formats import encode_glb

Value = TypeVar("Value")


def time_call(function: Callable[[], Value]) -> tuple[float, Value]:
    """Return the wall time of `function` in seconds, and its result."""
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def create_dented_ring(triangle_count: int) -> Mesh:
    """Return a torus with deep dents, whose UVs fill the unit square."""
    side = round((triangle_count / 2) ** 0.5)
    u, v = np.meshgrid(*[np.linspace(0, 1, side + 1)] * 2, indexing="ij")
    major_angle, minor_angle = 2 * np.pi * u, 2 * np.pi * v
    thickness = 0.45 + 0.15 * np.sin(7 * major_angle) * np.cos(5 * minor_angle)
    radius = 1 + thickness * np.cos(minor_angle)
    vertices = np.stack(
        [radius * np.cos(major_angle), radius * np.sin(major_angle), 1.5 * thickness * np.sin(minor_angle)], axis=-1
    )
    index = np.arange(u.size).reshape(u.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return Mesh(vertices.reshape(-1, 3), faces, np.stack([u, v], axis=-1).reshape(-1, 2).astype(np.float32)[faces])


def write_ring(directory: Path, triangle_count: int) -> Path:
    """Write the ring as a GLB with a random texture, and return its path."""
    colors = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
    ring = replace(
        create_dented_ring(triangle_count), material=Material(np.asarray(Image.fromarray(colors).resize((512, 512))))
    )
    (path := directory / f"ring-{triangle_count}.glb").write_bytes(encode_glb(ring, "Ring"))
    return path
