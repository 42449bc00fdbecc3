from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial import cKDTree

from actr.core.errors import ActrError
from actr.core.geometry import views
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr.meshing.metrics import compare_meshes
from actr.predict.builtin import predict_shape
from actr.predict.prediction import Prediction
from actr.segment.foreground import extract_foreground
from actr.train.data.shape_samples import PoseLabels
from support import shapes


class Case(NamedTuple):
    image: np.ndarray
    labels: PoseLabels
    prediction: Prediction


@pytest.fixture(scope="module", params=[(8, 30), (38, -25)], ids=str)
def box_case(request, model):
    """A shaded box, seen from (elevation, azimuth)."""
    box, camera = shapes.join_parts(shapes.build_box((1.6, 0.7, 1))), shapes.create_camera(*request.param, 4, 36, 400)
    (view,), hits = shapes.render_patterned_views(box, [camera]), RayCaster(box).cast_camera_rays(camera)
    image = extract_foreground(views.shade_hits(box, camera, hits, view.image[hits.hit, :3] / 200), model).image
    return Case(image, PoseLabels.from_camera(box, camera), predict_shape(image, model))


def test_elevation_of_box_is_within_6_degrees(box_case):
    assert box_case.prediction.reference_view.elevation == pytest.approx(box_case.labels.elevation, abs=6)


def test_shape_matches_box_and_not_its_reflection(box_case):
    box = box_case.labels.mesh
    distance, reflected_distance = (
        compare_meshes(box_case.prediction.shape, mesh, True, 10_000).cd
        for mesh in (box, Mesh(box.vertices * [-1, 1, 1], box.faces))
    )
    assert distance < min(4, 0.6 * reflected_distance)


def test_shape_projects_onto_silhouette(box_case):
    camera = box_case.prediction.reference_view.get_camera().with_size(*box_case.image.shape[:2])
    silhouette = RayCaster(box_case.prediction.shape).cast_camera_rays(camera).hit
    assert shapes.compute_iou(silhouette, box_case.image[..., 3] > 127) > 0.97


def test_given_elevation_only_rotates_shape(box_case, model):
    rotated = predict_shape(box_case.image, model, elevation=60)
    assert (rotated.reference_view.elevation, rotated.uncertainty.elevation) == (60, 0)
    expected, actual = (
        prediction.reference_view.get_camera().project_points(prediction.shape.vertices[::50])[0]
        for prediction in (box_case.prediction, rotated)
    )
    assert cKDTree(expected).query(actual)[0].max() < 0.01


def test_silhouette_thinner_than_voxel_is_rejected(model):
    image = np.zeros((2000, 2000, 4), np.uint8)
    image[200:1800, 1000] = 255
    with pytest.raises(ActrError, match="too thin"):
        predict_shape(image, model)
