"""NeuS (Wang et al. 2021): its volume rendering and its losses, on a sparse grid instead of its networks.

It starts from the stereo result, so only the voxels near that surface are stored, and each ray is sampled once.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn import functional

from actr.core.arrays import Floats, compute_dot, normalize_vectors
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views
from actr.core.mesh import CUBE_CORNERS, Mesh
from actr.core.progress import Progress, track_progress
from actr.core.runtime.threads import map_in_threads
from actr.imaging.view_selection import resample_views
from actr.meshing.volume import TRUNCATION, SdfVolume
from actr.models.device import get_device
from actr.reconstruct import stereo

STEP_COUNT, RAYS_PER_STEP, SAMPLES_PER_RAY = 1200, 4096, 14
SAMPLE_SPACING, BAND_RADIUS = 0.7, 2.5
"""In voxels: the distance between a ray's samples, and their largest distance from the surface."""
COLOR_WARMUP_FRACTION = 0.12
"""Of the steps, in which only the colors are optimized."""
MASK_WEIGHT, EIKONAL_WEIGHT, CURVATURE_WEIGHT = 0.1, 0.1, 0.5
INITIAL_SHARPNESS, FINAL_SHARPNESS = 4, 8
"""NeuS's s, for distances in voxels."""
SDF_LEARNING_RATE, COLOR_LEARNING_RATE = 0.04, 0.03


def compute_section_weights(distances: Tensor, sharpness: float) -> Tensor:
    """Return NeuS's (rays, samples - 1) rendering weights for (rays, samples) signed `distances`."""
    cdf = torch.sigmoid(sharpness * distances)
    opacity = ((cdf[:, :-1] - cdf[:, 1:] + 1e-5) / (cdf[:, :-1] + 1e-5)).clamp(0, 1)
    return opacity * functional.pad(1 - opacity[:, :-1] + 1e-7, (1, 0), value=1).cumprod(dim=1)


def _redistance_volume(volume: SdfVolume, surface: Mesh) -> SdfVolume:
    """Return `volume`, padded, with unit gradient about its zero level `surface`."""
    on_surface = np.zeros(volume.sdf.shape, bool)
    on_surface[tuple(volume.locate_voxels(surface.vertices).T)] = True
    band_indices = np.flatnonzero(ndimage.maximum_filter(on_surface, 2 * TRUNCATION + 1))
    points = volume.compute_points(band_indices)
    vertex_distances, nearest = cKDTree(surface.vertices, balanced_tree=False).query(points, workers=-1)
    plane_distances = compute_dot(points - surface.vertices[nearest], surface.vertex_normals[nearest])
    sdf = np.copysign(np.float32(TRUNCATION), volume.sdf)
    signed_distances = np.copysign(vertex_distances, sdf.reshape(-1)[band_indices])
    sdf.reshape(-1)[band_indices] = (
        np.where(vertex_distances < 1.5 * volume.voxel_size, plane_distances, signed_distances) / volume.voxel_size
    )
    return replace(
        volume,
        sdf=np.pad(sdf.clip(-TRUNCATION, TRUNCATION), 2, constant_values=TRUNCATION),
        origin=volume.origin - 2 * volume.voxel_size,
    )


def _sample_rays(view: View, volume: SdfVolume, band: RayCaster) -> tuple[Floats, Floats]:
    """Return (rays, SAMPLES_PER_RAY, 3) grid positions and (rays, 4) RGBA for the pixels whose rays hit `band`."""
    camera = view.camera
    rays = normalize_vectors(camera.compute_rays(camera.get_pixel_centers()))
    hits = band.cast_rays(camera.position, rays)
    rays = rays[hits.hit]
    positions = (camera.position - volume.origin + hits.distances[:, None] * rays) / volume.voxel_size
    positions = positions.astype(np.float32)
    samples, max_index = np.repeat(positions[:, None], SAMPLES_PER_RAY, axis=1), np.array(volume.sdf.shape) - 2
    active_indices = np.arange(len(positions))
    while len(active_indices):
        distances = volume.sdf[tuple(np.round(positions[active_indices]).astype(int).T)]
        in_band = active_indices[distances < BAND_RADIUS]
        # A grazing ray passes more positions than it has samples. The last ones, where it enters, are kept.
        samples[in_band] = np.concatenate([samples[in_band, 1:], positions[in_band, None]], axis=1)
        steps = np.where(distances < TRUNCATION, SAMPLE_SPACING, 2).astype(np.float32)
        positions[active_indices] += rays[active_indices] * steps[:, None]
        advanced = positions[active_indices]
        # A ray ends well inside the surface, or before it leaves a thin part.
        next_distances = volume.sdf[tuple(np.round(advanced).astype(int).clip(0, max_index).T)]
        is_leaving = (distances < 0) & (next_distances > distances + 0.3)
        is_in_grid = ((advanced > 1) & (advanced < max_index)).all(axis=1)
        active_indices = active_indices[(distances > 0.5 - BAND_RADIUS) & ~is_leaving & is_in_grid]
    return samples, view.image[hits.hit] / np.float32(255)


class _SparseField:
    """Distances and colors of the voxels near the surface. Row 0 stands for the exterior and row 1 for the interior."""

    def __init__(self, volume: SdfVolume) -> None:
        self._volume, sdf = volume, torch.from_numpy(volume.sdf).to(get_device()).flatten()
        stored_indices, self._rows = (sdf.abs() < TRUNCATION).nonzero()[:, 0], (sdf < 0).long()
        self._rows[stored_indices] = torch.arange(2, len(stored_indices) + 2, device=get_device())
        self._strides = torch.tensor(volume.sdf.strides, device=get_device()) // volume.sdf.itemsize
        # The SDF has a true crease in the middle of a thin wall, and smoothing that would thicken the wall.
        is_crease = torch.from_numpy(np.abs(ndimage.laplace(volume.sdf)) > 0.7).to(get_device()).flatten()
        self.regularized_indices = ((sdf.abs() < BAND_RADIUS - 0.3) & ~is_crease).nonzero()[:, 0]
        self.distances = sdf[stored_indices].requires_grad_()
        self.colors = torch.full((len(stored_indices) + 2, 3), 0.5, device=get_device(), requires_grad=True)

    def _get_row_distances(self) -> Tensor:
        return torch.cat([self.distances.new_tensor([TRUNCATION, -TRUNCATION]), self.distances])

    def interpolate_values(self, positions: Tensor) -> Tensor:
        """Return the (..., 4) trilinear distance and RGB at (..., 3) grid `positions`."""
        corners = (torch.from_numpy(CUBE_CORNERS).to(get_device()) * self._strides).sum(-1)
        cells = positions.floor()
        fractions = (positions - cells).flatten(0, -2).unbind(-1)
        x, y, z = (torch.stack([1 - fraction, fraction], dim=-1) for fraction in fractions)
        weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1)
        rows = self._rows[(cells.long() * self._strides).sum(-1).reshape(-1, 1) + corners]
        values = torch.cat([self._get_row_distances()[:, None], self.colors], dim=1).index_select(0, rows.flatten())
        return (values.unflatten(0, (-1, 8)) * weights[..., None]).sum(dim=1).unflatten(0, positions.shape[:-1])

    def compute_regularization(self, voxel_indices: Tensor) -> Tensor:
        """Return the eikonal loss plus a curvature loss, which replaces the smoothness of a network."""
        rows = self._rows[voxel_indices[:, None] + torch.cat([self._strides, -self._strides, self._strides[:1] * 0])]
        stencil = self._get_row_distances().index_select(0, rows.flatten()).unflatten(0, (-1, 7))
        after, before, center = stencil.split(3, dim=1)
        gradient_norm = (((after - before) / 2).square().sum(dim=1) + 1e-8).sqrt()
        curvature = (after + before - 2 * center).square().sum(dim=1)
        return (EIKONAL_WEIGHT * (gradient_norm - 1).square() + CURVATURE_WEIGHT * curvature).mean()

    def to_volume(self) -> SdfVolume:
        sdf = self._get_row_distances().detach()[self._rows].reshape(self._volume.sdf.shape)
        return replace(self._volume, sdf=sdf.cpu().numpy())


def _compute_rendering_loss(samples: Tensor, targets: Tensor, sharpness: float) -> Tensor:
    """Compare (rays, SAMPLES_PER_RAY, 4) distance and RGB `samples` with (rays, 4) RGBA `targets`."""
    weights = compute_section_weights(samples[..., 0], sharpness)
    rendered = (weights[..., None] * (samples[:, 1:, 1:] + samples[:, :-1, 1:]) / 2).sum(dim=1)
    opacity, alpha = weights.sum(dim=1).clamp(1e-3, 1 - 1e-3), targets[:, 3]
    # Color is normalized by opacity. Otherwise the soft silhouette renders too dark, and the surface grows.
    color_loss = (rendered / weights.sum(dim=1, keepdim=True).clamp(min=0.1) - targets[:, :3]).abs().sum(dim=1)
    return (color_loss * (alpha > 0.99)).mean() + MASK_WEIGHT * functional.binary_cross_entropy(opacity, alpha)


def refine_volume(volume: SdfVolume, views: Views, progress: Progress, step_count: int = STEP_COUNT) -> SdfVolume:
    """Optimize `volume` for `step_count` steps so that it renders as `views`."""
    surface = volume.extract_surface()
    volume = _redistance_volume(volume, surface)
    band = RayCaster(replace(volume, sdf=volume.sdf - BAND_RADIUS).extract_surface(0))
    resampled = resample_views(views.items, surface, 0.8 * volume.voxel_size)
    view_samples = map_in_threads(lambda view: _sample_rays(view, volume, band), resampled)
    positions, targets = (
        torch.from_numpy(np.concatenate(arrays)).to(get_device()) for arrays in zip(*view_samples, strict=True)
    )
    field, generator = _SparseField(volume), torch.Generator().manual_seed(0)
    groups = [{"params": [field.distances], "eps": 1e-6}, {"params": [field.colors], "eps": 1e-12}]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    for step in track_progress(range(step_count), "Fitting NeuS", progress):
        fraction = step / step_count
        optimizer.param_groups[0]["lr"] = SDF_LEARNING_RATE * (fraction > COLOR_WARMUP_FRACTION) * (1 - fraction)
        optimizer.param_groups[1]["lr"] = COLOR_LEARNING_RATE * (1 - fraction) ** 2
        ray_indices = torch.randint(len(positions), (RAYS_PER_STEP,), generator=generator)
        draws = torch.randint(len(field.regularized_indices), (4 * RAYS_PER_STEP,), generator=generator)
        sharpness = INITIAL_SHARPNESS + fraction * (FINAL_SHARPNESS - INITIAL_SHARPNESS)
        optimizer.zero_grad()
        loss = _compute_rendering_loss(
            field.interpolate_values(positions[ray_indices]), targets[ray_indices], sharpness
        )
        (loss + field.compute_regularization(field.regularized_indices[draws])).backward()
        optimizer.step()
    return field.to_volume()


def reconstruct_surface(views: Views, seed: int, progress: Progress) -> Mesh:
    return refine_volume(stereo.carve_volume(views, progress), views, progress).extract_surface()
