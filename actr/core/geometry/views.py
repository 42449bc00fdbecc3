"""Posed views, and ray-cast images of a mesh: plain renders and depth slices."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, Pixels, normalize_vectors, to_pixels
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster, RayHits
from actr.core.mesh import Mesh

SLAB_COUNT = 4


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    image: Pixels
    """RGBA, of the camera's size."""
    source_file: str | None = None
    """Name of the input file that the image came from; for a video, `NAME#FRAME_INDEX`."""


@dataclass(frozen=True, eq=False)
class Views:
    items: tuple[View, ...]
    warnings: tuple[str, ...] = ()
    """What was estimated or discarded while loading."""
    floor_height: float | None = None
    """World z of the plane that the prop stands on, if known. Nothing below it is reconstructed."""


def shade_hits(mesh: Mesh, camera: Camera, hits: RayHits, albedo: Floats | float = 0.8) -> Pixels:
    """Return the RGBA image of n `hits` with (n, 3) or uniform `albedo`, under a light fixed to `camera`."""
    light = normalize_vectors(camera.pose[:3, :3] @ np.array([-0.3, 0.5, 1.0]))
    colors = np.ones((len(hits.faces), 4))
    colors[:, :3] = albedo * (0.45 + 0.55 * np.abs(mesh.normals[hits.faces] @ light))[:, None]
    return hits.scatter_values(to_pixels(colors))


def render_view(ray_caster: RayCaster, camera: Camera) -> Pixels:
    """Return the RGBA image of the unlit base color from `camera`, or a shaded gray one without a material."""
    hits = ray_caster.cast_camera_rays(camera)
    if ray_caster.mesh.material is None:
        return shade_hits(ray_caster.mesh, camera, hits)
    return hits.scatter_values(
        np.pad(ray_caster.mesh.sample_colors(hits.faces, hits.barycentrics), ((0, 0), (0, 1)), constant_values=255)
    )


def compute_slab_depths(mesh: Mesh, camera: Camera) -> Floats:
    """Return (SLAB_COUNT + 1) evenly spaced depths that span `mesh` along the axis of `camera`."""
    depths = -camera.to_local(mesh.vertices)[:, 2]
    return np.linspace(depths.min(), depths.max(), SLAB_COUNT + 1)


def render_slices(ray_caster: RayCaster, camera: Camera) -> Pixels:
    """Return (SLAB_COUNT, height, width, 4) gray renders of each depth slab, nearest first, with open cuts."""
    rays = camera.compute_rays(camera.get_pixel_centers())
    # The margin keeps faces that lie in the first or the last plane, as a cube's do.
    margins = 1e-4 * ray_caster.mesh.size * np.linspace(-1, 1, SLAB_COUNT + 1)
    depths = compute_slab_depths(ray_caster.mesh, camera) + margins
    images = []
    for near, far in itertools.pairwise(depths):
        hits = ray_caster.cast_rays(camera.position + near * rays, rays)
        is_in_slab = hits.scatter_values(hits.distances <= far - near)
        images.append(shade_hits(ray_caster.mesh, camera, hits) * is_in_slab[..., None])
    return np.stack(images)


def _premultiply_alpha(image: Pixels) -> Floats:
    return np.multiply(image[..., :3], image[..., 3:], dtype=np.float64) / 255**2


def compute_psnr(image: Pixels, truth: Pixels) -> float:
    """Return the PSNR in decibels of RGBA `image` over black, on the pixels where `truth` has nonzero alpha."""
    errors = (_premultiply_alpha(image) - _premultiply_alpha(truth))[truth[..., 3] > 0]
    return -10 * math.log10(max(float((errors**2).mean()), 1e-12)) if len(errors) else math.inf
