"""Baking a source surface into the texture maps of a simplified mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, Pixels, to_pixels
from actr.core.assets import ExportSettings
from actr.core.geometry.color import to_srgb
from actr.core.mesh import Mesh
from actr.core.texturing.correspondence import match_texels
from actr.core.texturing.image_filters import sample_bilinear
from actr.core.texturing.lighting import Lighting, compute_occlusion, estimate_lighting, trace_visibility
from actr.core.texturing.texels import SurfaceTexels
from actr_render.asset.shading import encode_tangent_normals
from actr_render.asset.source import SourceSurface

OCCLUSION_DOWNSCALE, MAX_OCCLUSION_SIZE = 4, 512
"""Rays are traced on a map that is this many times smaller than the texture, and at most this large."""
LIGHTING_SAMPLE_COUNT = 12_000
MIN_SEARCH_DISTANCE = 0.03


@dataclass(frozen=True, eq=False)
class TextureMaps:
    """Square maps of one size, extended past the UV islands. Row 0 is at v = 1."""

    base_color: Pixels
    """sRGB; RGBA if any of the surface is transparent, else RGB."""
    lit_color: Pixels | None
    """The color before de-lighting; None if it was not de-lit."""
    normal: Pixels
    occlusion_roughness_metallic: Pixels
    """One linear value per channel, in glTF's layout."""


def estimate_source_lighting(source: SourceSurface) -> Lighting:
    faces, barycentrics = source.mesh.sample_surface(LIGHTING_SAMPLE_COUNT)
    samples = source.sample_properties(faces, barycentrics)
    visibility = trace_visibility(source.mesh, faces, barycentrics, np.arange(len(faces)) % 4)
    points = source.mesh.compute_points(faces, barycentrics)
    return estimate_lighting(samples.colors, points, samples.normals, visibility, samples.seen_fractions)


def _bake_occlusion(
    source: SourceSurface, texels: SurfaceTexels, search_distance: float, lighting: Lighting | None
) -> Floats:
    """Return (n, 2) for the n `texels`: the ambient occlusion, and the shadowing under `lighting` (1 without)."""
    size = min(texels.width // OCCLUSION_DOWNSCALE, MAX_OCCLUSION_SIZE)
    coarse = SurfaceTexels.from_mesh(texels.mesh, size, size)
    faces, barycentrics = match_texels(coarse, source.mesh, search_distance)
    rows, columns = np.divmod(coarse.indices, size)
    visibility = trace_visibility(source.mesh, faces, barycentrics, 2 * (rows % 2) + columns % 2)
    normals = source.mesh.normals[faces]
    shadowing = lighting.compute_shadowing(visibility, normals) if lighting else np.ones(len(faces))
    image = np.zeros((size + 2, size + 2, 3))
    image[rows + 1, columns + 1] = np.column_stack(
        [compute_occlusion(visibility, normals), shadowing, np.ones(len(faces))]
    )
    # This kernel gives the four ray quadrants equal weight. The third channel normalizes it at island borders.
    image = image[:-2] + 2 * image[1:-1] + image[2:]
    image = (image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:])[rows, columns]
    image = coarse.to_image((image[:, :2] / image[:, 2:]).astype(np.float32))
    rows, columns = np.divmod(texels.indices, texels.width)
    return sample_bilinear(image, (np.column_stack([columns, rows]) + 0.5) * (size / texels.width))


def bake_maps(
    source: SourceSurface, mesh: Mesh, deviation: float, size: int, lighting: Lighting | None, settings: ExportSettings
) -> TextureMaps:
    """Bake `source` into maps of `size` texels a side over the UVs of `mesh`, which is about `deviation` from it.

    lighting: what to remove from the base color. settings: supplies the roughness and metallic overrides.
    """
    texels, search_distance = SurfaceTexels.from_mesh(mesh, size, size), max(3 * deviation, MIN_SEARCH_DISTANCE)
    samples = source.sample_properties(*match_texels(texels, source.mesh, search_distance))
    occlusion, shadowing = _bake_occlusion(source, texels, search_distance, lighting).T
    for values, override in ((samples.roughness, settings.roughness), (samples.metallic, settings.metallic)):
        if override is not None:
            values[:] = override
    channels = [to_srgb(samples.colors), samples.alpha, encode_tangent_normals(texels, samples.normals)]
    channels += [occlusion, samples.roughness, samples.metallic]
    if lighting:
        albedo = lighting.remove_shading(samples.colors, samples.normals, shadowing, occlusion, samples.seen_fractions)
        channels += [channels[0]]
        channels[0] = to_srgb(albedo)
    image = texels.to_image(np.column_stack([to_pixels(values) for values in channels]))
    base_color = image[..., :4] if image[..., 3].min() < 250 else image[..., :3]
    return TextureMaps(base_color, image[..., 10:] if lighting else None, image[..., 4:7], image[..., 7:10])
