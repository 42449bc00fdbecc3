import numpy as np
import pytest

from actr.meshing.surface import find_non_manifold_edges
from actr.predict.layered_depth import DepthLayers, extract_layered_mesh

SIZE = 96
X, Y = np.meshgrid(*[(np.arange(SIZE) + 0.5) * 2 / SIZE - 1] * 2)
CAMERA_DISTANCE = 1000
SPHERE_CENTER = np.array([0.3, 0.2, -CAMERA_DISTANCE - 0.1])


def build_layers(mask, front, back, gap=(0, 0, -5)):
    maps = (np.broadcast_to(values, mask.shape).astype(np.float32) for values in (front, back, *gap))
    return DepthLayers(255 * mask.astype(np.uint8), *maps, tangent=1 / CAMERA_DISTANCE)


@pytest.fixture(scope="module")
def sphere():
    half_thickness = np.sqrt(np.maximum(0.5**2 - (X - 0.3) ** 2 - (Y + 0.2) ** 2, 0))
    return extract_layered_mesh(build_layers(half_thickness > 0, 0.1 - half_thickness, 0.1 + half_thickness))


def test_sphere_layers_give_sphere(sphere):
    assert np.linalg.norm(sphere.vertices - SPHERE_CENTER, axis=1) == pytest.approx(0.5, abs=0.025)


def test_normals_point_outward(sphere):
    assert (((sphere.vertices - SPHERE_CENTER) * sphere.vertex_normals).sum(axis=1) > 0).all()


def test_mesh_is_watertight(sphere):
    assert not len(find_non_manifold_edges(sphere.faces))


def test_gap_separates_near_and_far_parts():
    mesh = extract_layered_mesh(build_layers(np.hypot(X, Y) < 0.4, -0.5, 0.5, gap=(0.2, 0.7, 5)))
    depths = -CAMERA_DISTANCE - mesh.vertices[:, 2]
    assert (depths[depths < 0].max(), depths[depths > 0].min()) == pytest.approx((-0.3, 0.2), abs=0.02)
