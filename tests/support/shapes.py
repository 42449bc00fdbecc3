"""Meshes, cameras and views with known answers."""

import numpy as np
import trimesh
from PIL import Image

from actr.core.arrays import to_pixels
from actr.core.cameras import Camera, look_at
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.core.io import transforms
from actr.core.mesh import Mesh
from actr.core.orbits import Orbit, Viewpoint
from actr.imaging.codecs import encode_png

WAVE = np.concatenate([[0], np.cumsum([5] * 3 + [-5] * 10 + [5] * 7)])


def join_parts(*parts):
    joined = trimesh.util.concatenate(parts)
    return Mesh(np.array(joined.vertices), np.array(joined.faces))


def build_ball(radius=1.0, center=(0, 0, 0), subdivisions=4):
    return trimesh.creation.icosphere(subdivisions, radius).apply_translation(center)


def build_box(sides=(1, 1, 1), center=(0, 0, 0)):
    return trimesh.creation.box(sides).apply_translation(center)


def build_cup(height=2.0, wall=0.08):
    profile = [[0, 0], [1, 0], [1, height], [1 - wall, height], [1 - wall, wall], [0, wall]]
    return trimesh.creation.revolve(profile, sections=96)


def build_asymmetric_mesh():
    """No mirror or turn maps it onto itself: an arm to the right, a nose to the front, a leg at the back left."""
    return join_parts(
        build_ball(0.6),
        build_box((0.9, 0.3, 0.3), (0.8, 0, 0.25)),
        build_ball(0.25, (-0.15, -0.65, 0.1)),
        build_box((0.22, 0.22, 0.7), (-0.25, 0.2, -0.75)),
    )


def create_camera(elevation, azimuth, distance=4.0, fov=60.0, size=64):
    return Camera.from_fov(look_at(np.zeros(3), distance, elevation, azimuth), fov, size)


def create_orbit_cameras(mesh, elevations, size=576):
    elevations = np.asarray(elevations, float)
    return [
        camera.with_size(size, size) for camera in Orbit(Viewpoint.from_mesh(mesh, elevations[0]), elevations).cameras()
    ]


def compute_pattern_colors(points):
    """Blotches that belong to places in space, so that all views agree."""
    waves = np.random.default_rng(0).normal(0, 9, (12, 3))
    return 0.45 + 0.16 * np.sin(points @ waves.T + np.arange(12)).reshape(-1, 3, 4).sum(axis=2)


def render_patterned_views(mesh, cameras):
    ray_caster, views = RayCaster(mesh), []
    for camera in cameras:
        hits = ray_caster.cast_camera_rays(camera.with_size(2 * camera.width, 2 * camera.height))
        colors = np.pad(
            compute_pattern_colors(mesh.compute_points(hits.faces, hits.barycentrics)),
            ((0, 0), (0, 1)),
            constant_values=1,
        )
        views.append(View(camera, np.asarray(Image.fromarray(hits.scatter_values(to_pixels(colors))).reduce(2))))
    return views


def write_views(directory, views):
    directory.mkdir(parents=True, exist_ok=True)
    for index, view in enumerate(views):
        (directory / f"{index}.png").write_bytes(encode_png(view.image))
    names = [{"file_path": f"{index}.png"} for index in range(len(views))]
    (directory / "transforms.json").write_bytes(transforms.encode_cameras([view.camera for view in views], names))
    return directory


def remove_buried_faces(mesh):
    """Without the faces that lie buried where parts overlap."""
    fine = trimesh.Trimesh(mesh.vertices, mesh.faces).subdivide_to_size(0.06)
    mesh = Mesh(np.array(fine.vertices), np.array(fine.faces))
    probe = RayCaster(mesh).create_probe(fine.triangles_center, mesh.normals)
    return Mesh(
        mesh.vertices,
        mesh.faces[probe.compute_cosines_from(10 * build_ball(subdivisions=1).vertices[:, None]).max(axis=0) > 0],
    )


def compute_iou(a, b):
    return (a & b).sum() / (a | b).sum()
