"""Lit views whose sky light and bounce light are computed once, as the lights do not move between views.

    view = direct sunlight + reflectance × ambient light

Cycles renders the first two for each view; neither is noisy. On a matte prop, one shadow ray gives the sunlight.
The ambient light, which is the noisy part of path
tracing, is baked by Cycles at points that the cameras see, and interpolated. That ignores the direction in which a
glossy surface reflects, so a pilot compares the result with path tracing before it is used.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, compute_dot, normalize_vectors
from actr.core.cameras import Camera, compute_direction
from actr.core.geometry.irradiance import IrradianceGrid
from actr.core.geometry.ray_casting import RayCaster, RayHits, compute_shading_normals
from actr.core.runtime.threads import map_in_threads
from actr_render.data import images, materials, meshes
from actr_render.data.snapshot import Snapshot
from actr_render.interrupts import forward_interrupts
from actr_render.props import Prop
from actr_render.renderer import (
    MIN_SAMPLES,
    SKY_RADIANCE,
    SUN_AZIMUTH,
    SUN_ELEVATION,
    SUN_STRENGTH,
    TARGET_PSNR,
    CyclesRenderer,
    PilotView,
    Window,
    downsample_image,
)

PROBE_COUNT, PROBE_SAMPLES = 40_000, 16
CELL_SPACINGS = 0.6
"""The grid's cell size, over the distance between the probes of one view."""
REFLECTANCE_SAMPLES, SUN_SAMPLES = 3.0, 1.0
"""Edges are a smaller part of a full-size view than of a pilot view, so it needs fewer than MIN_SAMPLES."""
MIN_MATTE_ROUGHNESS = 0.7
"""From here up, the sun's highlight on a dielectric is so wide that it can be treated as diffuse."""
MIN_PIXELS = 1_000_000
"""Over all views. For fewer, the bake and the pilot take about as long as path tracing."""
MIN_ROUGHNESS, MAX_METALLIC = 0.3, 0.5
"""Beyond these, reflections depend so much on direction that the pilot would fail."""
MIN_PROBES = 1000
_PROBE_SIZE, _PROBE_OFFSET, _SUN_DISTANCE = 1e-3, 1e-4, 1e4
"""In longest sides of the prop."""
_BAKE_WIDTH, _PIXELS_PER_BATCH = 256, 8000
_UNSUPPORTED_INPUTS = ("Transmission Weight", "Subsurface Weight", "Coat Weight", "Sheen Weight")


def _get_principled_node(material: Any) -> Any:
    """Return the Principled BSDF that is the whole of `material`, or None."""
    output = materials.get_output_node(material)
    if not output or output.inputs["Volume"].links or output.inputs["Displacement"].links:
        return None
    node = next((link.from_node for link in output.inputs["Surface"].links), None)
    return node if node and node.type == "BSDF_PRINCIPLED" else None


def is_supported(prop: Prop) -> bool:
    """Whether each material is one opaque Principled BSDF, with only diffuse and specular reflection."""

    def is_zero(socket: Any) -> bool:
        return not socket.links and not np.any(np.atleast_1d(socket.default_value)[:3])

    return not prop.has_transparency and all(
        node is not None
        and all(is_zero(node.inputs[name]) for name in _UNSUPPORTED_INPUTS)
        and (node.inputs["Roughness"].is_linked or node.inputs["Roughness"].default_value >= MIN_ROUGHNESS)
        and (node.inputs["Metallic"].is_linked or node.inputs["Metallic"].default_value <= MAX_METALLIC)
        and (is_zero(node.inputs["Emission Strength"]) or is_zero(node.inputs["Emission Color"]))
        for node in map(_get_principled_node, filter(None, prop.materials))
    )


def _is_matte(material: Any) -> bool:
    inputs = _get_principled_node(material).inputs
    is_uniform = not any(inputs[name].links for name in ("Roughness", "Metallic", "Normal"))
    return (
        is_uniform and inputs["Roughness"].default_value >= MIN_MATTE_ROUGHNESS and not inputs["Metallic"].default_value
    )


def create_reflectance_material(material: Any, snapshot: Snapshot) -> Any:
    """Create a temporary copy of `material` that emits what it would reflect under a uniform sky of radiance 1.

    The constants are fitted to Cycles' renders of a sphere under such a sky.
    """
    copy = snapshot.track_temporary(material.copy())
    tree, principled = copy.node_tree, _get_principled_node(copy)

    def read_input(name: str) -> Any:
        socket = principled.inputs[name]
        return socket.links[0].from_socket if socket.links else socket.default_value

    def add_node(node_type: str, operands: Sequence[Any], operation: str | None = None) -> Any:
        node = tree.nodes.new(node_type)
        if operation:
            node.operation = operation
        for socket, operand in zip(node.inputs, operands, strict=False):
            if isinstance(operand, bpy.types.NodeSocket):
                tree.links.new(operand, socket)
            else:
                socket.default_value = np.resize(operand, 3).tolist() if socket.type == "VECTOR" else operand
        return node

    def add_scalar(operation: str, *operands: Any) -> Any:
        return add_node("ShaderNodeMath", operands, operation).outputs[0]

    def add_vector(operation: str, *operands: Any) -> Any:
        return add_node("ShaderNodeVectorMath", operands, operation).outputs[0]

    color, metallic, roughness = map(read_input, ("Base Color", "Metallic", "Roughness"))
    dielectric = add_scalar("SUBTRACT", 1, metallic)
    dielectric_f0 = add_scalar("MULTIPLY", add_scalar("MULTIPLY", read_input("Specular IOR Level"), 0.08), dielectric)
    f0 = add_vector("MULTIPLY_ADD", color, metallic, dielectric_f0)
    # On a rough surface, this fraction scatters again and is absorbed again.
    rescattered = add_vector("MULTIPLY", f0, add_scalar("MULTIPLY", add_scalar("POWER", roughness, 2.4), 0.62))
    head_on = add_vector("DIVIDE", add_vector("SUBTRACT", f0, rescattered), add_vector("SUBTRACT", 1, rescattered))
    layer_weight = add_node(
        "ShaderNodeLayerWeight", [0.5, *(link.from_socket for link in principled.inputs["Normal"].links)]
    )
    falloff = add_scalar("POWER", layer_weight.outputs["Facing"], add_scalar("MULTIPLY_ADD", roughness, -2.2, 4))
    grazing = add_scalar("MULTIPLY", falloff, add_scalar("EXPONENT", add_scalar("MULTIPLY_ADD", roughness, -3.1, -0.1)))
    specular = add_vector("MULTIPLY_ADD", add_vector("SUBTRACT", 1, head_on), grazing, head_on)
    diffuse = add_vector("MULTIPLY", color, dielectric)
    emission = add_node(
        "ShaderNodeEmission", [add_vector("MULTIPLY_ADD", add_vector("SUBTRACT", 1, specular), diffuse, specular)]
    )
    tree.links.new(emission.outputs[0], materials.get_output_node(copy).inputs["Surface"])
    copy.cycles.emission_sampling = "NONE"
    return copy


def _bake_ambient_light(prop: Prop, points: Floats, normals: Floats) -> Floats:
    """Return the (n, 3) radiance of a white diffuse surface at `points`, without the sun's direct light."""
    track, scene, mesh = prop.snapshot.track_temporary, CyclesRenderer(prop).scene, prop.mesh
    receivers = track(bpy.data.collections.new("ACT-R"))
    for scene_object in scene.objects:
        if scene_object.type == "MESH":
            receivers.objects.link(scene_object)
        elif scene_object.type == "LIGHT":
            scene_object.light_linking.receiver_collection = receivers
    # Each probe is a small triangle that no ray can hit, and its UVs cover the center of one texel.
    tangents = normalize_vectors(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    corners = np.array([[-0.4, -0.3], [0.4, -0.3], [0.0, 0.6]]) * 0.8
    offsets = corners @ np.stack([tangents, np.cross(normals, tangents)], axis=1)
    vertices = ((points - mesh.center)[:, None] + _PROBE_SIZE * mesh.size * offsets).reshape(-1, 3)
    height = math.ceil(len(points) / _BAKE_WIDTH)
    texels = np.column_stack(np.divmod(np.arange(len(points)), _BAKE_WIDTH)[::-1])
    uv = (texels[:, None] + 0.5 + corners) / (_BAKE_WIDTH, height)
    image = track(bpy.data.images.new("ACT-R", _BAKE_WIDTH, height, float_buffer=True))
    material: Any = track(bpy.data.materials.new("ACT-R"))
    tree = materials.ensure_node_tree(material)
    tree.links.new(
        tree.nodes.new("ShaderNodeBsdfDiffuse").outputs[0], materials.get_output_node(material).inputs["Surface"]
    )
    tree.nodes.active = tree.nodes.new("ShaderNodeTexImage")
    tree.nodes.active.image, tree.nodes.active.select = image, True
    data = track(meshes.create_mesh("ACT-R", vertices, np.arange(len(vertices)).reshape(-1, 3), uv))
    data.materials.append(material)
    probes: Any = track(bpy.data.objects.new("ACT-R", data))
    probes.location = mesh.center
    probes.visible_diffuse = probes.visible_glossy = probes.visible_shadow = probes.visible_transmission = False
    scene.collection.objects.link(probes)
    scene.cycles.samples, scene.render.use_persistent_data = PROBE_SAMPLES, False
    context: Any = bpy.context
    selection = {
        "active_object": probes,
        "object": probes,
        "selected_objects": [probes],
        "selected_editable_objects": [probes],
    }
    with forward_interrupts(), context.temp_override(scene=scene, view_layer=scene.view_layers[0], **selection):
        scene.view_layers[0].update()
        probes.select_set(True, view_layer=scene.view_layers[0])
        bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, margin=0, use_clear=False)
    return images.read_float_pixels(image)[::-1].reshape(-1, 4)[: len(points), :3]


class CachedLightRenderer(CyclesRenderer):
    """Its own scene renders the reflectance, at the `samples` that `render_view` is given."""

    def __init__(self, prop: Prop, cameras: Sequence[Camera]) -> None:
        """Bake the light on what `cameras` see. The `prop` must pass `is_supported`."""
        super().__init__(prop, flat=True, convert_material=create_reflectance_material)
        self._sun_renderer = None
        if not all(map(_is_matte, filter(None, prop.materials))):
            self._sun_renderer = CyclesRenderer(prop)
            self._sun_renderer.scene.world, self._sun_renderer.scene.cycles.max_bounces = None, 0
        self._prop, self._ray_caster, self._corner_normals = prop, RayCaster(prop.mesh), prop.read_corner_normals()
        points, normals, cell_size = self._place_probes(cameras)
        colors = _bake_ambient_light(prop, points, normals)
        self._grid = IrradianceGrid(prop.mesh.bounds, cell_size, points, normals, colors)

    def _trace_pixels(self, camera: Camera, pixels: Floats) -> tuple[RayHits, Floats, Floats]:
        """Return the hits through (..., 2) `pixels`, and their (n, 3) points and shading normals."""
        rays = camera.compute_rays(pixels)
        hits = self._ray_caster.cast_rays(camera.position, rays)
        rays = rays[hits.hit]
        points = camera.position + hits.distances[:, None] * rays
        return hits, points, compute_shading_normals(self._prop.mesh, self._corner_normals, hits, rays)

    def _place_probes(self, cameras: Sequence[Camera]) -> tuple[Floats, Floats, float]:
        """Return about PROBE_COUNT points and normals, evenly spread over the views, and the grid's cell size."""
        random, mesh = np.random.default_rng(0), self._prop.mesh
        pinholes = [replace(camera, distortion=None) for camera in cameras]
        windows = [self.find_window(camera, (0, 0, camera.width, camera.height)) for camera in pinholes]

        def trace_grid(camera: Camera, window: Window, spacing: float) -> tuple[RayHits, Floats, Floats]:
            cells = np.stack(np.meshgrid(*(np.arange(window[axis], window[axis + 2], spacing) for axis in (0, 1))), -1)
            return self._trace_pixels(camera, cells + spacing * random.random(cells.shape))

        area = sum((right - left) * (bottom - top) for left, top, right, bottom in windows)
        spacing = math.sqrt(max(area, 1) / PROBE_COUNT)
        hit_count = sum(len(trace_grid(*view, spacing)[1]) for view in zip(pinholes, windows, strict=True))
        spacing *= math.sqrt(max(hit_count / PROBE_COUNT, 0.02))
        hits, points, normals = zip(
            *(trace_grid(*view, spacing) for view in zip(pinholes, windows, strict=True)), strict=True
        )
        if (probe_count := sum(map(len, points))) < MIN_PROBES:
            raise RuntimeError(f"Only {probe_count} probes are on the prop; expected at least {MIN_PROBES}.")
        pixel_sizes = [part.distances / camera.focal[0] for part, camera in zip(hits, pinholes, strict=True)]
        cell_size = float(np.median(np.concatenate(pixel_sizes))) * spacing * CELL_SPACINGS
        face_normals = mesh.normals[np.concatenate([part.faces for part in hits])]
        all_normals = np.concatenate(normals)
        offsets = np.sign(compute_dot(face_normals, all_normals))[:, None] * face_normals * _PROBE_OFFSET * mesh.size
        return np.concatenate(points) + offsets, all_normals, cell_size

    def _trace_sunlight(self, hits: RayHits, points: Floats, normals: Floats) -> Floats:
        """Return the (n) radiance of a white diffuse surface at the `hits`, from the sun's direct light."""
        direction, mesh = compute_direction(SUN_ELEVATION, SUN_AZIMUTH), self._prop.mesh
        cosines, face_normals = np.maximum(normals @ direction, 0), mesh.normals.take(hits.faces, axis=0)
        lit = np.flatnonzero(cosines)
        probe, sides = self._ray_caster.create_probe(points, face_normals), compute_dot(face_normals, normals)
        sun_position = mesh.center + _SUN_DISTANCE * mesh.size * direction
        cosines[lit] *= probe.find_unoccluded_points(sun_position, lit, sides.take(lit))
        return SUN_STRENGTH / np.pi * cosines

    def _render_light(self, camera: Camera) -> Floats:
        """Return (height, width, 3) factors for the reflectance, filtered like it and extended past the silhouette."""

        def render_rows(pixels: Floats) -> Floats:
            hits, points, normals = self._trace_pixels(camera, pixels)
            colors = np.ones((len(points), 4), np.float32)
            colors[:, :3] = self._grid.sample_colors(points, normals)
            if self._sun_renderer is None:
                colors[:, :3] += self._trace_sunlight(hits, points, normals)[:, None]
            return hits.scatter_values(colors)

        batches = np.array_split(
            camera.get_pixel_centers(), math.ceil(camera.width * camera.height / _PIXELS_PER_BATCH)
        )
        filtered = downsample_image(np.concatenate(map_in_threads(render_rows, batches)), camera.width, camera.height)
        # A part thinner than a pixel can miss every ray. It stands free, so it gets the sky's light.
        return (filtered[..., :3] + 1e-6 * SKY_RADIANCE) / (filtered[..., 3:] + 1e-6)

    def render_window(self, camera: Camera, window: Window, samples: float, seed: int) -> Floats:
        image = super().render_window(camera, window, samples, seed)
        if not image.size:
            return image
        image[..., :3] *= self._render_light(camera.crop_window(window, image.shape[1], image.shape[0]))
        if self._sun_renderer:
            sun = self._sun_renderer.render_window(camera, window, SUN_SAMPLES, seed)
            image[..., :3] += sun[..., :3] * (image[..., 3:] / np.maximum(sun[..., 3:], 1e-6))
        return image


def create_cached_renderer(
    prop: Prop, cameras: Sequence[Camera], pilot: Sequence[PilotView]
) -> CachedLightRenderer | None:
    """Return a renderer, or None unless it pays off and reaches TARGET_PSNR on the `pilot`."""
    if sum(camera.width * camera.height for camera in cameras) < MIN_PIXELS or not is_supported(prop):
        return None
    try:
        renderer = CachedLightRenderer(prop, cameras)
    except RuntimeError:  # Too few probes, or Blender refused to bake. Path tracing needs neither.
        return None
    error = np.mean([view.estimate_error(renderer.render_view(view.camera, MIN_SAMPLES)) for view in pilot])
    return renderer if error <= 10 ** (-TARGET_PSNR / 10) else None
