import numpy as np
import trimesh

from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import Views
from actr.core.progress import discard_progress
from actr.meshing.metrics import compare_meshes
from actr.reconstruct import stereo, visual_hull
from support import shapes
from support.captures import PROP, render_orbit, render_turn


def measure_center_height(mesh):
    """Reconstruct `mesh`, and return the height at which a ray down the Z axis hits the result."""
    surface = stereo.reconstruct_surface(render_orbit(mesh, 15 + shapes.WAVE, 192), 0, discard_progress)
    return 9 - RayCaster(surface).cast_rays(np.array([0, 0, 9.0]), np.array([[0, 0, -1.0]])).distances[0]


def test_stereo_is_closer_to_truth_than_hull():
    truth = shapes.remove_buried_faces(PROP)
    views = render_orbit(truth, 15 + shapes.WAVE, 256)
    stereo_cd, hull_cd = (
        compare_meshes(method.reconstruct_surface(views, 0, discard_progress), truth, 50_000).cd
        for method in (stereo, visual_hull)
    )
    assert stereo_cd < min(0.5, 0.6 * hull_cd)


def test_stereo_extends_cavity_of_cup_to_its_base():
    assert measure_center_height(shapes.join_parts(shapes.build_cup())) < 0.3


def test_stereo_keeps_recessed_lid():
    lid = trimesh.creation.cylinder(0.95, 1.7).apply_translation([0, 0, 0.9])
    assert 1.55 < measure_center_height(shapes.join_parts(shapes.build_cup(), lid)) < 1.95


def test_stereo_keeps_thin_sheet_without_holes():
    views = render_turn(np.arange(10, 360, 30), 25, mesh=shapes.join_parts(shapes.build_box((1.2, 0.006, 1.6))))
    surface = stereo.reconstruct_surface(Views(tuple(views)), 0, discard_progress)
    assert trimesh.Trimesh(surface.vertices, surface.faces).euler_number == 2
    assert np.median(np.abs(surface.vertices[:, 1])) < 0.03
