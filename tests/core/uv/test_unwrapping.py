import numpy as np
import pytest
import trimesh

from actr.core.geometry.rasterization import compute_signed_areas, rasterize_uv
from actr.core.geometry.topology import cut_uv_seams, find_twin_half_edges, label_face_components
from actr.core.mesh import Mesh
from actr.core.uv.flattening import flatten_chart
from actr.core.uv.solver import BlockTridiagonalSolver, order_breadth_first
from actr.core.uv.unwrapping import unwrap_mesh
from support import shapes

CLOSED_SHAPES = {
    "ball": lambda: shapes.build_ball(subdivisions=3),
    "cup": shapes.build_cup,
    "torus": lambda: trimesh.creation.torus(1, 0.3),
    "plank": lambda: shapes.build_box((8, 1, 0.3)).subdivide().subdivide().subdivide(),
}


def rasterize_labels(uv, labels, size):
    """Return the (size, size) label of each texel or -1, and the largest number of faces on one texel."""
    image, counts = np.full((size, size), -1), np.zeros((size, size), int)
    for texels in rasterize_uv(uv, size):
        image[texels.rows, texels.columns] = labels[texels.faces]
        np.add.at(counts, (texels.rows, texels.columns), 1)
    return image, counts.max()


@pytest.fixture(scope="module", params=CLOSED_SHAPES)
def unwrapped(request):
    mesh = shapes.join_parts(CLOSED_SHAPES[request.param]())
    uv = unwrap_mesh(mesh, 512)
    return mesh, uv, label_face_components(cut_uv_seams(find_twin_half_edges(mesh.faces), uv))


def test_unwrap_mesh_fills_atlas_with_few_islands(unwrapped):
    _, uv, islands = unwrapped
    assert 0 <= uv.min() < uv.max() <= 1
    assert compute_signed_areas(uv).sum() >= 0.7
    assert islands.max() < 25


def test_unwrap_mesh_keeps_islands_apart(unwrapped):
    _, uv, islands = unwrapped
    image, max_count = rasterize_labels(uv, islands, 512)
    assert max_count == 1
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        shifted = np.roll(image, shift, (0, 1))
        assert not ((image >= 0) & (shifted >= 0) & (image != shifted)).any()


def test_unwrap_mesh_keeps_texel_density_even(unwrapped):
    mesh, uv, _ = unwrapped
    uv_areas = compute_signed_areas(uv)
    assert uv_areas.min() > 0
    densities = np.sqrt(uv_areas / uv_areas.sum() / (mesh.areas / mesh.areas.sum()))
    assert np.average(np.abs(densities - 1), weights=mesh.areas) < 0.1


@pytest.mark.parametrize("face_count", [1, 40, 600])
def test_unwrap_mesh_accepts_degenerate_triangle_soup(face_count):
    vertices = np.random.default_rng(0).random((face_count * 3, 3))
    vertices[3::30] = vertices[4::30]
    uv = unwrap_mesh(Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3)), 256)
    assert 0 <= uv.min() < uv.max() <= 1
    assert rasterize_labels(uv, np.arange(face_count), 256)[1] == 1


def test_flatten_chart_unrolls_half_cylinder_isometrically():
    cylinder = shapes.join_parts(trimesh.creation.cylinder(1, 2, sections=64))
    faces = cylinder.faces[(np.abs(cylinder.normals[:, 2]) < 0.1) & (cylinder.normals[:, 0] > 0)]
    corners = cylinder.vertices[faces]
    uv = flatten_chart(corners, find_twin_half_edges(faces))
    lengths, expected_lengths = (np.linalg.norm(points - np.roll(points, 1, 1), axis=2) for points in (uv, corners))
    assert lengths == pytest.approx(expected_lengths, rel=1e-3)


def test_flatten_chart_rejects_punctured_sphere():
    ball = shapes.join_parts(shapes.build_ball(subdivisions=2))
    assert flatten_chart(ball.vertices[ball.faces[1:]], find_twin_half_edges(ball.faces[1:])) is None


def test_block_solver_matches_dense_solver():
    random, faces = np.random.default_rng(0), shapes.join_parts(shapes.build_ball(subdivisions=2)).faces
    order, offsets = order_breadth_first(faces, 5)
    faces, factors = np.argsort(order)[faces], random.normal(size=(len(faces), 3, 2)) @ [1, 1j]
    rows, columns = np.repeat(faces, 3, axis=1).ravel(), np.tile(faces, 3).ravel()
    values = (factors.conj()[:, :, None] * factors[:, None]).ravel()
    matrix, right_side = np.zeros((len(order), len(order)), complex), random.normal(size=len(order))
    np.add.at(matrix, (rows, columns), values)
    solution = BlockTridiagonalSolver(offsets, rows, columns, values).solve(right_side)
    assert len(offsets) > 4
    assert solution == pytest.approx(np.linalg.solve(matrix, right_side))
