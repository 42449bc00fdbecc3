"""Evaluating a material's inputs at surface points, for the nodes that Blender's importers create."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from actr.core.arrays import Array, Floats, Ints, compute_dot, compute_norm, normalize_vectors, to_pixels
from actr.core.geometry.color import to_linear
from actr.core.geometry.rasterization import compute_signed_areas
from actr.core.mesh import interpolate_corners
from actr.core.texturing.image_filters import sample_texture
from actr.core.texturing.lighting import LUMINANCE_WEIGHTS
from actr_render.data import images
from actr_render.data.meshes import read_array
from actr_render.data.shader_graph import MATH_OPERATIONS, TracedSocket, read_image_mapping, trace_surface

BLEND_OPERATIONS: dict[str, Callable[[Floats, Floats], Array]] = {
    "MIX": lambda _, top: top,
    "MULTIPLY": np.multiply,
    "ADD": np.add,
}
COLOR_SHADERS = ("BSDF_PRINCIPLED", "BSDF_DIFFUSE", "EMISSION", "BACKGROUND")


class UnsupportedNodeError(Exception):
    """The text names the node."""


def find_shader(material: Any) -> TracedSocket:
    """Return the output of the one node that gives `material` its color, looking through mixes with transparency."""
    pending, shaders = [trace_surface(material)], {}
    while pending:
        source = pending.pop()
        if source and source.node_type in ("MIX_SHADER", "ADD_SHADER"):
            pending += [source.trace_input(index) for index in (-1, -2)]
        elif source and source.node_type not in (None, "BSDF_TRANSPARENT"):
            shaders[source.node.name] = source
    (shader, *other_shaders) = shaders.values() or [None]
    if not shader or other_shaders or shader.node_type not in COLOR_SHADERS:
        raise UnsupportedNodeError(" and ".join(shaders) or "Material Output")
    return shader


class MipmapCache:
    """The pixels of Blender images, and their box-filtered reductions."""

    def __init__(self) -> None:
        self._levels: dict[Any, list[Array]] = {}

    def get_pixels(self, image: Any, level: int) -> Array:
        """Return `image` as (height, width, 4) values from 0 to 255, halved `level` times or as often as it divides."""
        if image not in self._levels:
            values = images.read_float_pixels(image)
            self._levels[image] = [np.ascontiguousarray(values * 255 if image.is_float else to_pixels(values))]
        levels = self._levels[image]
        while len(levels) <= level and not (levels[-1].shape[0] % 2 or levels[-1].shape[1] % 2):
            quarters = [levels[-1][row::2, column::2] for row in (0, 1) for column in (0, 1)]
            levels.append((quarters[0].astype(np.float32) + quarters[1] + quarters[2] + quarters[3]) / 4)
        return levels[min(level, len(levels) - 1)]


@dataclass(frozen=True, eq=False)
class ShaderPoints:
    """n points on faces of one Blender mesh that share a material."""

    mesh: Any
    loops: Ints
    """(face_count, 3) corner indices of the mesh's triangles."""
    corners: Floats
    """(face_count, 3, 3) positions of those corners in the output frame."""
    faces: Ints
    barycentrics: Floats
    normals: Floats
    """(n, 3) interpolated normals in the output frame."""
    spacing: float
    """The distance between adjacent points, which selects the mipmap level."""
    mipmaps: MipmapCache

    def evaluate_input(self, output: TracedSocket, key: str | int) -> Floats:
        """Return the input `key` of the node of `output`: (n, 3) linear colors or vectors, or (n, 1) scalars.

        A constant has one row instead of n. Raises UnsupportedNodeError.
        """
        values = self._evaluate_source(output.trace_input(key))
        if output.node.inputs[key].type == "VALUE" and values.shape[1] == 3:
            return (values @ LUMINANCE_WEIGHTS)[:, None]
        return values

    def read_vertex_colors(self, name: str) -> Floats:
        """Return (n, 4) linear RGBA from the color attribute `name`, or the first one; white if there is none."""
        layers = self.mesh.color_attributes
        if not (layer := layers.get(name) or next(iter(layers), None)):
            return np.ones((1, 4), np.float32)
        indices = self.loops
        if layer.domain == "POINT":
            indices = read_array(self.mesh.attributes[".corner_vert"].data, "value", np.int32)[indices]
        return self._interpolate_corners(read_array(layer.data, "color", np.float32, 4)[indices])

    def _interpolate_corners(self, corner_values: Floats) -> Floats:
        return interpolate_corners(corner_values.take(self.faces, axis=0), self.barycentrics)

    def _read_uv(self, name: str = "") -> Floats:
        """Return the (face_count, 3, 2) UVs of the map `name`, or of the one that renders."""
        layers = self.mesh.uv_layers
        layer = layers.get(name) or max(layers, key=lambda candidate: candidate.active_render, default=None)
        if not layer:
            return np.zeros((len(self.loops), 3, 2), np.float32)
        return read_array(layer.uv, "vector", np.float32, 2)[self.loops]

    def _sample_image(self, source: TracedSocket) -> Floats:
        node, image, mapping = source.node, source.node.image, read_image_mapping(source)
        if not image or not image.size[0] or image.source == "TILED" or node.projection != "FLAT" or not mapping:
            raise UnsupportedNodeError(node.name)
        corner_uv, (width, height) = mapping.transform_uv(self._read_uv(mapping.uv_map or "")), image.size
        probes = self.faces[:: len(self.faces) // 200 + 1]
        edges = self.corners[probes, 1:] - self.corners[probes, :1]
        areas = compute_norm(np.cross(edges[:, 0], edges[:, 1])) / 2 + 1e-30
        density = np.sqrt(np.median(np.abs(compute_signed_areas(corner_uv[probes])) * width * height / areas))
        pixels = self.mipmaps.get_pixels(image, int(np.log2(max(density * self.spacing, 1))))
        uv = self._interpolate_corners(corner_uv)
        for axis, wrap_mode in enumerate(mapping.wrap_modes):
            if wrap_mode != "r":
                uv[:, axis] = 1 - np.abs(uv[:, axis] % 2 - 1) if wrap_mode == "m" else np.clip(uv[:, axis], 0, 1)
        if node.interpolation == "Closest":
            uv = (np.floor(uv * pixels.shape[1::-1]) + 0.5) / pixels.shape[1::-1]
        if source.socket.name == "Alpha":
            return sample_texture(pixels[..., 3:], uv) / 255
        colors = sample_texture(pixels, uv)[:, :3] / 255
        return to_linear(colors) if not image.is_float and image.colorspace_settings.name == "sRGB" else colors

    def _apply_normal_map(self, source: TracedSocket) -> Floats:
        uv, edges = self._read_uv(source.node.uv_map), self.corners[:, 1:] - self.corners[:, :1]
        (du1, dv1), (du2, dv2) = (uv[:, 1:] - uv[:, :1]).transpose(1, 2, 0)[..., None]
        signs = np.sign(du1 * dv2 - du2 * dv1)
        tangents = normalize_vectors(signs * (dv2 * edges[:, 0] - dv1 * edges[:, 1])).astype(np.float32)[self.faces]
        v_directions = normalize_vectors(signs * (du1 * edges[:, 1] - du2 * edges[:, 0])).astype(np.float32)[self.faces]
        tangents = normalize_vectors(tangents - compute_dot(tangents, self.normals)[:, None] * self.normals)
        bitangents = np.cross(self.normals, tangents)
        bitangents *= np.sign(compute_dot(bitangents, v_directions))[:, None]
        x, y, z = (2 * self.evaluate_input(source, "Color") - np.ones((1, 3), np.float32)).T[..., None]
        strength = self.evaluate_input(source, "Strength")
        return normalize_vectors(strength * (x * tangents + y * bitangents) + np.maximum(z, 0.01) * self.normals)

    def _evaluate_source(self, source: TracedSocket) -> Floats:
        node, node_type, socket = source.node, source.node_type, source.socket
        if node_type in (None, "RGB", "VALUE"):
            return np.array(socket.default_value, np.float32).reshape(1, -1)[:, :3]
        inputs = (self.evaluate_input(source, index) for index, item in enumerate(node.inputs) if item.enabled)
        if node_type == "TEX_IMAGE":
            return self._sample_image(source)
        if node_type == "VERTEX_COLOR" or (
            node_type == "ATTRIBUTE" and node.attribute_name in self.mesh.color_attributes
        ):
            colors = self.read_vertex_colors(node.layer_name if node_type == "VERTEX_COLOR" else node.attribute_name)
            return colors[:, 3:] if socket.name == "Alpha" else colors[:, :3]
        if node_type == "SEPARATE_COLOR" and node.mode == "RGB":
            colors = next(inputs)
            return colors[:, [node.outputs.find(socket.name) % colors.shape[1]]]
        if node_type == "MATH" and node.operation in MATH_OPERATIONS:
            values = MATH_OPERATIONS[node.operation](next(inputs), next(inputs, 0)).astype(np.float32)
            return np.clip(values, 0, 1) if node.use_clamp else values
        if node_type in ("MIX", "MIX_RGB") and node.blend_type in BLEND_OPERATIONS:
            factor, bottom, top = inputs
            return bottom + np.clip(factor, 0, 1) * (BLEND_OPERATIONS[node.blend_type](bottom, top) - bottom)
        if node_type == "NORMAL_MAP" and node.space == "TANGENT":
            return self._apply_normal_map(source)
        raise UnsupportedNodeError(node.name)
