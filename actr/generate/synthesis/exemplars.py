"""Views prepared as sources of texture: shading removed, and each pixel rated for reuse."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from actr.core.arrays import Bools, Floats, compute_dot, compute_norm, normalize_vectors
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.core.texturing.image_filters import erode_mask, extend_image, sample_bilinear
from actr.core.texturing.projection import remove_fringe

MAP_SIZE = 192
"""Side of the feature maps, which span the mesh's silhouette."""
DEPTH_STEP = 0.04
"""A larger depth difference between adjacent map pixels is an occluding edge, in longest sides."""
SHADING_RANGE = 0.45
"""The largest natural logarithm by which shading is corrected."""
RIM_WIDTH = 7
"""The band inside the silhouette whose materials continue to the hidden side, in map pixels."""
MATERIAL_DISTANCE, FEATURE_DISTANCE = 0.09, 0.18
"""Saliency rises from 0 to 1 between these distances in color and height from the pixels of that band."""

COLOR, APPEARANCE, NORMAL, DEPTH, DEFECT, SALIENCY = slice(0, 3), slice(3, 7), slice(7, 10), 10, 11, 12
"""Channels of `Exemplar.features`. APPEARANCE is the local mean color and contrast."""


@dataclass(frozen=True, eq=False)
class Exemplar:
    camera: Camera
    albedo: Floats
    """(height, width, 3): the image without its fringe and its directional shading."""
    map_camera: Camera
    features: Floats
    """(MAP_SIZE, MAP_SIZE, 13). DEFECT and SALIENCY are 0 where a pixel may be copied, and 1 where it may not."""

    @classmethod
    def from_view(cls, ray_caster: RayCaster, view: View, exposure_gains: Floats) -> Exemplar | None:
        """Analyze an RGBA `view` of a mesh whose longest side is 1, with its colors scaled by (3) `exposure_gains`.

        Returns None if the view shows too little of the mesh.
        """
        mesh, camera, image = ray_caster.mesh, view.camera, remove_fringe(view.image)
        corners = np.clip(camera.project_points(mesh.vertices)[0], 0, (camera.width, camera.height))
        center, radius = (corners.min(axis=0) + corners.max(axis=0)) / 2, 0.53 * np.ptp(corners, axis=0).max() + 1
        left, top, right, bottom = np.concatenate([center - radius, center + radius]).tolist()
        map_camera = camera.crop_window((left, top, right, bottom), MAP_SIZE, MAP_SIZE)
        scale = 2 * radius / MAP_SIZE
        pixels = (map_camera.get_pixel_centers() * scale + (left, top)).reshape(-1, 2)

        def resample_to_map(values: Floats) -> Floats:
            box_size = max(round(scale), 1) | 1
            blurred = ndimage.uniform_filter(values, (box_size, box_size, 1))
            return sample_bilinear(blurred, pixels).reshape(MAP_SIZE, MAP_SIZE, -1)

        hits = ray_caster.cast_camera_rays(map_camera)
        is_in_frame = ((pixels > 0) & (pixels < (camera.width, camera.height))).all(axis=1).reshape(hits.hit.shape)
        is_opaque = sample_bilinear(view.image, pixels)[:, 3].reshape(hits.hit.shape) > 200
        mask = hits.hit & is_opaque & is_in_frame
        if mask.sum() < 20:
            return None
        colors = extend_image(image, image[..., 3] > 0, 24)[..., :3] * (exposure_gains / np.float32(255))
        rays = map_camera.compute_rays(map_camera.get_pixel_centers())
        depths = hits.scatter_values(hits.distances)
        normals = hits.scatter_values(mesh.normals[hits.faces].astype(np.float32))
        normals = normalize_vectors(blur_masked(normals, mask, 1.5))

        log_shading = estimate_log_shading(resample_to_map(colors), normals, mask)
        inverse_pixels = ((camera.get_pixel_centers() - np.array([left, top], np.float32)) / np.float32(scale)).reshape(
            -1, 2
        )
        gains = sample_bilinear(np.exp(-log_shading)[..., None], inverse_pixels).reshape(*colors.shape[:2], 1)
        albedo = np.minimum(colors * gains, 1)
        map_colors = resample_to_map(albedo)
        mean_colors = blur_masked(map_colors, mask, 3)
        details = compute_norm(map_colors - blur_masked(map_colors, mask, 1.2))[..., None]
        appearance = np.dstack([mean_colors, 2.5 * blur_masked(details, mask, 3)])

        is_edge = ndimage.maximum_filter(depths, 3) - ndimage.minimum_filter(depths, 3) > DEPTH_STEP
        cosines = np.abs(compute_dot(normals, normalize_vectors(rays)))
        defects = np.where(mask, np.maximum(0.5 * is_edge, np.clip((0.5 - cosines) / 0.5, 0, 1)), 1)
        heights = map_camera.position[2] + depths * rays[..., 2]
        saliency = compute_saliency(map_colors, heights, mask)
        features = np.dstack([map_colors, appearance, normals, depths, defects, saliency]).astype(np.float32)
        return cls(camera, albedo, map_camera, features)


def blur_masked(values: Floats, mask: Bools, sigma: float) -> Floats:
    """Gaussian blur of (height, width, channels) `values` that reads only the pixels of `mask`."""
    weights = mask[..., None].astype(np.float32)
    sums = ndimage.gaussian_filter(np.dstack([values * weights, weights]), (sigma, sigma, 0), truncate=3)
    return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6)


def estimate_log_shading(colors: Floats, normals: Floats, mask: Bools) -> Floats:
    """Return the (height, width) logarithm of a directional light's shading, with a median of 0 inside `mask`.

    The light is fitted to pairs of pixels of equal chromaticity, which probably share an albedo.
    """
    random = np.random.default_rng(0)
    pairs = random.choice(np.flatnonzero(mask), (2, 8000))
    log_colors = np.log(colors.reshape(-1, 3)[pairs] + 0.04)
    log_ratios = log_colors[0] - log_colors[1]
    differences = log_ratios.mean(axis=1)
    similarities = np.exp(-((log_ratios - differences[:, None]) ** 2).sum(axis=1) / 0.1**2)
    normal_differences = np.subtract(*normals.reshape(-1, 3)[pairs])
    light = np.zeros(3)
    for tolerance in (0.4, 0.25, 0.15, 0.1, 0.1):
        weights = similarities / (1 + ((differences - normal_differences @ light) / tolerance) ** 2) ** 2
        weighted = normal_differences.T * weights
        regularizer = (0.02 * weights.sum() + 1e-6) * np.eye(3)
        light = np.linalg.solve(weighted @ normal_differences + regularizer, weighted @ differences)
    log_shading = normals @ light.astype(np.float32)
    log_shading = np.clip(log_shading - np.median(log_shading[mask]), -SHADING_RANGE, SHADING_RANGE)
    return extend_image(log_shading, mask)


def compute_saliency(colors: Floats, heights: Floats, mask: Bools) -> Floats:
    """Return (height, width) values from 0 for a material to 1 for a feature such as an eye, a dial or a highlight.

    A material that continues around the prop reaches the silhouette at about the same height; a feature does not.
    """
    mean_colors = blur_masked(colors, mask, 1.5)
    luminance = mean_colors.mean(axis=2, keepdims=True)
    descriptors = np.dstack([1.5 * (mean_colors - luminance), luminance, 0.6 * heights])
    is_rim = mask & ~erode_mask(np.pad(ndimage.binary_fill_holes(mask), 1), RIM_WIDTH)[1:-1, 1:-1]
    rim_descriptors = descriptors[is_rim][:: 1 + is_rim.sum() // 2000]
    distances = np.zeros(mask.shape)
    distances[mask] = cKDTree(rim_descriptors).query(descriptors[mask], [min(8, len(rim_descriptors))])[0][:, 0]
    saliency = np.clip((distances - MATERIAL_DISTANCE) / (FEATURE_DISTANCE - MATERIAL_DISTANCE), 0, 1)
    # Closing joins the parts of a feature, such as two eyes and a beak, and dilation adds its outline.
    return ndimage.gaussian_filter(ndimage.grey_dilation(ndimage.grey_closing(saliency, 11), 5), 1.5)
