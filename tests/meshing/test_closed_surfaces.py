import numpy as np
import pytest
import trimesh
from scipy import ndimage

from actr.meshing.decimation import decimate_mesh
from actr.meshing.metrics import compare_meshes
from actr.meshing.surface import extract_isosurface, find_non_manifold_edges, label_components, split_non_manifold_edges
from support import shapes

GRID = np.indices((48, 48, 48)) - 23.5


def compute_volume(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume


def test_extract_isosurface_removes_floaters_and_voids_and_keeps_parts():
    radius = np.linalg.norm(GRID, axis=0)
    sdf = np.minimum(np.maximum(radius - 14, 8 - radius), np.linalg.norm(GRID - 17, axis=0) - 5)
    sdf[2, 2, 2] = -0.3
    mesh = extract_isosurface(sdf)
    assert len(set(label_components(mesh))) == 2
    assert compute_volume(mesh) == pytest.approx(4 / 3 * np.pi * (14**3 + 5**3), rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_decimate_mesh_keeps_high_genus_surface_watertight_within_budget(seed):
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.normal(size=(36, 36, 36)), 1.6)
    face_budget = int(random.integers(1500, 6000))
    mesh = decimate_mesh(extract_isosurface(np.abs(noise) - 0.03), face_budget)
    assert len(mesh.faces) <= face_budget
    assert not len(find_non_manifold_edges(mesh.faces))
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).is_watertight


def test_split_non_manifold_edges_separates_boxes_that_share_an_edge():
    touching = trimesh.util.concatenate([shapes.build_box(), shapes.build_box((1, 1, 1), (1, 1, 0))])
    touching.merge_vertices()
    assert len(find_non_manifold_edges(touching.faces)) == 1
    separated = split_non_manifold_edges(shapes.join_parts(touching))
    assert not len(find_non_manifold_edges(separated.faces))
    assert compute_volume(separated) == pytest.approx(2, rel=0.05)


def test_decimate_mesh_keeps_sharp_edges_at_small_budget():
    cube = decimate_mesh(extract_isosurface(np.abs(GRID).max(axis=0) - 20), 200)
    assert compute_volume(cube) == pytest.approx(40**3, rel=0.01)


def test_compare_meshes_matches_closed_form_for_concentric_spheres():
    small, large = (shapes.join_parts(shapes.build_ball(radius)) for radius in (0.9, 1))
    unaligned, aligned = compare_meshes(small, large, points=30_000), compare_meshes(small, large, fit=True)
    assert (unaligned.cd, unaligned.f1, unaligned.hd) == pytest.approx((5, 0, 5.2), abs=0.25)
    assert aligned.cd < 0.3
    assert aligned.f1 > 99.9
