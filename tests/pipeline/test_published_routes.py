"""Each published back end's frame conversion, with a fake network that knows an asymmetric prop."""

import json
import socket
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from actr.core.cameras import Camera, look_at
from actr.core.errors import ActrError, Cancelled
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views, render_view
from actr.core.io import transforms
from actr.core.io.sources import InputFile, Source
from actr.core.jobs import Job, Settings
from actr.core.mesh import Mesh
from actr.core.orbits import Limits, Orbit, Viewpoint, build_paper_candidates
from actr.core.progress import Notice, discard_progress
from actr.export import pixal3d
from actr.generate import sv3d
from actr.imaging.codecs import decode_image, encode_png
from actr.meshing.metrics import compare_meshes
from actr.meshing.repair import make_watertight
from actr.meshing.surface import find_non_manifold_edges, label_components
from actr.models import store
from actr.models.sv3d import sampling
from actr.pipeline.routes import run_job
from actr.predict import slice3d, triposr
from actr.predict.prediction import Prediction
from actr.reconstruct import instantmesh, trellis, visual_hull
from support import fakes, shapes

PROP = shapes.remove_buried_faces(shapes.build_asymmetric_mesh())
IMAGE_SOURCE = Source(
    "picture",
    (
        InputFile(
            "prop", encode_png(shapes.render_patterned_views(PROP, shapes.create_orbit_cameras(PROP, [20]))[0].image)
        ),
    ),
)


def matches_only_in_place(mesh, truth, max_distance, fit=False):
    centered = truth.vertices - truth.center
    control_vertices = [
        centered * [-1, 1, 1],
        centered * [1, -1, 1],
        centered * [-1, -1, 1],
        centered[:, [1, 0, 2]] * [1, -1, 1],
    ]
    distance, *control_distances = (
        compare_meshes(mesh, Mesh(vertices + truth.center, truth.faces), fit, 10_000).cd
        for vertices in (centered, *control_vertices)
    )
    return distance < min(max_distance, 0.6 * min(control_distances))


@pytest.fixture(scope="module")
def far_views():
    """Of a prop that is large and far from the origin, by cameras that do not aim at it."""
    truth = Mesh(PROP.vertices * 7 + [30, -20, 5], PROP.faces)
    cameras = [
        camera.crop_window((-40, 10, 200, 190), 240, 180)
        for camera in shapes.create_orbit_cameras(truth, 15 + shapes.WAVE, 200)
    ]
    return truth, Views(tuple(View(camera, render_view(RayCaster(truth), camera)) for camera in cameras))


def test_instantmesh_converts_cameras_and_mesh_between_frames(monkeypatch, far_views):
    def carve_hull(images, camera_vectors, progress):
        assert images.shape == (6, 320, 320, 3)
        poses = [np.vstack([row[:12].reshape(3, 4), [0, 0, 0, 1]]) for row in camera_vectors]
        x, y, _ = np.array(poses)[:, :3, 3].T
        assert np.degrees(np.arctan2(y, x)) == pytest.approx([0, 54, 126, 180 * np.sign(y[3]), -126, -54], abs=2)
        assert camera_vectors[:, 14:] == pytest.approx(0.5)
        cameras = [
            Camera(pose, 320, 320, tuple(320 * row[12:14]), (160, 160))
            for pose, row in zip(poses, camera_vectors, strict=True)
        ]
        rgba = np.concatenate([images, np.uint8(255) * (images.min(-1, keepdims=True) < 235)], axis=-1)
        shape = visual_hull.VisualHull(list(map(View, cameras, rgba))).carve_volume(cells=64).extract_surface()
        assert 0.8 < np.abs(shape.bounds).max() < 1.05
        return shape

    monkeypatch.setattr(instantmesh, "predict_mesh", carve_hull)
    assert matches_only_in_place(instantmesh.reconstruct_surface(far_views[1], 0, discard_progress), far_views[0], 2.5)


def test_triposr_mesh_is_upright_aligned_and_colors_hidden_side(monkeypatch, add_model):
    right, up, back = look_at(np.zeros(3), 1, 20, 0)[:3, :3].T
    closed = make_watertight(PROP, discard_progress)
    blue = np.tile(np.uint8([0, 0, 255]), (len(closed.vertices), 1))
    model_mesh = Mesh(
        0.4 * closed.vertices @ np.column_stack([back, right, up]) + 0.1, closed.faces, vertex_colors=blue
    )
    monkeypatch.setattr(triposr, "predict_mesh", lambda *_: model_mesh)
    add_model("triposr")
    result = run_job(Job(IMAGE_SOURCE, Settings(20, predictor="triposr", faces=3000)))
    assert dict(result.made_by)["mesh"] == "draft from TripoSR (the local small-triposr.ckpt, no self-test)"
    assert matches_only_in_place(result.mesh, PROP, 1.2, fit=True)
    front, behind = (render_view(RayCaster(result.mesh), result.cameras[index]) for index in (0, 10))
    assert shapes.compute_iou(front[..., 3] > 127, result.picture[..., 3] > 127) > 0.94
    assert np.median(behind[behind[..., 3] > 0], axis=0) == pytest.approx([0, 0, 255, 255], abs=5)


def test_sv3d_frames_match_their_cameras(monkeypatch, add_model):
    reference_view = replace(Viewpoint.from_mesh(PROP, 20), fov=20, distance=9)
    orbit, stages = Orbit(reference_view, build_paper_candidates(20, Limits())[30]), []

    def render_frames(networks, image, polars, azimuths, *_):
        """From +X towards +Y, in a world where the image's camera is on +X, with a field of view of 33.8°."""
        assert azimuths[-1] == 0
        rotated = RayCaster(Mesh((PROP.vertices - PROP.center)[:, [1, 0, 2]] * [-1, 1, 1], PROP.faces))
        distance, frames = 9 * np.tan(np.radians(10)) / np.tan(np.radians(16.9)), []
        for polar, azimuth in zip(polars, azimuths, strict=True):
            back = np.array([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])
            right, pose = np.array([-np.sin(azimuth), np.cos(azimuth), 0]), np.eye(4)
            pose[:3] = np.column_stack([right, np.cross(back, right), back, distance * back])
            frames.append(
                np.repeat(1.0 - rotated.cast_camera_rays(Camera.from_fov(pose, 33.8)).hit[..., None], 3, axis=-1)
            )
        return np.array(frames)

    add_model("sv3d")
    monkeypatch.setattr(sampling, "sample_frames", render_frames)
    image = render_view(RayCaster(PROP), reference_view.get_camera())
    views = sv3d.generate_views(image, PROP, orbit, 0, lambda stage, _: stages.append(stage)).items
    for view in views[1:-1]:
        assert shapes.compute_iou(view.image[..., 0] < 128, RayCaster(PROP).cast_camera_rays(view.camera).hit) > 0.99
    assert (
        shapes.compute_iou(views[0].image[..., 3] > 127, RayCaster(PROP).cast_camera_rays(views[0].camera).hit) > 0.88
    )
    assert (
        any(isinstance(stage, Notice) and "will take about" in stage for stage in stages) != torch.cuda.is_available()
    )


@pytest.fixture
def trellis_call(tmp_path, add_model):
    """An installation that answers with the prop rotated, shrunk, unwelded and full of cracks."""
    rotated = Rotation.from_euler("z", 127, degrees=True).apply(PROP.vertices - PROP.center) / 2.5
    directory = fakes.write_trellis_checkout(tmp_path, Mesh(rotated, PROP.faces))
    store.add_model("trellis", tmp_path, Path(sys.executable))
    store.trust_model("trellis")
    return lambda: json.loads((directory / "call.json").read_text())


def test_trellis_six_view_mesh_is_watertight_and_in_world_frame(trellis_call, far_views):
    mesh = trellis.reconstruct_multidiffusion(far_views[1], 7, discard_progress)
    assert trellis_call() == [["RGBA"] * 6, 7, "multidiffusion"]
    assert matches_only_in_place(mesh, far_views[0], 1.2)
    assert (len(find_non_manifold_edges(mesh.faces)), label_components(mesh).max()) == (0, 0)


def test_trellis_single_image_mesh_faces_front(trellis_call):
    result = run_job(Job(IMAGE_SOURCE, Settings(20, reconstructor="trellis", faces=3000)))
    assert (trellis_call(), result.is_draft) == ([["RGBA"], 0, None], False)
    assert dict(result.made_by)["mesh"].startswith("TRELLIS")
    assert matches_only_in_place(result.mesh, PROP, 2, fit=True)


def test_trellis_failure_is_reported(trellis_call, far_views):
    with pytest.raises(ActrError, match="TRELLIS failed: RuntimeError: no CUDA here"):
        trellis.reconstruct_stochastic(far_views[1], 1, discard_progress)


def test_trellis_opens_no_url_when_offline(trellis_call, far_views, tmp_path, monkeypatch):
    """torch.hub downloads through `urllib.request.urlopen`, as the fake does with this seed."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/weights"
    (tmp_path / "trellis" / "pipelines" / "url").write_text(url)
    with pytest.raises(ActrError, match="online access is turned off"):
        trellis.reconstruct_stochastic(far_views[1], 3, discard_progress)


def test_trellis_can_be_cancelled(trellis_call, far_views):
    def cancel_job(stage, fraction):
        raise Cancelled

    with pytest.raises(Cancelled):
        trellis.reconstruct_stochastic(far_views[1], 2, cancel_job)


def test_slice3d_slices_replace_builtin_slices(add_model):
    add_model("slice3d")
    result = run_job(Job(IMAGE_SOURCE, Settings(20, predictor="slice3d"), "plan"))
    assert result.differences.slices.shape == (4, 128, 128, 4)
    assert dict(result.made_by)["slices"].startswith("Slice3D")


def test_slice3d_near_black_background_is_transparent(monkeypatch):
    output = torch.full((4, 3, 8, 8), -2.5).tanh()
    output[:, :, 2:6, 2:6] = 0
    monkeypatch.setattr(slice3d, "predict_slices", lambda image: output)
    initial = Prediction(Viewpoint.from_mesh(PROP, 20), PROP, None, "")
    slices = slice3d.refine_prediction(None, initial, discard_progress).slices
    assert np.array_equal(slices[..., 3] > 0, output[:, 0] == 0)


def test_pixal3d_export_starts_level_on_minus_y_and_matches_masks(far_views):
    truth, views = far_views
    files = pixal3d.encode_views(views.items, truth)
    frames = transforms.parse_frames(files["pixal3d/transforms.json"])
    assert frames[0].pose == pytest.approx(look_at(np.zeros(3), -frames[0].pose[1, 3], 0, 0), abs=1e-6)
    tilted = Mesh(
        Rotation.from_euler("x", 15, degrees=True).apply(truth.vertices - truth.center) / truth.size, truth.faces
    )
    for frame in frames[::5]:
        mask = decode_image(files[f"pixal3d/{frame.file_path}"], "")[..., 3] > 127
        assert shapes.compute_iou(mask, RayCaster(tilted).cast_camera_rays(frame.to_camera()).hit) > 0.95


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        (Settings(generator="sv3d"), "actr models fetch sv3d"),
        (Settings(reconstructor="trellis"), "actr models add trellis"),
        (Settings(reconstructor="neus"), "Choose the sv3d generator"),
    ],
)
def test_unavailable_route_is_refused_before_any_stage(settings, hint, monkeypatch):
    monkeypatch.setattr(store, "find_checkpoint", lambda name: None)
    with pytest.raises(ActrError, match=hint):
        run_job(Job(IMAGE_SOURCE, settings), progress=lambda *_: pytest.fail("work began"))
