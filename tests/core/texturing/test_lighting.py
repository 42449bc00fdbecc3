import numpy as np
import pytest

from actr.core.arrays import normalize_vectors
from actr.core.texturing.lighting import compute_occlusion, estimate_lighting, trace_visibility
from support import shapes

POINTS = normalize_vectors(np.random.default_rng(0).normal(size=(6000, 3))).astype(np.float32)
ALBEDO = np.array([[0.6, 0.1, 0.1], [0.1, 0.3, 0.5], [0.6, 0.6, 0.6], [0.05, 0.05, 0.05]], np.float32)[
    (POINTS @ [5, 3, 1] // 1).astype(int) % 4
]


def delight_sphere(colors, seen_fractions):
    visibility, ones = np.ones((len(POINTS), 64), np.float32), np.ones(len(POINTS), np.float32)
    lighting = estimate_lighting(colors, POINTS / 2, POINTS, visibility, seen_fractions)
    return lighting.remove_shading(colors, POINTS, ones, ones, seen_fractions)


def test_occlusion_under_sphere_matches_form_factor():
    mesh = shapes.join_parts(shapes.build_box((40, 40, 1), (0, 0, -0.5)), shapes.build_ball(1, (0, 0, 1.5), 3))
    face = int(np.flatnonzero(mesh.normals[:12, 2] > 0.9)[0])
    barycentrics = np.linalg.solve(np.vstack([mesh.vertices[mesh.faces[face], :2].T, np.ones(3)]), [0, 0, 1])
    faces = np.full(4, face)
    visibility = trace_visibility(mesh, faces, np.tile(barycentrics, (4, 1)), np.arange(4))
    assert compute_occlusion(visibility, mesh.normals[faces]).mean() == pytest.approx(1 - (1 / 1.5) ** 2, abs=0.05)


def test_remove_shading_recovers_striped_albedo():
    lit = ALBEDO * (0.3 + 0.75 * np.maximum(POINTS @ [0.48, -0.36, 0.8], 0))[:, None]
    assert np.abs(delight_sphere(lit, np.ones(len(POINTS))) - ALBEDO).mean() < 0.25 * np.abs(lit - ALBEDO).mean()


def test_remove_shading_keeps_unlit_albedo():
    assert np.abs(delight_sphere(ALBEDO, np.ones(len(POINTS))) / ALBEDO - 1).mean() < 0.05


def test_remove_shading_adds_no_side_light_to_hidden_surface():
    is_seen, shading = POINTS[:, 1] < 0, 0.3 + 0.7 * np.maximum(POINTS[:, 0], 0)
    colors = np.where(is_seen, 0.5 * shading, 0.25)[:, None] * np.ones(3)
    albedo = delight_sphere(colors, is_seen.astype(float))
    assert albedo[~is_seen].std() < 0.02
    assert albedo[~is_seen].mean() == pytest.approx(albedo[is_seen].mean(), rel=0.2)
