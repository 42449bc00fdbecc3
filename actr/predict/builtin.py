"""The built-in predictor: the camera pose and a draft shape from one foreground image."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from actr.core.arrays import Pixels
from actr.core.cameras import Camera, look_at
from actr.core.defaults import MAX_ELEVATION
from actr.core.errors import ActrError
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.core.planning.plans import Uncertainty
from actr.imaging.resampling import composite_over, crop_square, resize_square
from actr.models.builtin import backbone, heads
from actr.models.builtin.model import BuiltinModel
from actr.models.builtin.pose_head import extract_pose_features
from actr.models.device import get_device
from actr.predict.layered_depth import DepthLayers, extract_layered_mesh
from actr.predict.prediction import Prediction
from actr.segment.foreground import FOREGROUND_FILL

AUGMENTED_FILL = 0.88
LAYER_SIZE = 208
"""Voxels across the image."""
MIN_TANGENT, MAX_TANGENT = 0.03, 0.5
"""Of half the field of view."""
MIN_BOX_SIDE = 0.02


@dataclass(frozen=True, eq=False)
class _Estimate:
    layers: DepthLayers
    depth_error: float
    """The expected absolute error of the layers, in their unit."""
    elevation: float
    elevation_error: float
    """Degrees, like `elevation`."""


def _crop_to_fill(image: Pixels, fill: float, size: int = heads.IMAGE_SIZE) -> Pixels:
    """Crop a foreground `image` to `size` pixels square, of which the object spans the fraction `fill`."""
    margin = len(image) * (1 - FOREGROUND_FILL / fill) / 2
    return crop_square(image, (margin, margin, len(image) - margin, len(image) - margin), size)


def _run_shape_head(image: Pixels, model: BuiltinModel) -> heads.ShapeOutput:
    """Return a batch of one: the mean of the outputs for the RGBA `image` and for its horizontal flip."""
    images = np.stack([image, image[:, ::-1]])
    token_indices = torch.from_numpy(np.stack([heads.find_token_indices(view) for view in images])).to(get_device())
    features = backbone.extract_features(composite_over(images, heads.BACKGROUND_GRAY))
    small_images = torch.from_numpy(np.stack([resize_square(view, heads.MAP_SIZE) for view in images]))
    output = model.shape(
        features.take_along_dim(token_indices[..., None], 1), token_indices, small_images.to(get_device())
    )
    maps, elevation_logits, log_tangents = (tensor.cpu() for tensor in output)
    return heads.ShapeOutput(
        (maps[:1] + maps[1:].flip(-1)) / 2, elevation_logits.mean(0, keepdim=True), log_tangents.mean(0, keepdim=True)
    )


def _estimate_elevation(logits: Tensor) -> tuple[float, float]:
    """Return the mean and the mean absolute deviation, in degrees, of `logits` over the elevation bins."""
    probabilities = logits.softmax(-1)
    mean = float(probabilities @ heads.ELEVATION_BINS)
    return mean, float(probabilities @ (heads.ELEVATION_BINS - mean).abs())


def _estimate_layers(image: Pixels, alpha: Pixels, model: BuiltinModel) -> _Estimate:
    """image: the foreground image. alpha: its (LAYER_SIZE, LAYER_SIZE) mask, cropped as the shape head's input."""
    output = _run_shape_head(_crop_to_fill(image, heads.IMAGE_FILL), model)
    maps = functional.interpolate(output.maps, LAYER_SIZE, mode="bicubic")[0].numpy()
    front, back, gap_start, gap_end, gap_logit, *log_errors = maps
    # A smaller copy with permuted color channels reduces the variance of the elevation.
    augmented = _run_shape_head(_crop_to_fill(image, AUGMENTED_FILL)[..., [2, 0, 1, 3]], model)
    layers = DepthLayers(alpha, front, back, gap_start, gap_end, gap_logit, float(output.log_tangent.exp()))
    elevation_logits = (output.elevation_logits + augmented.elevation_logits)[0] / 2
    return _Estimate(layers, float(np.exp(log_errors)[:, alpha > 127].mean()), *_estimate_elevation(elevation_logits))


def _apply_pose_head(estimate: _Estimate, image: Pixels, model: BuiltinModel) -> _Estimate:
    """Replace the elevation, the field of view and the depth range of `estimate` with those of the paper's network."""
    rgb = composite_over(_crop_to_fill(image, heads.IMAGE_FILL), heads.BACKGROUND_GRAY)
    pose, layers = model.pose(extract_pose_features(rgb[None])), estimate.layers
    width, height, depth = pose.box[0].clamp(min=MIN_BOX_SIDE).tolist()
    half_width, mask = max(width, height) / heads.IMAGE_FILL / 2, layers.alpha > 127
    scale = depth / half_width / max(float(layers.back[mask].max() - layers.front[mask].min()), MIN_BOX_SIDE)
    tangent = half_width / float(pose.distance)
    layers = replace(layers, front=layers.front * scale, back=layers.back * scale, tangent=tangent)
    return replace(estimate, layers=layers, elevation=float(pose.elevation))


def _build_prediction(estimate: _Estimate, provenance: str) -> Prediction:
    """Mesh `estimate`, and move the mesh from the camera's frame to the world's."""
    tangent = float(np.clip(estimate.layers.tangent, MIN_TANGENT, MAX_TANGENT))
    local_mesh = extract_layered_mesh(replace(estimate.layers, tangent=tangent))
    camera_at_origin = Camera.from_fov(look_at(np.zeros(3), 0.0, estimate.elevation, 0.0))
    upright_mesh = Mesh(camera_at_origin.to_world(local_mesh.vertices), local_mesh.faces)
    backward, size = camera_at_origin.pose[:3, 2], upright_mesh.size
    distance = float(-upright_mesh.center @ backward)
    fov = float(np.degrees(2 * np.arctan(tangent * heads.IMAGE_FILL / FOREGROUND_FILL)))
    return Prediction(
        Viewpoint(np.zeros(3), distance / size, estimate.elevation, fov),
        Mesh(((upright_mesh.vertices + distance * backward) / size).astype(np.float32), local_mesh.faces),
        Uncertainty(estimate.depth_error / size, estimate.elevation_error),
        provenance,
    )


def predict_shape(
    image: Pixels, model: BuiltinModel, elevation: float | None = None, pose: str = "builtin"
) -> Prediction:
    """Return an upright shape with a longest side of 1, and the camera of `image`, which looks at the origin.

    image: the square RGBA image of a `Foreground`.
    elevation: of the camera, in degrees. None means that it is estimated.
    pose: "resnet50" takes the elevation, the distance and the box from the paper's network.
    """
    alpha = _crop_to_fill(image, heads.IMAGE_FILL, LAYER_SIZE)[..., 3]
    if not (alpha > 127).any():
        raise ActrError(f"The object is too thin to make a mesh of: it vanishes at {LAYER_SIZE} pixels a side.")
    estimate, provenance = _estimate_layers(image, alpha, model), model.label
    if pose == "resnet50":
        estimate = _apply_pose_head(estimate, image, model)
        provenance += ", with pose and box from its ResNet50"
    if elevation is None:
        elevation = round(float(np.clip(estimate.elevation, -MAX_ELEVATION, MAX_ELEVATION)), 1)
    else:
        estimate = replace(estimate, elevation_error=0.0)
    return _build_prediction(replace(estimate, elevation=elevation), provenance)
