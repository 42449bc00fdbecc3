"""Where a material's base color comes from, and giving it a baked image."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from actr.core.errors import ActrError
from actr_render.data import materials

ORIGIN_NODE, SEEN_NODE = "ACT-R Origin", "ACT-R Seen"
ORIGIN_LABEL = "Seen (green), mirrored (blue) or synthesized (red)"
WHITE = (1.0, 1.0, 1.0)


def _iter_upstream(socket: Any) -> Iterator[Any]:
    """Yield the nodes that feed `socket`, depth first, without entering groups."""
    for link in socket.links:
        yield link.from_node
        for upstream in link.from_node.inputs:
            yield from _iter_upstream(upstream)


@dataclass(frozen=True, eq=False)
class BaseColor:
    """The base color is `factor` times the image of `image_node` or the color attribute, if there is either."""

    material: Any
    socket: Any
    """The shader's color input, or None for a material without nodes."""
    image_node: Any = None
    factor: tuple[float, ...] = WHITE
    """Linear RGB."""
    color_attribute: str | None = None
    """The name of a mesh attribute; empty for the default one."""
    is_filtered: bool = False
    """Whether other nodes alter the image on its way to the shader."""

    @property
    def image(self) -> Any:
        return self.image_node and self.image_node.image

    @classmethod
    def from_material(cls, material: Any) -> BaseColor:
        """Raises `ActrError` if the color of `material` cannot be represented by an image."""
        if material.library:
            raise ActrError(f"The material {material.name} is linked from another file. Make it local first.")
        if (output := materials.get_output_node(material)) is None:
            return cls(material, None, factor=tuple(material.diffuse_color[:3]))
        sockets = (
            node.inputs.get("Base Color") or node.inputs.get("Color")
            for node in _iter_upstream(output.inputs["Surface"])
            if node.type.startswith(("BSDF_", "EMISSION")) and node.type != "BSDF_TRANSPARENT"
        )
        if (socket := next(filter(None, sockets), None)) is None:
            raise ActrError(f"The material {material.name} has no shader with a color input outside of node groups.")
        if not socket.links:
            return cls(material, socket, factor=tuple(socket.default_value[:3]))
        nodes, factor = [node for node in _iter_upstream(socket) if node.type != "REROUTE"], WHITE
        # The glTF importer multiplies by baseColorFactor in this way.
        if nodes and nodes[0].type == "MIX" and nodes[0].blend_type == "MULTIPLY":
            amount, *operands = (operand for operand in nodes[0].inputs if operand.enabled)
            constants = [operand for operand in operands if operand.type == "RGBA" and not operand.links]
            if len(constants) == 1 and not amount.links and amount.default_value == 1:
                nodes, factor = nodes[1:], tuple(constants[0].default_value[:3])
        image_node = next((node for node in nodes if node.type == "TEX_IMAGE" and node.image), None)
        if image_node and image_node == nodes[0]:
            return cls(material, socket, image_node, factor)
        if image_node:
            return cls(material, socket, image_node, is_filtered=True)
        if nodes and nodes[0].type == "VERTEX_COLOR":
            return cls(material, socket, None, factor, nodes[0].layer_name)
        raise ActrError(f"The base color of {material.name} is procedural. Bake it to an image first.")

    def assign_image(self, image: Any) -> None:
        """Make `image`, which already includes `factor`, the base color."""
        tree = materials.ensure_node_tree(self.material)
        socket = self.socket or BaseColor.from_material(self.material).socket
        previous, image_node = self.image, self.image_node or add_image_node(self.material, socket.node)
        for node in tree.nodes:
            if node == image_node or (previous and getattr(node, "image", None) == previous):
                node.image = image
        if not self.is_filtered:
            tree.links.new(image_node.outputs["Color"], socket)
        if getattr(tree.nodes.active, "name", "") != ORIGIN_NODE:
            tree.nodes.active = image_node


def add_image_node(material: Any, neighbor: Any, offset: tuple[int, int] = (-400, 0)) -> Any:
    """Return a new image node at `offset` from the node `neighbor`, addressed like the material's first image."""
    tree, surface = material.node_tree, materials.get_output_node(material).inputs["Surface"]
    first = next((node for node in _iter_upstream(surface) if node.type == "TEX_IMAGE" and node.image), None)
    active, node = tree.nodes.active, tree.nodes.new("ShaderNodeTexImage")
    node.location, tree.nodes.active = (neighbor.location.x + offset[0], neighbor.location.y + offset[1]), active
    for link in first.inputs["Vector"].links if first else ():
        tree.links.new(link.from_socket, node.inputs["Vector"])
    return node


def find_node(material: Any, name: str) -> Any:
    """Return the image node `name` of `material` if it has an image, or None."""
    nodes = material.node_tree.nodes if material and material.node_tree else ()
    # Results of the first release labeled the seen map's node, but did not name it.
    label = "Seen (white)" if name == SEEN_NODE else ORIGIN_LABEL
    return next(
        (
            node
            for node in nodes
            if getattr(node, "image", None) and (node.name == name or node.label.startswith(label))
        ),
        None,
    )
