"""Cycles renders of a prop in a scene of its own.

They are faster than a plain script's because only the window around the prop is rendered, the scene is kept between
views, and samples are taken on a finer grid and filtered here, so that each serves several pixels.
"""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Floats, Pixels, compute_norm, to_pixels
from actr.core.cameras import Camera, look_at
from actr.core.errors import ActrError
from actr.core.geometry.color import to_srgb
from actr.core.geometry.views import compute_psnr
from actr.core.orbits import Viewpoint
from actr.core.runtime.threads import THREAD_COUNT
from actr_render import devices
from actr_render.data import cameras, images, materials
from actr_render.data.snapshot import Snapshot
from actr_render.interrupts import forward_interrupts
from actr_render.props import Prop

SKY_RADIANCE = 0.7
SUN_STRENGTH, SUN_ELEVATION, SUN_AZIMUTH = 1.3, 50, -30
FILTER_DEVIATION, FILTER_RADIUS = 0.416, 1.5
"""In pixels: those of Cycles' default filter."""
TARGET_PSNR = 36.0
MIN_SAMPLES, MAX_SAMPLES, FLAT_SAMPLES = 4.0, 256.0, 2.0
PILOT_SIDE = 200
"""The longer side of the renders that estimate the noise, in pixels."""
DISTORTION_SCALE = 1.5
"""A distorted view is resampled from a pinhole view this much finer, which gives about the same total blur."""
_MAX_GRID_PIXELS = 16_000_000

MaterialConverter = Callable[[Any, Snapshot], Any]
Window = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""


def _downsample_rows(image: Floats, row_count: int) -> Floats:
    """Filter a (rows, columns, 4) `image` with a Gaussian, and return it as (columns, row_count, 4)."""
    scale = len(image) / row_count
    centers = (np.arange(row_count) + 0.5) * scale
    taps = (centers - FILTER_RADIUS * scale + 0.5).astype(int)[:, None] + np.arange(
        math.ceil(2 * FILTER_RADIUS * scale)
    )
    # The samples are already spread over their own cells.
    variance = (FILTER_DEVIATION * scale) ** 2 - 1 / 12
    weights = np.exp(-((taps + 0.5 - centers[:, None]) ** 2) / (2 * variance))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.einsum("rt,rtck->crk", weights, image.take(taps, axis=0, mode="clip"))


def downsample_image(image: Floats, width: int, height: int) -> Floats:
    """Resample a (rows, columns, 4) `image` of box-filtered samples with Cycles' pixel filter."""
    return _downsample_rows(_downsample_rows(image, height), width)


def _sample_bilinear(image: Floats, pixels: Floats) -> Floats:
    """Sample a (height, width, 4) `image` at (..., 2) pixel coordinates. It is 0 outside."""
    padded = np.pad(image, ((1, 2), (1, 2), (0, 0)))
    whole, fraction = np.divmod(np.clip(pixels + 0.5, 0, np.array(image.shape[1::-1]) + 1), 1)
    x, y, right, down = whole[..., 0].astype(int), whole[..., 1].astype(int), fraction[..., :1], fraction[..., 1:]
    upper, lower = (padded[row, x] * (1 - right) + padded[row, x + 1] * right for row in (y, y + 1))
    return upper * (1 - down) + lower * down


def _encode_srgb(linear: Floats) -> Pixels:
    """Convert linear, premultiplied RGBA to sRGB with straight alpha."""
    alpha = linear[..., 3:]
    image = to_pixels(np.dstack([to_srgb(linear[..., :3] / np.maximum(alpha, 1e-6)), alpha]))
    return image * (image[..., 3:] > 0)


def build_scene(prop: Prop, flat: bool, convert_material: MaterialConverter = materials.create_unlit_material) -> Any:
    """Return a scene of the prop under a gray sky and one sun, fixed in the world.

    If `flat`, there are no lights, and `convert_material` turns each material into an emission.
    """
    track = prop.snapshot.track_temporary
    if missing := materials.list_missing_textures(prop.materials):
        raise ActrError(f"{len(missing)} texture(s) are missing, and would render pink: {', '.join(missing[:8])}")
    scene: Any = track(bpy.data.scenes.new("ACT-R studio"))
    root = track(bpy.data.objects.new("ACT-R", None))
    render_materials: dict[object, Any] = {}
    for instance in prop.snapshot.instances:
        copy: Any = track(bpy.data.objects.new("ACT-R", instance.mesh))
        # An object's own matrix cannot hold shear, but its parent inverse can.
        copy.parent, copy.matrix_parent_inverse, copy.color = root, cameras.to_matrix(instance.matrix), instance.color
        scene.collection.objects.link(copy)
        if not copy.material_slots:
            copy.data.materials.append(None)
        for slot, material in zip(copy.material_slots, instance.materials or (None,), strict=False):
            key = material or instance.mesh
            if key not in render_materials:
                lit = material or track(materials.create_default_material(instance.mesh))
                render_materials[key] = convert_material(lit, prop.snapshot) if flat else lit
            slot.link = "OBJECT"
            slot.material = render_materials[key]
    scene.camera = track(bpy.data.objects.new("ACT-R", track(bpy.data.cameras.new("ACT-R"))))
    scene.collection.objects.link(scene.camera)
    if not flat:
        scene.world = track(bpy.data.worlds.new("ACT-R"))
        sky = next(node for node in materials.ensure_node_tree(scene.world).nodes if node.type == "BACKGROUND")
        sky.inputs["Color"].default_value = (SKY_RADIANCE, SKY_RADIANCE, SKY_RADIANCE, 1)
        sun: Any = track(bpy.data.objects.new("ACT-R", track(bpy.data.lights.new("ACT-R", "SUN"))))
        sun.data.energy = SUN_STRENGTH
        sun.matrix_world = cameras.to_matrix(look_at(np.zeros(3), 0, SUN_ELEVATION, SUN_AZIMUTH))
        scene.collection.objects.link(sun)
    scene.render.engine, scene.render.film_transparent, scene.cycles.use_denoising = "CYCLES", True, False
    return scene


class CyclesRenderer:
    def __init__(
        self,
        prop: Prop,
        flat: bool = False,
        device: str = "cpu",
        convert_material: MaterialConverter = materials.create_unlit_material,
    ) -> None:
        """`device` is one of `devices.DEVICES`."""
        self.backend = devices.find_backend(device)
        self._mesh, self._is_flat, self.scene = prop.mesh, flat, build_scene(prop, flat, convert_material)
        render, cycles = self.scene.render, self.scene.cycles
        if "OMP_NUM_THREADS" in os.environ:
            render.threads_mode, render.threads = "FIXED", THREAD_COUNT
        render.use_persistent_data, render.use_compositing, render.use_sequencer = True, False, False
        render.image_settings.file_format, render.image_settings.color_mode = "OPEN_EXR", "RGBA"
        render.image_settings.color_depth, render.image_settings.exr_codec = "32", "NONE"
        cycles.pixel_filter_type, cycles.use_adaptive_sampling, cycles.use_light_tree = "BOX", False, False

    def find_window(self, camera: Camera, limits: Window) -> Window:
        """Return the part of `limits` in which the pinhole `camera` shows the prop."""
        pixels, depths = camera.project_points(self._mesh.vertices)
        if depths.min() <= 0:
            return limits
        box = np.array([[axis.min() - 2, axis.max() + 3] for axis in pixels.T]).T
        left, top, right, bottom = np.clip(box, limits[:2], limits[2:]).astype(int).ravel().tolist()
        return left, top, right, bottom

    def render_window(self, camera: Camera, window: Window, samples: float, seed: int) -> Floats:
        """Return the linear, premultiplied RGBA of a `window` of the pinhole `camera`."""
        width, height = window[2] - window[0], window[3] - window[1]
        if not width * height:
            return np.zeros((height, width, 4), np.float32)
        pass_count = math.ceil(samples / np.clip(_MAX_GRID_PIXELS / (width * height), 1, 9))
        scale = max(math.sqrt(samples / pass_count), 1)
        scene, distance = self.scene, float(compute_norm(camera.position - self._mesh.center))
        cameras.set_render_camera(
            scene, camera.crop_window(window, max(round(width * scale), 4), max(round(height * scale), 4))
        )
        scene.camera.data.clip_start = max(distance - 1.1 * self._mesh.radius, 1e-3 * self._mesh.radius) / 2
        scene.camera.data.clip_end = 2 * (distance + self._mesh.radius)
        if (scene.cycles.samples, scene.cycles.seed) != (pass_count, seed):
            scene.cycles.samples, scene.cycles.seed = pass_count, seed
            scene.update_tag()
        with tempfile.TemporaryDirectory() as directory:
            scene.render.filepath = str(Path(directory) / "view.exr")
            with forward_interrupts(), devices.use_backend(scene, self.backend):
                bpy.ops.render.render(write_still=True, scene=scene.name)
            return downsample_image(images.read_exr(Path(scene.render.filepath)), width, height)

    def _render_distorted_view(self, camera: Camera, samples: float, seed: int) -> Pixels:
        pinhole = replace(camera, distortion=None).with_size(
            round(DISTORTION_SCALE * camera.width), round(DISTORTION_SCALE * camera.height)
        )
        pixels, _ = pinhole.project_points(camera.position + camera.compute_rays(camera.get_pixel_centers()))
        margin = max(pinhole.width, pinhole.height)
        box = np.array([pixels.min(axis=(0, 1)) - 2, pixels.max(axis=(0, 1)) + 3]).clip(-margin, 2 * margin)
        window = self.find_window(pinhole, tuple(box.astype(int).ravel().tolist()))
        linear = self.render_window(pinhole, window, samples / DISTORTION_SCALE**2, seed)
        return _encode_srgb(_sample_bilinear(linear, pixels - window[:2]))

    def render_view(self, camera: Camera, samples: float, seed: int = 0) -> Pixels:
        """Return RGBA, from about `samples` paths a pixel."""
        if camera.distortion:
            return self._render_distorted_view(camera, samples, seed)
        image = np.zeros((camera.height, camera.width, 4), np.uint8)
        left, top, right, bottom = window = self.find_window(camera, (0, 0, camera.width, camera.height))
        image[top:bottom, left:right] = _encode_srgb(self.render_window(camera, window, samples, seed))
        return image

    def render_pilot(self, cameras: Sequence[Camera]) -> list[PilotView]:
        """Render up to three of the `cameras`, at different elevations, small and twice."""
        views = []
        for camera in sorted(cameras, key=lambda camera: camera.elevation)[:: max(len(cameras) // 2, 1)][:3]:
            scale = min(1, PILOT_SIDE / max(camera.width, camera.height))
            small = camera.with_size(max(round(camera.width * scale), 1), max(round(camera.height * scale), 1))
            views.append(PilotView(small, *(self.render_view(small, MIN_SAMPLES, seed) for seed in (1, 2))))
        return views


@dataclass(frozen=True, eq=False)
class PilotView:
    """Two independent RGBA renders with MIN_SAMPLES samples a pixel."""

    camera: Camera
    first: Pixels
    second: Pixels

    @property
    def variance(self) -> float:
        """The mean squared error of either render."""
        return 10 ** (-compute_psnr(self.first, self.second) / 10) / 2

    def estimate_error(self, image: Pixels) -> float:
        """Return the mean squared error of an independent `image` against a converged render."""
        errors = [10 ** (-compute_psnr(image, reference) / 10) for reference in (self.first, self.second)]
        return float(np.mean(errors)) - self.variance


def estimate_sample_count(pilot: Sequence[PilotView]) -> float:
    """Return the samples a pixel with which path tracing reaches TARGET_PSNR."""
    variance = np.mean([view.variance for view in pilot])
    return float(np.clip(MIN_SAMPLES * variance * 10 ** (TARGET_PSNR / 10), MIN_SAMPLES, MAX_SAMPLES))


def render_reference_image(prop: Prop, elevation: float | None, frame: Floats | None = None) -> Pixels:
    """Render the first view of an orbit in the (4, 4) `frame`, for the planners that need an input image."""
    frame = np.eye(4) if frame is None else frame
    pose = frame @ Viewpoint.from_mesh(prop.mesh.apply_transform(np.linalg.inv(frame)), elevation).get_camera().pose
    pose[:3, :3] /= compute_norm(pose[:3, :3].T)
    return CyclesRenderer(prop).render_view(Camera.from_fov(pose), 2 * MIN_SAMPLES)
