"""Plane-sweep stereo: the depth map of a reference view, from the colors of its neighbors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from actr.core.arrays import Array, Bools, Floats, compute_dot, normalize_vectors
from actr.core.cameras import Camera
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.imaging.masks import dilate_colors, find_nearest_pixels
from actr.models.device import get_device

HIGH_PASS_WEIGHT = 6.0
"""Of the high-pass feature relative to each color channel."""
HALF_COST_DISTANCE = 0.18
"""The L1 feature distance that costs half of MAX_COST."""
MAX_COST = 1.0
ZERO_CONFIDENCE_COST = 0.75
WINDOW_SIZE = 5
SLOPE_PENALTY, JUMP_PENALTY, CARVING_PENALTY = 0.07, 1.8, 0.01
DISTINCT_COST_MARGIN = 0.04
"""A minimum this far under the mean cost is not an accident of a textureless surface."""


def _to_tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(get_device())


@dataclass(frozen=True, eq=False)
class StereoView:
    """A view prepared for matching, with the current surface rendered into it. Maps are (height, width)."""

    camera: Camera
    features: Tensor
    """(4, height, width): RGB, and a high-pass channel that survives a change of exposure."""
    mask: Bools
    depth: Floats
    """Of the current surface, extrapolated past the silhouette."""
    max_depth: Floats
    cosine: Floats
    """Of the angle between the ray and the surface normal."""

    @classmethod
    def from_view(cls, view: View, ray_caster: RayCaster, min_thickness: float) -> StereoView:
        """`max_depth` keeps each part of the caster's mesh `min_thickness` world units thick, unless it is thinner."""
        colors, camera, mesh = dilate_colors(view.image), view.camera, ray_caster.mesh
        gray = colors.mean(axis=0)
        high_pass = HIGH_PASS_WEIGHT * (gray - ndimage.gaussian_filter(gray, 2))
        rays = camera.compute_rays(camera.get_pixel_centers())
        hits = ray_caster.cast_rays(camera.position, rays)
        far_depth = float(np.linalg.norm(camera.position - mesh.center)) + 1.1 * mesh.radius
        exits = ray_caster.cast_rays(camera.position + far_depth * rays, -rays)
        normals = normalize_vectors(mesh.interpolate_attribute(mesh.vertex_normals, hits.faces, hits.barycentrics))
        exit_cosines = np.abs(compute_dot(mesh.normals[exits.faces], normalize_vectors(rays[exits.hit]))).clip(0.3)
        depth = hits.scatter_values(hits.distances)[find_nearest_pixels(hits.hit)]
        return cls(
            camera,
            _to_tensor(np.concatenate([colors, high_pass[None]])),
            hits.hit & (view.image[..., 3] > 127),
            depth,
            np.maximum(exits.scatter_values(far_depth - exits.distances - min_thickness / exit_cosines), depth),
            hits.scatter_values(np.abs(compute_dot(normals, normalize_vectors(rays[hits.hit])))),
        )


@dataclass(frozen=True, eq=False)
class DepthMap:
    camera: Camera
    depth: Floats
    """(height, width) in world units."""
    confidence: Floats
    """(height, width) from 0 to 1."""

    def compute_points(self) -> Floats:
        """Return (height, width, 3) world points."""
        rays = self.camera.compute_rays(self.camera.get_pixel_centers())
        return self.camera.position.astype(np.float32) + self.depth[..., None] * rays


def _reproject_depths(reference: StereoView, neighbor: StereoView, depths: Tensor) -> tuple[Tensor, Tensor]:
    """Project (levels, height, width) `depths` of `reference` into `neighbor`.

    Returns (levels, height, width, 2) coordinates from -1 to 1, and the depths in `neighbor`.
    """
    camera = neighbor.camera
    (fx, fy), (cx, cy) = camera.focal, camera.principal
    projection = np.array([[fx, 0, camera.width / 2 - cx], [0, -fy, camera.height / 2 - cy], [0, 0, -1]])
    projection[:2] /= np.array([[camera.width], [camera.height]]) / 2
    origin = projection @ camera.to_local(reference.camera.position)
    rays = reference.camera.compute_rays(reference.camera.get_pixel_centers())
    directions = _to_tensor(np.moveaxis(rays @ camera.pose[:3, :3] @ projection.T, -1, 0))
    x, y, z = (depths * directions[axis] + float(origin[axis]) for axis in range(3))
    return torch.stack([x.div_(z), y.div_(z)], dim=-1), z


def _sample_image(image: Tensor, coordinates: Tensor) -> Tensor:
    """Sample a (channels, rows, columns) `image` into (levels, channels, height, width)."""
    return functional.grid_sample(
        image.expand(len(coordinates), -1, -1, -1), coordinates, padding_mode="border", align_corners=False
    )


def _compute_costs(reference: StereoView, neighbor: StereoView, depths: Tensor) -> Tensor:
    """Return matching costs from 0 to MAX_COST for (levels, height, width) `depths`."""
    costs = []
    for chunk in depths.split(8):
        warped = _sample_image(neighbor.features, _reproject_depths(reference, neighbor, chunk)[0])
        distance = warped.sub_(reference.features).abs_().sum(dim=1)
        costs.append(distance.div_(distance + HALF_COST_DISTANCE))
    return torch.cat(costs)


def _apply_box_filter(values: Tensor, size: int) -> Tensor:
    """Average (levels, height, width) `values` over squares of `size` pixels."""
    for shape in ((size, 1), (1, size)):
        kernel = values.new_full((len(values), 1, *shape), 1 / size)
        values = functional.conv2d(values[None], kernel, padding=(shape[0] // 2, shape[1] // 2), groups=len(values))[0]
    return values


def _aggregate_scanlines(costs: Tensor) -> Tensor:
    """Run semi-global matching in both directions along the first axis of (rows, columns, levels) `costs`."""
    paths = torch.stack([costs, costs.flip(0)], dim=1)
    for previous, current in itertools.pairwise(paths):
        best = previous - previous.amin(dim=-1, keepdim=True)
        for shift in (1, 2):
            shifted = best + shift * SLOPE_PENALTY
            torch.minimum(best[..., shift:], shifted[..., :-shift], out=best[..., shift:])
            torch.minimum(best[..., :-shift], shifted[..., shift:], out=best[..., :-shift])
        current += best.clamp_(max=JUMP_PENALTY)
    return paths[:, 0] + paths[:, 1].flip(0)


def _find_minimum(costs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the fractional level and the value of the minimum of (levels, height, width) `costs`."""
    minimum, level = costs.min(dim=0, keepdim=True)
    before, after = (costs.gather(0, (level + shift).clamp(0, len(costs) - 1)) for shift in (-1, 1))
    return (level + (before - after) / (2 * (before + after - 2 * minimum) + 1e-9))[0], minimum[0]


def _compute_confidence(costs: Tensor) -> Tensor:
    return (1 - costs / ZERO_CONFIDENCE_COST).clamp(0.02, 1) ** 2


def _combine_costs(neighbor_costs: Sequence[Tensor]) -> Tensor:
    """Average `neighbor_costs` with more weight on low costs, since a high cost may be an occlusion."""
    costs = torch.stack(list(neighbor_costs))
    weights = (costs + 0.1).square_().reciprocal_()
    return (costs * weights).sum(dim=0) / weights.sum(dim=0)


@torch.no_grad()
def sweep_depths(reference: StereoView, neighbors: Sequence[StereoView], step: float) -> DepthMap:
    """Search every depth inside the current surface, at intervals of `step` world units."""
    if not reference.mask.any():
        return DepthMap(reference.camera, reference.depth, np.zeros_like(reference.depth))
    mask, near, far = _to_tensor(reference.mask), _to_tensor(reference.depth), _to_tensor(reference.max_depth)
    min_depth, max_depth = reference.depth[reference.mask].min(), reference.max_depth[reference.mask].max()
    levels = torch.arange(min_depth - step, max_depth + step, step, device=get_device())
    # The last level is the current surface, which is kept wherever no other depth clearly beats it.
    depths = torch.cat([levels[:, None, None].expand(-1, *near.shape), near[None]])
    mask_fraction = _apply_box_filter(mask[None], WINDOW_SIZE) + 1e-6
    costs = _combine_costs(
        [
            _apply_box_filter(_compute_costs(reference, neighbor, depths) * mask, WINDOW_SIZE) / mask_fraction
            for neighbor in neighbors
        ]
    )
    costs, surface_costs, offsets = costs[:-1], costs[-1], depths[:-1] - near
    costs = torch.where(offsets.abs() < 0.6 * step, torch.minimum(costs, surface_costs), costs)
    costs += CARVING_PENALTY * (offsets / (6 * step)).clamp(0, 1)
    costs = torch.where((offsets < -step) | (depths[:-1] > far + step), MAX_COST, costs) * mask
    pixel_costs = costs.permute(1, 2, 0).contiguous()
    vertical, horizontal = (
        _aggregate_scanlines(pixel_costs),
        _aggregate_scanlines(pixel_costs.transpose(0, 1).contiguous()).transpose(0, 1),
    )
    best_level, _ = _find_minimum((vertical + horizontal).permute(2, 0, 1))
    best_cost = costs.gather(0, best_level.round().long().clamp(0, len(costs) - 1)[None])[0]
    depth = (levels[0] + step * best_level).clamp(near, far)
    return DepthMap(reference.camera, depth.cpu().numpy(), (_compute_confidence(best_cost) * mask).cpu().numpy())


def _sum_surface_costs(
    reference: StereoView, neighbors: Sequence[StereoView], offsets: Tensor, tolerance: float
) -> Tensor:
    """Sum the costs at depth `offsets` from the current surface over the `neighbors` that see it within `tolerance`.

    Returns (len(offsets) + 1, height, width): the weighted costs, then the weights.
    """
    near, mask = _to_tensor(reference.depth), _to_tensor(reference.mask)
    sums = torch.zeros(len(offsets) + 1, *near.shape, device=get_device())
    for neighbor in neighbors:
        coordinates, depth = _reproject_depths(reference, neighbor, near[None])
        visible_depth, cosine = _sample_image(_to_tensor(np.stack([neighbor.depth, neighbor.cosine])), coordinates)[0]
        is_in_frame = coordinates[0].abs().amax(dim=-1) < 1
        weights = mask * (is_in_frame & (depth[0] < visible_depth + tolerance)) * cosine
        sums[:-1] += _compute_costs(reference, neighbor, near + offsets[:, None, None]) * weights
        sums[-1] += weights
    return sums


def measure_surface_cost(
    reference: StereoView, neighbors: Sequence[StereoView], pixel_mask: Bools, tolerance: float
) -> Floats:
    """Return (2,): the weighted cost of the current surface summed over `pixel_mask`, and the sum of the weights."""
    sums = _sum_surface_costs(reference, neighbors, torch.zeros(1, device=get_device()), tolerance)
    return sums.cpu().numpy()[:, pixel_mask].sum(axis=1)


@torch.no_grad()
def refine_depths(reference: StereoView, neighbors: Sequence[StereoView], step: float, step_count: int) -> DepthMap:
    """Search `step_count` steps of `step` world units on each side of the current surface, in windows along it."""
    offsets = torch.arange(-step_count, step_count + 1, device=get_device())
    near, mask = _to_tensor(reference.depth), _to_tensor(reference.mask)
    sums = _sum_surface_costs(reference, neighbors, step * offsets, 5 * step)
    sums = _apply_box_filter(sums, WINDOW_SIZE) + _apply_box_filter(sums, 13)
    costs = sums[:-1] / (sums[-1] + 1e-6)
    best_level, best_cost = _find_minimum(costs + 0.0005 * offsets.abs()[:, None, None])
    distinctness = ((costs.mean(dim=0) - best_cost) / DISTINCT_COST_MARGIN).clamp(0, 1)
    confidence = mask * _to_tensor(reference.cosine) * _compute_confidence(best_cost) * (0.02 + distinctness)
    depth = torch.minimum(near + step * (best_level - step_count), _to_tensor(reference.max_depth))
    return DepthMap(reference.camera, depth.cpu().numpy(), confidence.cpu().numpy())
