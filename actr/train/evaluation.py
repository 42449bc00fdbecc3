"""End-to-end evaluation of a trained model, through the functions that users run, on held-out props."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from actr.core.arrays import Pixels
from actr.core.progress import Progress, track_progress
from actr.core.registry.backends import POSE_ESTIMATORS
from actr.imaging.resampling import resize_square
from actr.meshing.metrics import compare_meshes
from actr.models.builtin.model import BuiltinModel
from actr.predict.builtin import predict_shape
from actr.predict.prediction import Prediction
from actr.segment.foreground import extract_foreground
from actr.segment.matting import predict_alpha
from actr.train.data.dataset import PropLibrary
from actr.train.data.mask_samples import render_mask_sample
from actr.train.data.materials import SampleRenderer, TextureBank
from actr.train.data.shape_samples import PoseLabels, sample_camera

IMAGE_SIZE = 448
MIN_SILHOUETTE_FRACTION = 0.02
"""Of the image's area. Smaller silhouettes, of props seen edge on, are skipped."""
CHAMFER_POINT_COUNT = 30_000

MetricGroups = dict[str, dict[str, float]]
"""Metrics by group and name, as in figures.json."""


def _compute_prediction_errors(prediction: Prediction, labels: PoseLabels) -> dict[str, float]:
    return {
        "elevation error": abs(prediction.reference_view.elevation - labels.elevation),
        "distance error": abs(prediction.reference_view.distance - labels.distance),
        "box error": float(np.abs(prediction.box - labels.box).mean()),
        "CD": compare_meshes(prediction.shape, labels.mesh, True, CHAMFER_POINT_COUNT).cd,
    }


def evaluate_model(model: BuiltinModel, library: PropLibrary, image_count: int, progress: Progress) -> MetricGroups:
    """Average over `image_count` images of the meshes of `library`, unaugmented, with random materials and lighting."""
    rng = np.random.default_rng(0)
    texture_bank, distractors = TextureBank(library.textures, rng, decal_count=20), list[Pixels]()
    groups: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in track_progress(range(image_count), "Evaluating", progress):
        renderer = SampleRenderer(library.sample_mesh(rng), texture_bank)
        camera = sample_camera(renderer.mesh, rng, size=IMAGE_SIZE)
        hits = renderer.ray_caster.cast_camera_rays(camera)
        if hits.hit.mean() < MIN_SILHOUETTE_FRACTION:
            continue
        image = extract_foreground(renderer.render_image(camera, hits, rng), model).image
        labels = PoseLabels.from_camera(renderer.mesh, camera)
        for pose in POSE_ESTIMATORS:
            for name, error in _compute_prediction_errors(predict_shape(image, model, pose=pose), labels).items():
                groups[f"{pose} pose"][name].append(error)
        for background, is_cluttered in (("plain", False), ("cluttered", True)):
            composite, foreground = render_mask_sample(renderer, distractors, is_cluttered, rng, IMAGE_SIZE)
            mask, true_mask = predict_alpha(composite, model) > 127, foreground[..., 3] > 127
            iou = float((mask & true_mask).sum() / max((mask | true_mask).sum(), 1))
            groups["cut-out"][f"IoU, {background}"].append(iou)
        distractors.append(resize_square(foreground, IMAGE_SIZE // 2))
    return {group: {name: float(np.mean(values)) for name, values in row.items()} for group, row in groups.items()}
