from dataclasses import replace

import numpy as np
import pytest

from actr.core.coverage import NEVER, CoverageMeasurement, UvLayouts, find_first_visible, measure
from actr.core.errors import ActrError
from actr.core.geometry.rasterization import compute_signed_areas, rasterize_uv
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh, interpolate_corners
from support import shapes

FRONT = [shapes.create_camera(0, 0)]
QUAD_UV = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])[[[0, 1, 2], [0, 2, 3]]]


def add_equal_area_uv(mesh):
    """Each face gets a cell of its own, and a fraction of it in proportion to its area."""
    side = int(np.ceil(np.sqrt(len(mesh.faces))))
    cells = np.column_stack(np.divmod(np.arange(len(mesh.faces)), side))[:, None]
    corners = np.sqrt(mesh.areas / mesh.areas.max())[:, None, None] * np.array(
        [[0.02, 0.01], [0.97, 0.13], [0.21, 0.98]]
    )
    return replace(mesh, uv=(cells + corners) / side)


def create_two_cards(front_uv, back_uv):
    """The front camera sees all of the first and none of the second."""
    card = np.array([[-1.0, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]])
    faces = np.array([[0, 1, 2], [0, 2, 3], [4, 5, 6], [4, 6, 7]])
    return Mesh(np.vstack([card, card + [0, 1, 0]]), faces, np.concatenate([front_uv, back_uv]))


def test_measure_matches_closed_form_for_sphere():
    result = measure(add_equal_area_uv(shapes.join_parts(shapes.build_ball(subdivisions=5))), FRONT)
    # In the triangle of center, camera and point, the law of sines gives the cap that is seen within 75°.
    well = (1 - np.cos(np.radians(75) - np.arcsin(np.sin(np.radians(75)) / 4))) / 2
    assert result.uv[:, 0] == pytest.approx([(1 - 1 / 4) / 2, well], abs=0.002)
    assert result.surface[:, 0] == pytest.approx([(1 - 1 / 4) / 2, well], abs=0.002)
    assert result.overlap == 0


def test_measure_excludes_enclosed_sphere():
    cameras = [shapes.create_camera(elevation, azimuth) for elevation in (-40, 40) for azimuth in (0, 90, 180, 270)]
    result = measure(add_equal_area_uv(shapes.join_parts(shapes.build_ball(), shapes.build_ball(0.5))), cameras)
    assert result.uv[0, -1] == pytest.approx(0.8, abs=0.003)
    assert (np.diff(result.uv) >= 0).all()


def test_measure_accumulates_surface_coverage_without_uvs():
    inner, rim, base = 2 * 0.92 * 1.92 + 0.92**2, 1 - 0.92**2, 1
    result = measure(
        shapes.join_parts(shapes.build_cup()), [shapes.create_camera(90, 0, 6), shapes.create_camera(-90, 0, 6)]
    )
    assert result.surface[0] == pytest.approx(
        np.array([inner + rim, inner + rim + base]) / (inner + rim + base + 4), abs=0.002
    )
    assert result.uv is None
    assert result.figures()["measure"] == "surface"
    assert "no UVs" in result.notes[0]


def test_measure_counts_only_points_inside_frustum():
    card = create_two_cards(QUAD_UV, QUAD_UV * 0)
    narrow = shapes.create_camera(0, 0, fov=2 * np.degrees(np.arctan(0.5 / 4)))
    assert measure(card, [narrow]).total == pytest.approx(0.25, abs=0.002)
    assert measure(card, [replace(narrow, pose=narrow.pose * [-1, 1, -1, 1])]).total == 0


def test_measure_is_invariant_to_winding_scale_and_position():
    mesh = add_equal_area_uv(
        shapes.join_parts(shapes.build_ball(subdivisions=2), shapes.build_ball(0.5, (1, -1, 0), 2))
    )
    expected = measure(mesh, shapes.create_orbit_cameras(mesh, 15 + shapes.WAVE), resolution=256).uv
    for scale, shift in ((0.005, 2000), (25, -9000)):
        other = Mesh(mesh.vertices * scale + shift, mesh.faces[:, ::-1], mesh.uv[:, ::-1])
        assert measure(other, shapes.create_orbit_cameras(other, 15 + shapes.WAVE), resolution=256).uv == pytest.approx(
            expected, abs=0.001
        )


@pytest.mark.parametrize(
    ("back_uv", "layouts", "repeats", "covered", "overlap", "tiles"),
    [
        (1 - QUAD_UV[..., ::-1], [0, 0], False, 1, 1, ["1001"]),
        (QUAD_UV + [0.5, 0], [0, 0], False, 2 / 3, 1 / 3, ["1001", "1002"]),
        (QUAD_UV + [1, 2], [0, 0], False, 0.5, 0, ["1001", "1022"]),
        (QUAD_UV + [-3, 2], [0, 0], True, 1, 1, ["1001"]),
        (QUAD_UV, [0, 1], False, 0.5, 0, ["1001", "1001"]),
        (QUAD_UV, [0, -1], False, 1, 0, ["1001"]),
    ],
    ids=["mirrored", "half overlapping", "udim", "repeating", "two materials", "partly unmapped"],
)
def test_measure_counts_shared_texels_once_in_each_layout(back_uv, layouts, repeats, covered, overlap, tiles):
    result = measure(
        create_two_cards(QUAD_UV, back_uv), FRONT, UvLayouts(np.repeat(layouts, 2), ("a", "b"), np.full(2, repeats)), 64
    )
    assert (result.total, result.overlap) == pytest.approx((covered, overlap))
    assert [tile.udim for tile in result.tiles] == tiles
    assert result.surface[0, -1] == pytest.approx(0.5, abs=0.001)


def test_heatmap_has_texture_orientation():
    (tile,) = measure(create_two_cards(QUAD_UV / 2, QUAD_UV / 2 + 0.5), FRONT, resolution=64).tiles
    heat = tile.render_heatmap(1)
    assert heat[-1, 0].tolist() == [26, 64, 153, 255]
    assert heat[0, -1].tolist() == [230, 20, 26, 255]
    assert heat[0, 0, 3] == 0


def test_measure_falls_back_to_surface_for_palette_uvs():
    result = measure(create_two_cards(QUAD_UV * 0.001 + 0.3, QUAD_UV * 0), FRONT)
    assert (result.uv, result.total) == (None, pytest.approx(0.5, abs=0.001))
    assert "palette" in result.notes[0]


def test_measure_lowers_resolution_for_too_many_tiles(monkeypatch):
    monkeypatch.setattr("actr.core.geometry.texel_atlas.MAX_TEXELS", 2**20)
    result = measure(create_two_cards(QUAD_UV * 8, QUAD_UV * 8 + 8), FRONT)
    assert (result.resolution, result.total) == (64, 0.5)
    assert "64 texels" in result.notes[0]


@pytest.mark.parametrize("scale", [4000, 65535])
def test_measure_falls_back_to_surface_instead_of_meaningless_resolution(scale):
    result = measure(create_two_cards(QUAD_UV * scale, QUAD_UV), FRONT)
    assert (result.uv, result.total) == (None, pytest.approx(0.5, abs=0.001))
    assert "too many tiles" in result.notes[0]


def test_measure_rejects_non_finite_uvs():
    with pytest.raises(ActrError, match="UVs that are not finite"):
        measure(create_two_cards(QUAD_UV * np.nan, QUAD_UV), FRONT)


@pytest.mark.parametrize("seed", range(6))
def test_rasterize_uv_covers_each_texel_of_triangulated_square_once(seed):
    from scipy.spatial import Delaunay

    random = np.random.default_rng(seed)
    # Half the seeds put the corners exactly on texel centers, where edges run through them.
    inner = random.random((60, 2)) if seed % 2 else (random.integers(0, 32, (60, 2)) + 0.5) / 32
    points = np.vstack([inner, [[0, 0], [0, 1], [1, 0], [1, 1]]])
    uv, counts = points[Delaunay(points).simplices], np.zeros((32, 32))
    for texels in rasterize_uv(uv, 32, batch=100):
        np.add.at(counts, (texels.rows, texels.columns), 1)
        assert interpolate_corners(uv[texels.faces], texels.barycentrics) * 32 - 0.5 == pytest.approx(
            np.column_stack([texels.columns, texels.rows]), abs=1e-6
        )
    assert (counts == 1).all()
    assert np.abs(compute_signed_areas(uv)).sum() == pytest.approx(1)


def test_measurement_skips_back_faces_only_if_none_is_visible():
    closed, cameras = (
        shapes.join_parts(shapes.build_cup()),
        shapes.create_orbit_cameras(shapes.join_parts(shapes.build_cup()), 15 + shapes.WAVE),
    )
    flipped = np.where(np.arange(len(closed.faces))[:, None] == 2, closed.faces[:, ::-1], closed.faces)
    for faces, expected in ((closed.faces, True), (closed.faces[:, ::-1], False), (flipped, False)):
        measurement = CoverageMeasurement(Mesh(closed.vertices, faces), cameras)
        assert measurement.fronts_only == expected
        face_indices = np.arange(len(faces))
        exact = find_first_visible(measurement.ray_caster, face_indices, np.full((len(faces), 3), 1 / 3), cameras)
        assert (measurement.find_face_visibility().seen == exact.seen).all()


def trace_every_texel(mesh, cameras, resolution):
    """Return the (2, cameras) fractions from a ray test of each point on each texel, with wrapping UVs."""
    first, is_used = np.full((2, resolution, resolution), NEVER), np.zeros((resolution, resolution), bool)
    for texels in rasterize_uv(mesh.uv, resolution):
        points = mesh.compute_points(texels.faces, texels.barycentrics)
        probe = RayCaster(mesh).create_probe(points, mesh.normals[texels.faces])
        rows, columns = texels.rows % resolution, texels.columns % resolution
        is_used[rows, columns] = True
        for index, camera in enumerate(cameras):
            cosines = probe.compute_cosines(camera)
            for layer, is_visible in zip(first, (cosines > 0, cosines >= np.cos(np.radians(75))), strict=True):
                np.minimum.at(layer, (rows[is_visible], columns[is_visible]), index)
    return (first[:, is_used, None] <= np.arange(len(cameras))).mean(axis=1)


@pytest.mark.parametrize("layout", ["plain", "instanced", "tiled"])
def test_refinement_matches_tracing_every_texel(layout):
    mesh = add_equal_area_uv(
        shapes.join_parts(shapes.build_ball(subdivisions=1), shapes.build_ball(0.7, (1.2, -1, 0), 1))
    )
    if layout == "instanced":
        vertices = np.concatenate([mesh.vertices + (0.5 * index, 2 * index, index) for index in range(5)])
        faces = np.concatenate([mesh.faces + index * len(mesh.vertices) for index in range(5)])
        mesh = Mesh(vertices, faces, np.tile(mesh.uv, (5, 1, 1)))
    elif layout == "tiled":
        mesh = replace(mesh, uv=mesh.uv * 2.3 - 0.9)
    cameras = shapes.create_orbit_cameras(mesh, 15 + shapes.WAVE)[:12:4]
    result = measure(mesh, cameras, replace(UvLayouts.from_mesh(mesh), repeats=np.ones(1, bool)), 601)
    assert result.resolution == 601
    expected = trace_every_texel(mesh, cameras, 601)
    assert result.uv[:, -1] == pytest.approx(expected[:, -1], abs=0.001)
    # Only the final classes are refined, so the fractions up to earlier cameras have the coarse grid's error.
    assert result.uv == pytest.approx(expected, abs=0.004)


def test_refinement_finds_shadows_thinner_than_its_grid():
    # Slats directly in front of a card hide every fourth column of texels, and none of the coarse grid.
    card, left_edges = create_two_cards(QUAD_UV, QUAD_UV), (np.arange(2, 1024, 4) / 512 - 1)[:, None, None]
    slats = (card.vertices[:4] + (1, 0, 0)) * (1 / 1024, 0, 1) + left_edges * (1, 0, 0) - (0, 2e-4, 0)
    faces = (card.faces[:2] + 4 * np.arange(257)[:, None, None]).reshape(-1, 3)
    mesh = Mesh(np.vstack([card.vertices[:4], *slats]), faces, np.concatenate([QUAD_UV, np.zeros((512, 3, 2))]))
    assert measure(mesh, FRONT).total == pytest.approx(0.75, abs=0.001)


def test_measure_keeps_resolution_for_many_stacked_copies():
    card = create_two_cards(QUAD_UV, QUAD_UV)
    vertices = np.concatenate([card.vertices[:4] + (0, 0.01 * index, 0) for index in range(140)])
    faces = (card.faces[:2] + 4 * np.arange(140)[::-1, None, None]).reshape(-1, 3)
    result = measure(Mesh(vertices, faces, np.tile(QUAD_UV, (140, 1, 1))), FRONT)
    assert (result.resolution, result.total, result.overlap, result.notes) == (1024, 1, 1, ())


def test_measure_applies_lens_distortion():
    # The frame's edge is at x = 0.5 in the image. The strip is flat, so k1 moves it to the root of x + k1 x^3 = 0.5.
    strip = create_two_cards(QUAD_UV, QUAD_UV * 0).apply_transform(np.diag([4, 1, 0.01, 1]))
    camera = replace(
        shapes.create_camera(0, 0, 4, 2 * np.degrees(np.arctan(0.5))), distortion=(-0.4, 0.0, 0.0, 0.0, 0.0)
    )
    expected = min(root for root in np.roots([-0.4, 0, 1, -0.5]) if root > 0)
    assert measure(strip, [camera]).total == pytest.approx(expected, abs=0.002)
