"""Training samples for the cutout head: a prop composited on a background, and its mask."""

from __future__ import annotations

import io

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter

from actr.core.arrays import Floats, Pixels, to_pixels
from actr.core.cameras import Camera
from actr.models.builtin.heads import GRID, CutoutHead
from actr.train.data.materials import SampleRenderer, TextureBank, sample_color
from actr.train.data.shape_samples import sample_camera

COMPOSITE_SIZE = GRID * CutoutHead.PIXELS_PER_PATCH
SHADOW_SAMPLE_COUNT = 4


def _sample_noise_image(rng: Generator, cell_count: int, size: int) -> Floats:
    """Return (size, size, 1) Gaussian noise, interpolated from `cell_count` values along each side."""
    coarse = Image.fromarray(rng.standard_normal((cell_count, cell_count), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))[..., None]


def _sample_plain_background(rng: Generator, size: int) -> Floats:
    """Return (size, size, 3) RGB in about [0, 1]: one color, by chance with a vignette and a table's edge."""
    color = [np.ones(3), np.full(3, rng.uniform(0.6, 1)), sample_color(rng)][rng.choice(3, p=[0.3, 0.25, 0.45])]
    background = np.broadcast_to(color, (size, size, 3)).copy()
    if rng.random() < 0.55:
        y, x = np.mgrid[:size, :size] / size
        vignette = np.hypot(x - rng.uniform(0.2, 0.8), y - rng.uniform(0.1, 0.8))[..., None] ** 2
        falloff = 1 - rng.uniform(0, 1) * vignette
        background *= falloff * (1 + rng.uniform(0, 0.12) * _sample_noise_image(rng, 3, size))
        background += rng.normal(0, 0.03, 3) * _sample_noise_image(rng, 3, size)
        if rng.random() < 0.4:
            table_opacity = (y - rng.uniform(0.4, 0.9) + rng.normal(0, 0.08) * x) * rng.uniform(20, 300)
            background += np.clip(table_opacity, 0, 1)[..., None] * (sample_color(rng) - background)
    return background


def _sample_pattern(texture_bank: TextureBank, rng: Generator, size: int) -> Floats:
    """Return (size, size, 3) RGB in about [0, 1]: a warped decal, or a color with noise at three scales."""
    if rng.random() < 0.5:
        decal = Image.fromarray(texture_bank.decals[rng.integers(len(texture_bank.decals))])
        corners = np.array([0, 0, 0, 1, 1, 1, 1, 0]) * 0.6 + 0.2 + rng.uniform(-0.2, 0.2, 8)
        quad = (corners * decal.width).tolist()
        return np.asarray(decal.transform((size, size), Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)) / 255
    noise = sum(rng.uniform(0, 0.15) * _sample_noise_image(rng, cell_count, size) for cell_count in (6, 24, 90))
    return sample_color(rng) * (1 + noise)


def _sample_cluttered_background(
    texture_bank: TextureBank, distractors: list[Pixels], rng: Generator, size: int
) -> Floats:
    """Return (size, size, 3) RGB in [0, 1]: a patterned wall and table, with up to six RGBA `distractors`."""
    background = _sample_plain_background(rng, size)
    for first_row in (0, int(size * rng.uniform(0.3, 0.8))):
        pattern = _sample_pattern(texture_bank, rng, size)
        background[first_row:] += rng.uniform(0.5, 1) * (pattern - background)[first_row:]
    image = Image.fromarray(to_pixels(background))
    for index in rng.integers(len(distractors), size=rng.integers(0, 7)) if distractors else ():
        distractor_size = int(size * rng.uniform(0.12, 0.4))
        distractor = Image.fromarray(distractors[index]).resize((distractor_size, distractor_size))
        corner = (rng.uniform(0, [size, 0.7 * size]) - distractor_size / 2).astype(int)
        image.paste(distractor, tuple(corner.tolist()), distractor)
    blur = rng.uniform(0.3, 2.5)
    return gaussian_filter(np.asarray(image) / 255, (blur, blur, 0))


def _render_ground_shadow(renderer: SampleRenderer, camera: Camera, rng: Generator) -> Floats:
    """Return the (height, width, 1) fraction of light that reaches the ground plane under the prop."""
    coarse_camera = camera.with_size(camera.width // 4, camera.height // 4)
    rays = coarse_camera.compute_rays(coarse_camera.get_pixel_centers())
    depths = (renderer.mesh.bounds[0, 2] - 0.003 - camera.position[2]) / np.minimum(rays[..., 2], -1e-3)
    ground_points = camera.position + rays * np.abs(depths)[..., None]
    sun, softness = [*rng.normal(0, 0.5, 2), 1], rng.uniform(0.03, 0.5)
    occlusions = [
        renderer.ray_caster.cast_rays(ground_points, rng.normal(sun, softness, rays.shape)).hit
        for _ in range(SHADOW_SAMPLE_COUNT)
    ]
    blurred = Image.fromarray(gaussian_filter(np.mean(occlusions, axis=0, dtype=np.float32), rng.uniform(0.5, 2)))
    shadow = np.asarray(blurred.resize((camera.width, camera.height), Image.Resampling.BILINEAR))
    return 1 - rng.uniform(0.15, 0.85) * shadow[..., None]


def render_mask_sample(
    renderer: SampleRenderer, distractors: list[Pixels], is_cluttered: bool, rng: Generator, size: int = COMPOSITE_SIZE
) -> tuple[Pixels, Pixels]:
    """Return the (size, size, 3) JPEG-compressed composite and the (size, size, 4) foreground alone.

    distractors: RGBA images of other props, which go into the background if `is_cluttered`.
    """
    fill = rng.uniform(0.5, 0.98)
    camera = sample_camera(renderer.mesh, rng, fill, size)
    x, y = rng.uniform(-1, 1, 2) * (1 - fill) * size / 2
    camera = camera.crop_window((x, y, x + size, y + size), size, size)
    foreground = renderer.render_image(camera, renderer.ray_caster.cast_camera_rays(camera), rng)
    if is_cluttered:
        background = _sample_cluttered_background(renderer.texture_bank, distractors, rng, size)
    else:
        background = _sample_plain_background(rng, size)
    if rng.random() < 0.7:
        background = background * _render_ground_shadow(renderer, camera, rng)
    alpha = foreground[..., 3:].astype(np.float64) / 255
    composite: Floats = foreground[..., :3] * (alpha / 255) + background * (1 - alpha)
    composite += rng.normal(0, rng.uniform(0, 0.12) ** 2, composite.shape)
    stream = io.BytesIO()
    Image.fromarray(to_pixels(composite)).save(stream, "JPEG", quality=int(rng.integers(70, 100)))
    return np.asarray(Image.open(stream)), foreground
