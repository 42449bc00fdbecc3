"""Known props, predicted with errors in depth that their images do not show."""

from functools import cache, reduce

import numpy as np
import pytest
import trimesh

from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.symmetry import Symmetry
from actr.core.geometry.views import render_view
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.meshing.metrics import compare_meshes
from actr.meshing.primitives import build_rotation, transform_mesh
from actr.meshing.surface import extract_grid_surface, find_non_manifold_edges, label_components
from actr.structure.regularization import impose_symmetry, regularize_shape

VIEW = Viewpoint(np.zeros(3), 3.0, 25.0, 28.0)
YAW = 30
AXES = build_rotation(2, YAW)
X, Y, Z = np.meshgrid(*[np.linspace(-0.7, 0.7, 90)] * 3, indexing="ij", sparse=True)
RADII, ANGLES = np.hypot(X, Y), np.arctan2(Y, X)


def build_box_sdf(center, half_sides):
    x, y, z = (np.abs(axis - middle) - half for axis, middle, half in zip((X, Y, Z), center, half_sides, strict=True))
    return np.maximum(np.maximum(x, y), z)


def build_sphere_sdf(x, y, z, radius):
    return np.sqrt((X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2) - radius


PART_SDFS = {
    "table": lambda: (
        [build_box_sdf((0, 0, 0.3), (0.5, 0.3, 0.05))]
        + [build_box_sdf((x, y, -0.03), (0.04, 0.04, 0.32)) for x in (-0.42, 0.42) for y in (-0.22, 0.22)]
    ),
    "mug": lambda: [np.maximum(RADII - 0.36, np.abs(Z) - 0.42), np.hypot(np.hypot(X - 0.38, Z) - 0.2, Y) - 0.03],
    "creature": lambda: (
        [build_sphere_sdf(0, 0.15, -0.15, 0.36), build_sphere_sdf(0, -0.25, 0.2, 0.25)]
        + [build_sphere_sdf(x, -0.25, 0.4, 0.12) for x in (-0.2, 0.2)]
    ),
    "helix": lambda: (
        build_sphere_sdf(0.45 * np.cos(angle), 0.45 * np.sin(angle), 0.16 * angle - 0.45, 0.06 + 0.015 * angle)
        for angle in np.linspace(0, 5.5, 40)
    ),
    "prism": lambda: [np.maximum(RADII * np.cos((ANGLES + 0.2) % (np.pi / 3) - np.pi / 6) - 0.45, np.abs(Z) - 0.3)],
    "stool": lambda: (
        [np.maximum(RADII - 0.3, np.abs(Z - 0.35) - 0.06)]
        + [
            np.maximum(np.hypot(X - (0.35 - 0.35 * Z) * x, Y - (0.35 - 0.35 * Z) * y) - 0.06, np.abs(Z + 0.05) - 0.4)
            for x, y in ((1, 0), (-0.5, 0.866), (-0.5, -0.866))
        ]
    ),
}


@cache
def build_case(name):
    """Return the true mesh, a prediction whose vertices are displaced along their camera rays, and the image."""
    truth = transform_mesh(extract_grid_surface(reduce(np.minimum, PART_SDFS[name]()), 0.7), 1.0, AXES)
    camera, (x, _, z) = VIEW.get_camera(), truth.vertices.T
    scales = 1 + 0.012 * np.sin(9 * x + 1) * np.cos(8 * z)
    predicted = Mesh(camera.position + (truth.vertices - camera.position) * scales[:, None], truth.faces)
    return truth, predicted, render_view(RayCaster(truth), camera)


@cache
def regularize_case(name, mode="auto", elevation_offset=0.0):
    _, predicted, image = build_case(name)
    predicted = transform_mesh(predicted, 1.0, build_rotation(0, -elevation_offset))
    return regularize_shape(predicted, VIEW.offset_elevation(elevation_offset), image, abs(elevation_offset), mode)


def measure_asymmetry(mesh, symmetry):
    return compare_meshes(mesh.apply_transform(symmetry.compute_transforms()[0]), mesh, False, 30_000).cd


def slice_mesh(mesh, height_fraction):
    height = mesh.bounds[0, 2] + height_fraction * np.ptp(mesh.bounds[:, 2])
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    return trimesh.intersections.mesh_plane(surface, (0, 0, 1), (0, 0, height))[:, 0, :2]


@pytest.mark.parametrize("name", ["table", "mug", "creature"])
def test_result_is_closed_and_reproduces_silhouette(name):
    shape, expected = regularize_case(name), build_case(name)[2][..., 3] > 127
    rendered = RayCaster(shape.mesh).cast_camera_rays(shape.reference_view.get_camera()).hit
    assert (rendered & expected).sum() / (rendered | expected).sum() > 0.97
    assert not len(find_non_manifold_edges(shape.mesh.faces))
    assert label_components(shape.mesh).max() == 0


def test_table_becomes_five_boxes_with_axis_aligned_faces():
    shape = regularize_case("table")
    is_aligned = np.abs(shape.mesh.normals @ AXES).max(axis=1) > np.cos(np.radians(3))
    assert shape.description == "5 boxes, mirror symmetry"
    assert shape.mesh.areas[is_aligned].sum() > 0.6 * shape.mesh.areas.sum()


def test_straight_edges_correct_elevation():
    assert regularize_case("table", elevation_offset=5.0).reference_view.elevation == pytest.approx(25, abs=2)


def test_exact_elevation_is_kept():
    assert regularize_case("mug").reference_view.elevation == 25


def test_mug_body_becomes_round_with_flat_base():
    shape = regularize_case("mug")
    radii = np.linalg.norm(slice_mesh(shape.mesh, 0.12) - shape.symmetry.point[:2], axis=1)
    is_base = (shape.mesh.normals[:, 2] < -0.9999) & (shape.mesh.vertices[shape.mesh.faces[:, 0], 2] < 0)
    assert (shape.symmetry.kind, shape.symmetry.order) == ("radial", 0)
    assert radii.std() < 0.01 * radii.mean()
    assert shape.mesh.areas[is_base].sum() > 0.75 * np.pi * radii.mean() ** 2


def test_mug_handle_is_kept_and_not_doubled():
    shape = regularize_case("mug")
    offsets = slice_mesh(shape.mesh, 0.5) - shape.symmetry.point[:2]
    radii = np.linalg.norm(offsets, axis=1)
    handle = offsets[radii > 1.3 * np.median(radii)]
    assert len(handle)
    assert np.degrees(np.arctan2(handle[:, 1], handle[:, 0])) == pytest.approx(YAW, abs=20)


@pytest.mark.parametrize(("name", "order"), [("prism", 6), ("stool", 3)])
def test_rotation_order_is_detected(name, order):
    symmetry = regularize_case(name).symmetry
    assert (symmetry.kind, symmetry.order) == ("radial", order)


def test_organic_prop_is_mirrored_across_its_true_plane():
    shape, (truth, predicted, _) = regularize_case("creature"), build_case("creature")
    assert shape.description == "free form, mirror symmetry"
    assert abs(AXES[:, 0] @ shape.symmetry.direction) > np.cos(np.radians(4))
    true_plane = Symmetry("mirror", (0, 0, 0), AXES[:, 0])
    assert measure_asymmetry(shape.mesh, shape.symmetry) < 0.7 * measure_asymmetry(predicted, true_plane)
    assert compare_meshes(shape.mesh, truth, True, 20_000).cd < 1.5


def test_asymmetric_prop_is_left_unchanged():
    assert regularize_case("helix") is None


def test_mirror_mode_overrides_detected_revolution():
    assert regularize_case("mug", "mirror").symmetry.kind == "mirror"


def test_user_axis_keeps_world_frame():
    (truth, predicted, image), symmetry = build_case("mug"), Symmetry("radial", (0, 0, 0.3), (0, 0, -2))
    shape = impose_symmetry(predicted, VIEW, image, symmetry, VIEW)
    assert shape.symmetry == symmetry
    assert shape.reference_view.get_camera().pose == pytest.approx(VIEW.get_camera().pose)
    assert compare_meshes(shape.mesh, truth, False, 20_000).cd < 1.2


def test_user_plane_may_be_tilted_and_off_center():
    rotation, translation = build_rotation(1, 20), np.array([0.08, 0, 0])
    truth = transform_mesh(build_case("creature")[0], 0.9, rotation, translation)
    symmetry = Symmetry("mirror", translation, rotation @ AXES[:, 0])
    shape = impose_symmetry(truth, VIEW, render_view(RayCaster(truth), VIEW.get_camera()), symmetry, VIEW)
    assert compare_meshes(shape.mesh, truth, False, 20_000).cd < 1


@pytest.mark.parametrize(
    "symmetry", [Symmetry("mirror", (5, 0, 0), (1, 0, 0)), Symmetry("radial", (0.35, 0, 0), (0, 0, 1))]
)
def test_user_symmetry_far_from_center_is_refused(symmetry):
    _, predicted, image = build_case("creature")
    assert impose_symmetry(predicted, VIEW, image, symmetry, VIEW) is None
