from dataclasses import replace

import numpy as np
import pytest

from actr.core.arrays import normalize_vectors, to_pixels
from actr.core.errors import ActrError
from actr.core.geometry.views import View
from actr.core.texturing.baking import create_edit_source, create_view_source
from actr.core.texturing.origin import SEEN_CHANNEL
from actr.core.texturing.texels import SurfaceTexels
from actr.core.texturing.textured_mesh import Texture, TexturedMesh
from actr.core.texturing.view_search import estimate_camera, find_next_view
from actr.core.uv.unwrapping import unwrap_mesh
from support import shapes

SIZE = 256


def create_textured_mesh(mesh):
    """With `shapes.compute_pattern_colors` as its texture, and nothing seen."""
    mesh = replace(mesh, uv=unwrap_mesh(mesh, SIZE))
    texels = SurfaceTexels.from_mesh(mesh, SIZE, SIZE)
    color = texels.to_image(
        to_pixels(np.pad(shapes.compute_pattern_colors(texels.points), ((0, 0), (0, 1)), constant_values=1))
    )
    origin = np.zeros((SIZE, SIZE, 3), np.uint8)
    return TexturedMesh(mesh, (Texture("paint", np.arange(len(mesh.faces)), None, color, origin),))


@pytest.fixture(scope="module")
def sphere():
    return create_textured_mesh(shapes.join_parts(shapes.build_ball(subdivisions=3)))


@pytest.fixture(scope="module")
def views(sphere):
    return shapes.render_patterned_views(sphere.mesh, shapes.create_orbit_cameras(sphere.mesh, np.zeros(9), 160)[:-1])


def measure_color_error(sphere, views):
    points, normals, _ = sphere.sample_origins(2000)
    projected = create_view_source(sphere.mesh, views)[0](points, normals)
    return np.abs(projected.colors - shapes.compute_pattern_colors(points))[projected.opacities == 1].mean()


def test_exposure_differences_between_views_are_removed(sphere, views):
    gains = [1, 0.7, 1, 1.15, 1, 0.8, 1, 1]
    exposed = [
        View(view.camera, to_pixels(view.image / 255 * [gain, gain, gain, 1]))
        for view, gain in zip(views, gains, strict=True)
    ]
    assert measure_color_error(sphere, exposed) < 0.012


def test_background_of_opaque_views_is_not_baked(sphere, views):
    opaque = [View(view.camera, np.where(view.image[..., 3:] == 255, view.image, np.uint8(255))) for view in views]
    assert measure_color_error(sphere, opaque) < 0.012


def test_occluded_points_get_no_color():
    mesh = shapes.join_parts(shapes.build_ball(0.5, (0, -1, 0)), shapes.build_ball(0.3, (0, 1, 0)))
    source = create_view_source(mesh, shapes.render_patterned_views(mesh, [shapes.create_camera(0, 0)]))[0]
    projected = source(np.array([[0, -1.5, 0], [0, 0.7, 0]]), np.array([[0.0, -1, 0]] * 2))
    assert projected.opacities.tolist() == [1, 0]


def test_cameras_that_miss_are_rejected(sphere, views):
    with pytest.raises(ActrError, match="8 of 8 views miss the mesh"):
        create_view_source(replace(sphere.mesh, vertices=sphere.mesh.vertices + [0, 0, 50]), views)


def test_images_shuffled_among_cameras_are_rejected(sphere, views):
    shuffled = [View(view.camera, views[index * 3 % 8].image) for index, view in enumerate(views)]
    with pytest.raises(ActrError, match="views disagree"):
        create_view_source(sphere.mesh, shuffled)


def test_single_misfit_view_is_left_out_with_warning(sphere, views):
    shifted = View(views[0].camera, np.roll(views[0].image, 60, axis=1), "bad.png")
    (warning,) = create_view_source(sphere.mesh, [shifted, *views[1:]])[1]
    assert warning.startswith("bad.png does not fit")


def test_edit_changes_only_painted_side(sphere):
    front, back = (shapes.create_camera(0, azimuth, size=128) for azimuth in (0, 180))
    original = to_pixels(sphere.render_colors(front))
    edited = original.copy()
    edited[54:74, 54:74, :3] = 255, 0, 0
    baked = sphere.composite_colors(create_edit_source(sphere.mesh, front, original, edited))
    rendered = to_pixels(baked.render_colors(front))
    assert (rendered[57:71, 57:71] == [255, 0, 0, 255]).all()
    assert np.array_equal(rendered[:50], original[:50])
    assert np.array_equal(baked.render_colors(back), sphere.render_colors(back))


def test_edit_without_changes_is_rejected(sphere, views):
    with pytest.raises(ActrError, match="Nothing on the mesh was painted"):
        create_edit_source(sphere.mesh, views[0].camera, views[0].image, views[0].image)


def test_next_view_faces_the_unseen_side(sphere, views):
    baked = sphere.composite_colors(create_view_source(sphere.mesh, [views[0], views[1], views[7]])[0])
    assert baked.measure_origin_fractions()[SEEN_CHANNEL] == pytest.approx(0.5, abs=0.1)
    assert find_next_view(baked, 64)[0].pose[1, 2] > 0.85


@pytest.fixture(scope="module")
def asymmetric():
    return create_textured_mesh(shapes.build_asymmetric_mesh())


def test_estimate_camera_recovers_camera_of_cropped_image(asymmetric):
    expected = shapes.create_camera(22, 131, 5, 30, 300).crop_window((10, 30, 290, 300), 280, 270)
    camera = estimate_camera(asymmetric, shapes.render_patterned_views(asymmetric.mesh, [expected])[0].image)
    directions = normalize_vectors(np.array([camera.position, expected.position]) - asymmetric.mesh.center)
    assert np.degrees(np.arccos(directions[0] @ directions[1])) < 2
    pixels, expected_pixels = (item.project_points(asymmetric.mesh.vertices)[0] for item in (camera, expected))
    assert np.linalg.norm(pixels - expected_pixels, axis=1).mean() < 2


def test_estimate_camera_rejects_image_of_another_prop(sphere):
    image = np.zeros((100, 100, 4), np.uint8)
    image[45:55, 5:95] = 255
    with pytest.raises(ActrError, match="does not fit the mesh"):
        estimate_camera(sphere, image)
