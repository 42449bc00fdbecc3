"""What a material's nodes say about its texture coordinates and its transparency."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mathutils import Euler, Matrix

from actr.core.arrays import Array, Floats
from actr.core.geometry.color import to_linear
from actr.core.geometry.transparency import CLEAR, GLASS, OPAQUE
from actr_render.data import images, materials

MAX_MAP_SIDE = 2048
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
_HEAD_ON_FRESNEL = 0.04
_EXTENSION_WRAP_MODES = {"REPEAT": "r", "MIRROR": "m"}
_MATH_WRAP_MODES = {"WRAP": "r", "PINGPONG": "m"}
MATH_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "ADD": np.add,
    "SUBTRACT": np.subtract,
    "MULTIPLY": np.multiply,
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
    "POWER": lambda a, b: np.abs(a) ** b,
    "LESS_THAN": lambda a, b: np.heaviside(b - a, 0),
    "GREATER_THAN": lambda a, b: np.heaviside(a - b, 0),
    "ROUND": lambda a, _: np.floor(a + 0.5),
}


@dataclass(frozen=True)
class TracedSocket:
    """A node socket, with the group nodes that enclose it, outermost first."""

    socket: Any
    groups: tuple[Any, ...] = ()

    @property
    def node(self) -> Any:
        return self.socket.node

    @property
    def node_type(self) -> str | None:
        """None for an input, whose value is a constant."""
        return self.node.type if self.socket.is_output else None

    def trace_input(self, key: str | int) -> TracedSocket:
        """Return what feeds this node's input `key`."""
        return TracedSocket(self.node.inputs[key], self.groups).trace_source()

    def trace_source(self) -> TracedSocket:
        """Return the output that feeds this input through reroutes and groups, or the unlinked input at the end."""
        link = next((link for link in self.socket.links if link.is_valid and not link.is_muted), None)
        if link is None:
            return self
        node, output, groups = link.from_node, link.from_socket, self.groups
        if node.type == "REROUTE":
            candidates = [node.inputs[0]]
        elif node.mute:
            candidates = [inner.from_socket for inner in node.internal_links if inner.to_socket == output]
        elif node.type == "GROUP" and node.node_tree:
            outputs = [inner for inner in node.node_tree.nodes if getattr(inner, "is_active_output", False)]
            candidates = [item for inner in outputs for item in inner.inputs if item.identifier == output.identifier]
            groups = (*groups, node)
        elif node.type == "GROUP_INPUT" and groups:
            candidates = [item for item in groups[-1].inputs if item.identifier == output.identifier]
            groups = groups[:-1]
        else:
            return TracedSocket(output, groups)
        return TracedSocket(candidates[0], groups).trace_source() if candidates else self


@dataclass(frozen=True, eq=False)
class TextureMapping:
    """How an image texture is addressed."""

    uv_map: str | None = None
    """If None, the UV map that renders."""
    matrix: Floats = field(default_factory=lambda: np.eye(4))
    """(4, 4) from (u, v, 0) to texture coordinates."""
    wrap_modes: str = "rr"
    """As in `Transparency.wrap_modes`."""

    def transform_uv(self, uv: Floats) -> Floats:
        """Map (..., 2) UVs to texture coordinates."""
        return (uv @ self.matrix[:2, :2].T + self.matrix[:2, 3]).astype(np.float32)

    @property
    def is_default(self) -> bool:
        return self.uv_map is None and np.array_equal(self.matrix, np.eye(4))


def read_image_mapping(texture: TracedSocket) -> TextureMapping | None:
    """Return the mapping of an image texture node, or None unless it is an affine function of a UV map."""
    source, matrix = texture.trace_input("Vector"), np.eye(4)
    wrap_modes = _EXTENSION_WRAP_MODES.get(texture.node.extension, "e") * 2
    if source.node_type == "COMBXYZ":  # The glTF importer's nodes for a different wrap mode on each axis.
        axes = [source.trace_input(axis) for axis in (0, 1)]
        modes = [_MATH_WRAP_MODES.get(axis.node.operation) if axis.node_type == "MATH" else None for axis in axes]
        wrap_modes = "".join(mode or wrap_modes[0] for mode in modes)
        source = axes[0].trace_input(0) if modes[0] else axes[0]
        if source.node_type != "SEPXYZ":
            return None
        source = source.trace_input(0)
    while source.node_type == "MAPPING":
        vector_type, inputs = source.node.vector_type, [source.trace_input(index) for index in (1, 2, 3)]
        if any(item.node_type for item in inputs) or vector_type == "NORMAL":
            return None
        location, rotation, scale = (item.socket.default_value[:] for item in inputs)
        step = np.array(Matrix.LocRotScale(None if vector_type == "VECTOR" else location, Euler(rotation), scale))
        matrix, source = matrix @ (np.linalg.pinv(step) if vector_type == "TEXTURE" else step), source.trace_input(0)
    if source.node_type == "UVMAP":
        return TextureMapping(source.node.uv_map or None, matrix, wrap_modes)
    if source.node_type is None or (source.node_type == "TEX_COORD" and source.socket.name == "UV"):
        return TextureMapping(None, matrix, wrap_modes)
    return None


def trace_surface(material: Any) -> TracedSocket | None:
    output = materials.get_output_node(material)
    return TracedSocket(output.inputs["Surface"]).trace_source() if output else None


def read_texture_mapping(material: Any) -> TextureMapping:
    """Return the mapping of the material's first UV-mapped image. Base color is a shader's first input."""
    surface = trace_surface(material)
    stack, visited = [surface] if surface else [], set()
    while stack:
        source = stack.pop()
        if source.node_type is None or source in visited:
            continue
        visited.add(source)
        if source.node_type == "TEX_IMAGE" and source.node.image and (mapping := read_image_mapping(source)):
            return mapping
        linked = [socket for socket in source.node.inputs if socket.is_linked]
        stack += [TracedSocket(socket, source.groups).trace_source() for socket in reversed(linked)]
    return TextureMapping()


@dataclass(frozen=True, eq=False)
class TransparencyMap:
    levels: Array
    """(height, width) uint8 transparency levels, with row 0 at v = 0."""
    mapping: TextureMapping
    is_complete: bool
    """False if the transparency depends on nodes that cannot be evaluated. There it counts as opaque."""


class _TransparencyEvaluator:
    """Evaluates nodes as a camera ray meets them, on the texels of the first image that it reads. NaN is unknown."""

    def __init__(self) -> None:
        self.mapping: TextureMapping | None = None
        self._shape = (1, 1)

    def evaluate_shader(self, source: TracedSocket) -> tuple[Any, Any]:
        """Return the alpha, and the part of the alpha that is glass."""
        if source.node_type == "BSDF_TRANSPARENT":
            return 0.0, 0.0
        if source.node_type in ("BSDF_GLASS", "BSDF_REFRACTION"):
            return 1.0, 1.0
        if source.node_type == "BSDF_PRINCIPLED":
            alpha, glass = (self._evaluate_fraction(source, name) for name in ("Alpha", "Transmission Weight"))
            return alpha, alpha * glass * (1 - self._evaluate_fraction(source, "Metallic")) if np.any(glass) else 0.0
        if source.node_type == "ADD_SHADER":
            first, second = (self.evaluate_shader(source.trace_input(index)) for index in (0, 1))
            return np.maximum(first[0] + second[0] - 1, 0), first[1] + second[1]
        if source.node_type == "MIX_SHADER":
            first, second = (self.evaluate_shader(source.trace_input(index)) for index in (1, 2))
            if all(map(np.array_equal, first, second)):
                return first
            factor = self._evaluate_fraction(source, 0)
            return first[0] + factor * (second[0] - first[0]), first[1] + factor * (second[1] - first[1])
        return 1.0, 0.0

    def _evaluate_fraction(self, source: TracedSocket, key: str | int) -> Any:
        return np.clip(self._evaluate_value(source.trace_input(key)), 0, 1)

    def _evaluate_value(self, source: TracedSocket, channel_weights: Floats = _LUMINANCE) -> Any:
        """Return a float or a (height, width) array. A color is reduced by the (3) `channel_weights`."""
        node, node_type, name = source.node, source.node_type, source.socket.name
        if node_type in (None, "VALUE", "RGB"):
            value = np.array(getattr(source.socket, "default_value", np.nan), np.float32)
            return value[:3] @ channel_weights if value.ndim else value
        if node_type == "TEX_IMAGE":
            return self._read_texture(source, channel_weights)
        if node_type == "SEPARATE_COLOR" and node.mode == "RGB":
            return self._evaluate_value(source.trace_input(0), np.eye(3)[["Red", "Green", "Blue"].index(name)])
        if node_type == "RGBTOBW":
            return self._evaluate_value(source.trace_input(0))
        if node_type == "MATH" and node.operation in MATH_OPERATIONS:
            value = MATH_OPERATIONS[node.operation](*(self._evaluate_value(source.trace_input(i)) for i in (0, 1)))
            return np.clip(value, 0, 1) if node.use_clamp else value
        if node_type == "INVERT":
            value = self._evaluate_value(source.trace_input(1), channel_weights)
            return value + self._evaluate_fraction(source, 0) * (1 - 2 * value)
        if node_type == "VALTORGB":
            positions = np.linspace(0, 1, 256)
            colors = np.array([node.color_ramp.evaluate(position) for position in positions])
            table = colors[:, 3] if name == "Alpha" else colors[:, :3] @ channel_weights
            return np.interp(self._evaluate_fraction(source, 0), positions, table)
        if node_type == "LIGHT_PATH":
            return float(name == "Is Camera Ray")
        if node_type in ("FRESNEL", "LAYER_WEIGHT"):
            return _HEAD_ON_FRESNEL
        return 1.0 if node_type == "VERTEX_COLOR" and name == "Alpha" else np.nan

    def _read_texture(self, source: TracedSocket, channel_weights: Floats) -> Any:
        image, is_alpha = source.node.image, source.socket.name == "Alpha"
        if image is None or not image.size[0] or (is_alpha and (image.alpha_mode == "NONE" or image.depth in (8, 24))):
            return 1.0
        pixels = images.read_float_pixels(image)[::-1]
        if is_alpha and pixels[..., 3].min() == 1:
            return 1.0
        mapping = read_image_mapping(source)
        if mapping is None or image.source == "TILED":
            return np.nan
        if self.mapping is None:
            self.mapping, self._shape = mapping, (min(image.size[1], MAX_MAP_SIDE), min(image.size[0], MAX_MAP_SIDE))
        elif mapping.uv_map != self.mapping.uv_map or not np.allclose(mapping.matrix, self.mapping.matrix):
            return np.nan
        rows, columns = (
            ((np.arange(count) + 0.5) * size / count).astype(int)
            for count, size in zip(self._shape, pixels.shape, strict=False)
        )
        if is_alpha:
            return pixels[..., 3][np.ix_(rows, columns)]
        colors = pixels[np.ix_(rows, columns)][..., :3]
        return (colors if image.is_float or image.colorspace_settings.is_data else to_linear(colors)) @ channel_weights


def read_transparency(material: Any) -> TransparencyMap | None:
    """Return where `material` is glass or clear, or None if its alpha is 1 everywhere and it has no glass."""
    surface, evaluator = trace_surface(material), _TransparencyEvaluator()
    alpha, glass = evaluator.evaluate_shader(surface) if surface else (1.0, 0.0)
    if np.all(alpha >= 1) and np.all(glass == 0):
        return None
    levels = np.where(alpha < 0.5, CLEAR, np.where((glass > 0) & (alpha - glass <= 0.5), GLASS, OPAQUE))
    is_complete = not np.isnan(alpha + glass).any()
    return TransparencyMap(np.atleast_2d(levels).astype(np.uint8), evaluator.mapping or TextureMapping(), is_complete)
