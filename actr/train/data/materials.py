"""Random materials and lighting for training images, so that the heads learn shape and not one appearance."""

from __future__ import annotations

import colorsys
import string
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter, map_coordinates

from actr.core.arrays import Floats, Pixels, compute_dot, normalize_vectors, to_pixels
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster, RayHits
from actr.core.mesh import Mesh
from actr.meshing.surface import label_components

DECAL_SIZE = 256
NOISE_SIZE = 64
MAX_INTERPOLATED_FREQUENCY = 130
"""Above this, a noise voxel is about a pixel wide, so the nearest voxel is used."""
LIGHT_DISTANCE = 10.0
"""Far outside a prop, whose longest side is 1."""
MESH_COLOR_PROBABILITY = 0.75
"""How often a mesh with a texture or vertex colors is rendered with them, and not with a random material."""


def sample_color(rng: Generator) -> Floats:
    """Return (3,) RGB in [0, 1]. About a third of the colors are nearly gray."""
    saturation = rng.uniform(0, 0.15) if rng.random() < 0.35 else rng.uniform(0.15, 0.95)
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation, 0.08 + 0.92 * rng.random() ** 0.6))


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def draw_decal(rng: Generator) -> Pixels:
    """Return a (DECAL_SIZE, DECAL_SIZE, 3) imitation of packaging: stripes, panels, spots and text."""
    background, *palette = (tuple(to_pixels(sample_color(rng)).tolist()) for _ in range(5))
    image = Image.new("RGB", (DECAL_SIZE, DECAL_SIZE), background)
    draw = ImageDraw.Draw(image)
    for _ in range(rng.integers(3, 36)):
        x, y = rng.integers(-20, DECAL_SIZE, 2).tolist()
        width, height = np.exp(rng.uniform(2, 4.8, 2)).tolist()
        color, kind = palette[rng.integers(len(palette))], rng.integers(8)
        if kind == 0:
            draw.rectangle((0, y, DECAL_SIZE, y + height / 2), color)
        elif kind == 1:
            draw.rectangle((x, y, x + width, y + height), color)
        elif kind == 2:
            draw.ellipse((x, y, x + width, y + width), color)
        elif kind == 3:
            draw.polygon((rng.normal([x, y], 25, (5, 2))).ravel().tolist(), color)
        else:
            font_size, characters = int(rng.choice([7, 10, 16, 26, 40])), list(string.ascii_letters + "    ")
            lines = ["".join(rng.choice(characters, 12)) for _ in range(1 + 24 // font_size)]
            draw.multiline_text((x - 30, y), "\n".join(lines), color, _load_font(font_size), spacing=1)
    return np.asarray(image)


class TextureBank:
    """Decals and a noise volume, which are slow to generate and so are shared by many samples."""

    def __init__(self, textures: list[Pixels], rng: Generator, decal_count: int = 150) -> None:
        """Draw `decal_count` decals, and add up to a third as many crops of the RGB `textures`."""
        self.decals = [draw_decal(rng) for _ in range(decal_count)]
        for index in rng.permutation(len(textures))[: decal_count // 3]:
            atlas = Image.fromarray(textures[index])
            # Atlases fill from the top left, and leave the rest black.
            crop_box = (0, 0, atlas.width / 2, atlas.height / 2)
            self.decals.append(np.asarray(atlas.resize((DECAL_SIZE, DECAL_SIZE), box=crop_box)))
        noise = gaussian_filter(rng.standard_normal((NOISE_SIZE,) * 3, np.float32), 2.5, mode="wrap")
        self._noise = noise / noise.std()

    def sample_noise(self, points: Floats, frequency: float, rng: Generator) -> Floats:
        """Return (n,) smooth values of deviation 1 at (n, 3) `points`. `frequency` is in voxels per unit length."""
        anisotropy = np.exp(rng.normal(0, 0.4, 3))
        coordinates = (points * (frequency * anisotropy) + rng.uniform(0, NOISE_SIZE, 3)).T
        if frequency < MAX_INTERPOLATED_FREQUENCY:
            return map_coordinates(self._noise, coordinates % NOISE_SIZE, order=1, mode="grid-wrap")
        return self._noise[tuple(coordinates.astype(np.int32) % NOISE_SIZE)]

    def project_decal(self, points: Floats, normals: Floats, rng: Generator) -> Floats:
        """Return (n, 3) RGB in [0, 1] of a random decal, box-projected onto (n, 3) `points` with (n, 3) `normals`."""
        decal = self.decals[rng.integers(len(self.decals))]
        axis = np.abs(normals).argmax(axis=1)
        u = np.where(axis == 0, points[:, 1], points[:, 0])
        v = -np.where(axis == 2, points[:, 1], points[:, 2])
        scale, offsets = DECAL_SIZE * rng.uniform(0.5, 1.6), rng.uniform(0, DECAL_SIZE, (2, 3)) + 4 * DECAL_SIZE
        rows, columns = (np.stack([v, u]) * scale + offsets[:, axis]).astype(int) % DECAL_SIZE
        return decal[rows, columns][:, rng.permutation(3)] / np.float32(255)


class SampleRenderer:
    """Renders one mesh, centered and with a longest side of 1, with a new material and lighting in each image."""

    def __init__(self, mesh: Mesh, texture_bank: TextureBank) -> None:
        self.mesh, self.texture_bank, self.ray_caster = mesh, texture_bank, RayCaster(mesh)
        self._component_labels = label_components(mesh)

    def _sample_albedo(self, hits: RayHits, points: Floats, normals: Floats, rng: Generator) -> Floats:
        """Return (hit_count, 3) RGB: the mesh's own colors, or a color per component with decals, bands and noise."""
        bank, has_colors = self.texture_bank, self.mesh.material is not None or self.mesh.vertex_colors is not None
        if has_colors and rng.random() < MESH_COLOR_PROBABILITY:
            return self.mesh.sample_colors(hits.faces, hits.barycentrics)[:, rng.permutation(3)] / np.float32(255)
        palette = np.array([sample_color(rng) for _ in range(rng.integers(1, 6))], np.float32)
        component_colors = palette[rng.integers(len(palette), size=self._component_labels.max() + 1)]
        albedo = component_colors[self._component_labels[hits.faces]]
        is_box = np.abs(normals).max(axis=1).mean() > 0.95
        if rng.random() < (0.55 if is_box else 0.25):
            in_band = np.abs(points[:, 2] - rng.normal(0, 0.1)) < rng.uniform(0.15, 1.2)
            albedo[in_band] = bank.project_decal(points, normals, rng)[in_band]
        for _ in range(rng.poisson(0.9)):
            if rng.random() < 0.6:
                pattern = bank.sample_noise(points, np.exp(rng.uniform(3, 4.8)), rng) - rng.uniform(0, 1.3)
            else:
                axis = rng.choice(3, p=[0.15, 0.15, 0.7])
                pattern = 10 * (rng.uniform(0.02, 0.2) - np.abs(points[:, axis] - rng.uniform(-0.5, 0.5)))
            opacity = np.clip(pattern * rng.uniform(1, 12), 0, 1)[:, None]
            albedo = albedo + opacity * (sample_color(rng) - albedo)
        for frequency in (50, 250):
            albedo = albedo * (1 + 0.12 * rng.random() ** 3 * bank.sample_noise(points, frequency, rng))[:, None]
        return albedo

    def _sample_lighting(
        self, points: Floats, face_normals: Floats, normals: Floats, camera: Camera, rng: Generator
    ) -> tuple[Floats, Floats]:
        """Return the (n,) diffuse factor and the (n,) specular term at (n, 3) `points` with shading `normals`."""
        sun_in_camera = np.array([rng.uniform(-1, 1), rng.uniform(-0.2, 1), rng.uniform(0, 1)])
        sun = normalize_vectors(sun_in_camera @ camera.pose[:3, :3].T)
        sun_strength, lambert = rng.uniform(0.1, 0.5), normals @ sun
        if rng.random() < 0.45:
            return 1 - sun_strength + sun_strength * lambert, np.zeros(len(points))
        probe = self.ray_caster.create_probe(points, face_normals)
        sees_sun = probe.compute_cosines_from(LIGHT_DISTANCE * (sun + rng.normal(0, 0.08, points.shape))) > 0
        sky_directions = normalize_vectors(face_normals + normalize_vectors(rng.normal(0, 1, points.shape)) * 0.98)
        sees_sky = probe.compute_cosines_from(LIGHT_DISTANCE * sky_directions) > 0
        ambient = (1 - rng.uniform(0, 0.3) * ~sees_sky) * (0.85 + 0.15 * normals[:, 2])
        halfway = normalize_vectors(sun + camera.pose[:3, 2])
        specular = rng.uniform(0, 0.8) ** 2 * (normals @ halfway).clip(0) ** np.exp(rng.uniform(2, 5.5))
        return (1.05 - sun_strength) * ambient + 1.4 * sun_strength * lambert.clip(0) * sees_sun, specular * sees_sun

    def render_image(self, camera: Camera, hits: RayHits, rng: Generator) -> Pixels:
        """Shade the `hits` of the pixel rays of `camera` as a (height, width, 4) RGBA image."""
        mesh = self.mesh
        points, face_normals = mesh.compute_points(hits.faces, hits.barycentrics), mesh.normals[hits.faces]
        smooth = normalize_vectors(mesh.interpolate_attribute(mesh.vertex_normals, hits.faces, hits.barycentrics))
        crease_cosine = 0.0 if mesh.material is not None else rng.uniform(0.8, 0.97)
        normals = np.where((compute_dot(smooth, face_normals) > crease_cosine)[:, None], smooth, face_normals)
        side = np.sign(compute_dot(face_normals, camera.position - points))[:, None]
        face_normals, normals = face_normals * side, normals * side
        bump_normals = normals
        if rng.random() < 0.3:
            frequency = np.exp(rng.uniform(4.3, 5.8))
            bumps = np.column_stack([self.texture_bank.sample_noise(points, frequency, rng) for _ in range(3)])
            bump_normals = normalize_vectors(normals + rng.uniform(0, 0.25) * bumps)
        diffuse, specular = self._sample_lighting(points, face_normals, bump_normals, camera, rng)
        colors = self._sample_albedo(hits, points, normals, rng) * diffuse[:, None] + specular[:, None]
        aliased = Image.fromarray(hits.scatter_values(to_pixels(np.column_stack([colors, np.ones(len(points))]))))
        # One ray per pixel leaves aliased edges, which no photograph has.
        blur = ImageFilter.GaussianBlur(rng.uniform(0.35, 0.65))
        return np.asarray(aliased.convert("RGBa").filter(blur).convert("RGBA"))
