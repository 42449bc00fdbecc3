import itertools
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy import ndimage

from actr.core.arrays import to_pixels
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, render_view
from actr.core.mesh import Material
from actr.core.texturing.origin import MIRRORED_CHANNEL, SYNTHESIZED_CHANNEL
from actr.generate.synthesis.material import SynthesisOptions, build_material
from actr.generate.synthesis.surface_graph import solve_binary_labeling
from actr.meshing.unwrapping import unwrap_mesh
from support import shapes

FRONT, BACK = (shapes.create_camera(0, azimuth, 20, 7, 200) for azimuth in (0, 180))
RED, BLUE = np.array([0.8, 0.1, 0.1]), np.array([0.1, 0.1, 0.8])


def unwrap_shape(shape):
    mesh = shapes.join_parts(shape)
    return replace(mesh, uv=unwrap_mesh(mesh, 384))


@pytest.fixture(scope="module")
def sphere():
    return unwrap_shape(shapes.build_ball(subdivisions=3))


def render_pattern(mesh, camera, compute_colors):
    hits = RayCaster(mesh).cast_camera_rays(camera)
    colors = compute_colors(mesh.compute_points(hits.faces, hits.barycentrics))
    return hits.scatter_values(to_pixels(np.pad(colors, ((0, 0), (0, 1)), constant_values=1)))


def complete_texture(mesh, image, **options):
    orbit_cameras = [shapes.create_camera(0, azimuth, 20, 7, 200) for azimuth in range(0, 360, 45)]
    material = build_material(mesh, [View(FRONT, image)], 384, SynthesisOptions(orbit_cameras, **options))
    return replace(mesh, material=material)


def render_interior(mesh, camera):
    image = render_view(RayCaster(mesh), camera)
    return image[..., :3] / 255, ndimage.binary_erosion(image[..., 3] > 0, iterations=6)


def compute_stripe_colors(points):
    return np.where(np.floor(points[:, 2:] * 5) % 2, RED, BLUE)


@pytest.fixture(scope="module")
def striped_sphere(sphere):
    """Red and blue stripes, with two white eyes and a green fringe."""
    image = render_pattern(sphere, FRONT, compute_stripe_colors)
    image[75:90, 75:92] = image[75:90, 108:125] = 255
    mask = image[..., 3] > 0
    image[mask & ~ndimage.binary_erosion(mask)] = 0, 255, 0, 200
    return complete_texture(sphere, image)


def test_front_keeps_features(striped_sphere):
    assert render_interior(striped_sphere, FRONT)[0][82, [83, 116]].min() == 1


def test_back_continues_stripes_sharply(striped_sphere):
    colors, interior = render_interior(striped_sphere, BACK)
    errors = np.abs(colors - render_pattern(striped_sphere, BACK, compute_stripe_colors)[..., :3] / 255).max(axis=2)
    assert (errors[interior] < 0.15).mean() > 0.75


def test_back_has_neither_features_nor_fringe(striped_sphere):
    assert render_interior(striped_sphere, BACK)[0][..., 1].max() < 0.3


def test_back_is_marked_as_not_seen(striped_sphere):
    origin, interior = render_interior(replace(striped_sphere, material=Material(striped_sphere.material.origin)), BACK)
    assert origin[interior, SYNTHESIZED_CHANNEL].min() > 0.99


def test_back_does_not_copy_directional_shading(sphere):
    image = render_pattern(sphere, FRONT, lambda points: [0.7, 0.5, 0.3] * (0.75 + 0.25 * points[:, 2:]))
    colors, interior = render_interior(complete_texture(sphere, image), BACK)
    interior[:, :60] = interior[:, 140:] = False
    assert colors[interior, 0].std() < 0.3 * (image[interior, 0] / 255).std()


@pytest.fixture(scope="module")
def profile():
    """A wedge seen from the side, with a logo. Its only vertical mirror plane faces the camera."""
    sphere = shapes.build_ball(subdivisions=3)
    vertices = sphere.vertices * [1, 0.35, 0.5] * (1 + np.outer(sphere.vertices[:, 0], [0, 0.5, 0.9]))
    mesh = unwrap_shape(trimesh.Trimesh(vertices, sphere.faces))

    def compute_colors(points):
        return np.where(np.hypot(points[:, :1] - 0.4, points[:, 2:] - 0.1) < 0.2, RED, BLUE)

    return mesh, render_pattern(mesh, FRONT, compute_colors), render_pattern(mesh, BACK, compute_colors)


def test_far_side_of_profile_is_mirrored_with_its_logo(profile):
    mesh, front, back = profile
    textured = complete_texture(mesh, front)
    colors, interior = render_interior(textured, BACK)
    origin, _ = render_interior(replace(mesh, material=Material(textured.material.origin)), BACK)
    assert colors[back[..., 0] > 128].mean(axis=0) == pytest.approx(RED, abs=0.1)
    assert origin[interior, MIRRORED_CHANNEL].mean() > 0.9


def test_nothing_is_mirrored_if_symmetry_is_off(profile):
    assert not complete_texture(*profile[:2], uses_symmetry=False).material.origin[..., MIRRORED_CHANNEL].any()


def test_vertex_colors_fill_hidden_surface(sphere):
    colored = replace(sphere, vertex_colors=np.tile(to_pixels(BLUE), (len(sphere.vertices), 1)))
    textured = complete_texture(colored, render_pattern(sphere, FRONT, lambda points: RED + 0 * points))
    assert render_interior(textured, FRONT)[0][100, 100] == pytest.approx(RED, abs=0.01)
    assert render_interior(textured, BACK)[0][100, 100] == pytest.approx(BLUE, abs=0.01)


def test_transparent_view_is_rejected(sphere):
    with pytest.raises(ActrError, match="None of the 1 views shows the mesh"):
        complete_texture(sphere, np.zeros((200, 200, 4), np.uint8))


@pytest.mark.parametrize("seed", range(5))
def test_solve_binary_labeling_matches_exhaustive_search(seed):
    random, edges = np.random.default_rng(seed), np.array(list(itertools.combinations(range(8), 2)))[::2]
    switch_costs, edge_costs = random.normal(0, 2, 8), random.uniform(0.5, 1, (len(edges), 3))

    def compute_energy(switches):
        outcomes = np.array(switches, int)[edges] @ [1, 2]
        return switch_costs @ switches + np.pad(edge_costs, ((0, 0), (0, 1)))[np.arange(len(edges)), outcomes].sum()

    minimum = min(map(compute_energy, itertools.product((0, 1), repeat=8)))
    assert compute_energy(solve_binary_labeling(switch_costs, edges, edge_costs)) == pytest.approx(minimum, abs=0.03)
