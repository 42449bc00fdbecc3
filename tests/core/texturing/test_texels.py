import numpy as np
import pytest

from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr.core.texturing.texels import MARGIN, SurfaceTexels
from actr.core.texturing.transfer import find_source_points

CORNERS = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
FACES = np.array([[0, 1, 2], [0, 2, 3]])


def create_square(uv_scale=1.0, uv_offset=0.0):
    return Mesh(CORNERS, FACES, CORNERS[FACES, :2] * uv_scale + uv_offset)


def test_texels_of_non_square_texture_lie_at_texel_centers():
    texels = SurfaceTexels.from_mesh(create_square(), 8, 4)
    rows, columns = np.indices((4, 8))
    expected = np.stack([(columns + 0.5) / 8, 1 - (rows + 0.5) / 4, 0 * rows], axis=-1)
    assert texels.to_image(texels.points) == pytest.approx(expected, abs=1e-6)


def test_tile_holds_only_its_own_part_of_the_surface():
    texels = SurfaceTexels.from_mesh(create_square(np.array([2, 1])), 8, 8, tile=(1, 0))
    assert len(texels.indices) == 64
    assert texels.points[:, 0].min() > 0.5


def test_face_smaller_than_texel_gets_one_texel():
    assert set(SurfaceTexels.from_mesh(create_square(0.01, 0.26), 4, 4).indices) == {9}


def test_tiling_uvs_are_rejected():
    with pytest.raises(ActrError, match="cover the texture 100 times"):
        SurfaceTexels.from_mesh(create_square(10), 8, 8)


def test_blend_into_changes_only_opaque_texels_and_their_margin():
    texels = SurfaceTexels.from_mesh(create_square(0.5), 32, 32)
    texture = np.full((32, 32, 4), 7, np.uint8)
    blended = texels.blend_into(texture, np.ones((len(texels.indices), 3)), 1.0 * (texels.points[:, 0] > 0.5))
    assert (blended[16:, 8 : 16 + MARGIN] == [255, 255, 255, 7]).all()
    assert (blended[:, :8] == 7).all()
    assert (blended[:, 16 + MARGIN :] == 7).all()


def test_find_source_points_prefers_the_nearest_sheet_on_either_side():
    sheets = Mesh(np.vstack([CORNERS, CORNERS + [0, 0, 0.1]]), np.vstack([FACES, FACES + 4]))
    points = np.array([[0.3, 0.6, 0.03], [0.3, 0.6, 0.07], [2, 2, 0]])
    hits = find_source_points(RayCaster(sheets), points, np.tile([0.0, 0, 1], (3, 1)))
    assert hits.hit.tolist() == [True, True, False]
    expected = np.array([[0.3, 0.6, 0], [0.3, 0.6, 0.1]])
    assert sheets.compute_points(hits.faces, hits.barycentrics) == pytest.approx(expected, abs=1e-5)
