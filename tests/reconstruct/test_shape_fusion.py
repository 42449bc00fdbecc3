import numpy as np
import pytest

from actr.core.geometry.views import Views
from actr.core.mesh import Mesh
from actr.core.progress import discard_progress
from actr.reconstruct.shape_fusion import fuse_shapes
from actr.reconstruct.view_shapes import ViewShape
from support import shapes
from support.captures import render_turn

SPHERE = shapes.join_parts(shapes.build_ball())


@pytest.mark.parametrize(("azimuths", "depth_scales"), [((0, 90), (0.6, 1.4)), ((0, 180), (1, 1))])
def test_fuse_shapes_recovers_sphere_that_hull_cannot(azimuths, depth_scales):
    views, view_shapes = render_turn(azimuths, 0, mesh=SPHERE), []
    for view, scale in zip(views, depth_scales, strict=True):
        axis = view.camera.pose[:3, 2]
        stretched = Mesh(SPHERE.vertices + (scale - 1) * np.outer(SPHERE.vertices @ axis, axis), SPHERE.faces)
        view_shapes.append(ViewShape.from_mesh(stretched, view.camera, (0, 0, 128, 128)))
    radii = np.linalg.norm(fuse_shapes(Views(tuple(views)), view_shapes, discard_progress).vertices, axis=1)
    assert np.abs(radii - 1).max() < 0.07
