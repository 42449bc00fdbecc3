"""Each head's loss, and the metrics that are reported with it."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from actr.models.builtin import heads
from actr.models.builtin.pose_head import Pose
from actr.train.data.batches import Batch

Metrics = dict[str, Tensor]
"""Scalars by name. The one named "loss" is minimized."""

ELEVATION_TARGET_DEVIATION = 2.5
"""Degrees, of the Gaussian target over the elevation bins."""


def compute_surface_normals(depths: Tensor, slopes: Tensor, positions: Tensor, tangents: Tensor) -> Tensor:
    """Return the (batch, point_count, 2, 3) unit normals of two depth layers, in the camera's frame.

    depths: (batch, point_count, 2) in the units of `ShapeOutput`.
    slopes: (batch, point_count, 2, 2) derivatives of each layer along the image's x and y.
    positions: (batch, point_count, 2) image coordinates in [-1, 1], y down.
    tangents: (batch,) tan(fov / 2).
    """
    slope_x, slope_y = slopes.unbind(-1)
    x, y = positions[:, :, None].unbind(-1)
    normal_z = 1 + tangents[:, None, None] * (depths + x * slope_x + y * slope_y)
    return functional.normalize(torch.stack([slope_x, -slope_y, normal_z], dim=-1), dim=-1)


def _sample_maps(maps: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (batch, point_count, 7) values of `maps` and the (batch, point_count, 2, 2) slopes of its depths."""
    slopes_y, slopes_x = torch.gradient(maps[:, [heads.FRONT, heads.BACK]], spacing=2 / heads.MAP_SIZE, dim=(2, 3))
    channels = torch.cat([maps, slopes_x, slopes_y], dim=1)
    values = functional.grid_sample(channels, positions[:, :, None], padding_mode="border", align_corners=False)
    values = values[..., 0].mT
    return values[..., :-4], values[..., -4:].unflatten(-1, (2, 2)).mT


def _compute_gap_loss(values: Tensor, true_gaps: Tensor) -> Tensor:
    has_gap = (true_gaps[..., 1] > true_gaps[..., 0]).float()
    interval_error = (values[..., [heads.GAP_START, heads.GAP_END]] - true_gaps).abs().sum(-1)
    presence_loss = functional.binary_cross_entropy_with_logits(values[..., heads.GAP_LOGIT], has_gap)
    return presence_loss + (has_gap * interval_error).mean()


def compute_shape_metrics(head: nn.Module, batch: Batch) -> Metrics:
    output: heads.ShapeOutput = head(batch["features"].float(), batch["token_places"], batch["pictures"])
    positions, true_depths, true_elevations = (batch[key].float() for key in ("places", "depths", "elevation"))
    values, slopes = _sample_maps(output.maps, positions)

    depths = values[..., [heads.FRONT, heads.BACK]]
    depth_offsets = depths.mean(dim=(1, 2), keepdim=True)
    depth_errors = (depths - depth_offsets - true_depths).abs()
    # Errors are relative to the longest side, which may be the depth range.
    longest_sides = (true_depths.amax(dim=(1, 2)) - true_depths.amin(dim=(1, 2))).clamp(min=2 * heads.IMAGE_FILL)
    depth_error = (depth_errors / longest_sides[:, None, None]).mean()

    normals = compute_surface_normals(true_depths, slopes, positions, batch["log_tangent"].float().exp())
    normal_sine = (1.01 - (normals * batch["normals"]).sum(-1) ** 2).clamp(min=1e-3).sqrt().mean()

    # The negative log-likelihood of a Laplace distribution.
    log_scales = values[..., [heads.FRONT_UNCERTAINTY, heads.BACK_UNCERTAINTY]].clamp(min=-5)
    uncertainty_loss = (depth_errors.detach() * (-log_scales).exp() + log_scales).mean()

    bins = heads.ELEVATION_BINS.to(positions.device)
    targets = (-(((bins - true_elevations[:, None]) / ELEVATION_TARGET_DEVIATION) ** 2) / 2).softmax(-1)
    log_tangent_error = (output.log_tangent - batch["log_tangent"]).abs().mean()
    loss = (
        10 * depth_error
        + 0.6 * normal_sine
        + 0.3 * _compute_gap_loss(values, batch["gaps"].float())
        + 0.03 * uncertainty_loss
        + 0.1 * depth_offsets.square().mean()
        + 0.15 * functional.cross_entropy(output.elevation_logits, targets)
        + 0.2 * log_tangent_error
    )
    return {
        "loss": loss,
        "depth error, % of size": 100 * depth_error,
        "elevation error": (output.elevation_logits.softmax(-1) @ bins - true_elevations).abs().mean(),
        "normal error, sine": normal_sine,
        "log distance error": log_tangent_error,
    }


def _compute_soft_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean intersection over union of (batch, height, width) masks in [0, 1]."""
    intersections, unions = torch.minimum(first, second).sum(dim=(1, 2)), torch.maximum(first, second).sum(dim=(1, 2))
    return ((intersections + 1) / (unions + 1)).mean()


def compute_cutout_metrics(head: nn.Module, batch: Batch) -> Metrics:
    logits: Tensor = head(batch["features"].float(), batch["pictures"])
    masks, probabilities = batch["masks"] / 255, logits.sigmoid()
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, masks)
    return {
        "loss": 3 * cross_entropy + 1 - _compute_soft_iou(probabilities, masks),
        "IoU": _compute_soft_iou(probabilities.round(), masks.round()),
    }


def transform_to_camera(points: Tensor, elevations: Tensor, distances: Tensor) -> Tensor:
    """Transform (batch, point_count, 3) world `points` into the frames of cameras that look at the origin.

    The cameras are at azimuth 0, at (batch,) `elevations` in degrees and (batch,) `distances`.
    """
    sine, cosine = elevations.deg2rad().sin()[:, None], elevations.deg2rad().cos()[:, None]
    x, y, z = points.unbind(-1)
    return torch.stack([x, y * sine + z * cosine, z * sine - y * cosine - distances[:, None]], dim=-1)


def compute_pose_metrics(head: nn.Module, batch: Batch) -> Metrics:
    """The paper's two losses: the displacement of surface points between the two cameras, and the box's L2 error."""
    pose: Pose = head(batch["features"].float())
    points, elevations, distances, boxes = (batch[key].float() for key in ("points", "elevation", "distance", "box"))
    predicted_points = transform_to_camera(points, pose.elevation, pose.distance)
    displacements = predicted_points - transform_to_camera(points, elevations, distances)
    return {
        "loss": displacements.norm(dim=-1).mean() + (pose.box - boxes).square().sum(dim=-1).mean(),
        "elevation error": (pose.elevation - elevations).abs().mean(),
    }
