"""The TripoSR predictor: a colored shape from one image, placed in the frame of the image's camera."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from actr.core.arrays import Pixels, to_pixels
from actr.core.geometry.views import View
from actr.core.mesh import Mesh
from actr.core.progress import Progress
from actr.meshing.alignment import fit_to_silhouettes
from actr.meshing.surface import extract_grid_surface
from actr.models.loading import load_pretrained
from actr.models.triposr import TripoSr, load_triposr
from actr.predict.prediction import Prediction

GRID_SIDE = 257
MODEL_TO_CAMERA = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


@torch.no_grad()
def predict_mesh(image: Pixels, progress: Progress) -> Mesh:
    """Return the mesh for an RGBA `image`, in TripoSR's own frame."""
    network = load_pretrained("triposr", load_triposr)
    assert isinstance(network, TripoSr)
    triplane = network(image, progress)
    surface = extract_grid_surface(triplane.evaluate_grid(network.decode_sdf, GRID_SIDE, 1, progress), 1)
    colors = triplane.query_points(network.decode_colors, surface.vertices, "Coloring", progress)
    return replace(surface, vertex_colors=to_pixels(colors))


def refine_prediction(image: Pixels, prediction: Prediction, progress: Progress) -> Prediction:
    """Replace the shape of `prediction`. TripoSR gives no camera, so the predicted one orients its mesh."""
    camera = prediction.reference_view.get_camera().with_size(len(image), len(image))
    shape = fit_to_silhouettes(
        predict_mesh(image, progress), camera.pose[:3, :3] @ MODEL_TO_CAMERA, [View(camera, image)], np.zeros(3)
    )
    reference_view = replace(prediction.reference_view, distance=prediction.reference_view.distance / shape.size)
    return replace(
        prediction, reference_view=reference_view, shape=replace(shape, vertices=shape.vertices / shape.size)
    )
