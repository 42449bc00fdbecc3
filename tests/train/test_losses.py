import numpy as np
import pytest
import torch

from actr.train.data.shape_samples import PoseLabels, sample_camera
from actr.train.losses import compute_surface_normals, transform_to_camera
from support import shapes


def test_transform_to_camera_matches_camera():
    mesh = shapes.join_parts(shapes.build_box((1, 2, 3)))
    camera = sample_camera(mesh, np.random.default_rng(0))
    labels = PoseLabels.from_camera(mesh, camera)
    pose = torch.tensor([labels.elevation]), torch.tensor([labels.distance * labels.mesh.size])
    points = transform_to_camera(torch.tensor(labels.mesh.vertices[None]), *pose)
    assert points[0].numpy() == pytest.approx(camera.to_local(mesh.vertices), abs=1e-4)


def test_surface_normals_of_plane_in_perspective_are_constant():
    normal, tangent = torch.tensor([1.0, 2, 2]) / 3, 0.4
    positions = (torch.rand(1, 20, 2, generator=torch.Generator().manual_seed(0)) - 0.5).requires_grad_()
    x, y = positions.unbind(-1)
    # The plane passes through (0, 0, -1), and the ray of (x, y) is (x * tangent, -y * tangent, -1).
    depths = (normal[2] / (normal[2] - tangent * (normal[0] * x - normal[1] * y)) - 1) / tangent
    (slopes,) = torch.autograd.grad(depths.sum(), positions)
    normals = compute_surface_normals(depths[..., None], slopes[:, :, None], positions, torch.tensor([tangent]))
    torch.testing.assert_close(normals, normal.expand_as(normals))
