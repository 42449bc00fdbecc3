import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from actr.capture.sfm import read_focal_length
from actr.core.arrays import to_pixels
from actr.core.cameras import Camera, look_at
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import RayCaster
from support import shapes
from support.captures import compute_angle_errors, load_views

FLOOR_HEIGHT = -0.5
SCENE = shapes.join_parts(shapes.build_box((40, 40, 1), (0, 0, FLOOR_HEIGHT - 0.5)), shapes.build_box((1, 0.7, 1)))
AZIMUTHS = (0, 31, 95, 14, 62, 47, 110, 78)


def render_photo(camera):
    """Return a view of a red box on a gray floor, both with noise at two scales, and the box's mask."""
    hits = RayCaster(SCENE).cast_camera_rays(camera)
    points, is_box = SCENE.compute_points(hits.faces, hits.barycentrics), hits.faces >= 12
    noise = np.random.default_rng(0).random((97, 89, 83))
    gray = sum(ndimage.map_coordinates(noise, points.T * scale, order=1, mode="grid-wrap") for scale in (4.3, 14)) - 0.5
    colors = np.where(is_box[:, None], [0.6, 0.05, 0.05] + gray[:, None] * [0.4, 0.3, 0.3], gray[:, None])
    return hits.scatter_values(to_pixels(colors)), hits.scatter_values(is_box)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Unordered photos from one side, at uneven heights and distances, and one photo of something else."""
    directory, cameras, masks = tmp_path_factory.mktemp("photos"), [], []
    for index, azimuth in enumerate(AZIMUTHS):
        pose = look_at(np.zeros(3), 3.6 + 0.2 * (index % 3), 38 + 5 * (index % 2), azimuth)
        pose[:3, :3] = pose[:3, :3] @ Rotation.from_euler("z", 4, degrees=True).as_matrix()
        cameras.append(Camera.from_fov(pose, 45, 400))
        image, mask = render_photo(cameras[-1])
        Image.fromarray(image).save(directory / f"{index}.jpg", quality=95)
        masks.append(mask)
    Image.new("RGB", (400, 400), "gray").save(directory / "9.jpg")
    return load_views(directory), cameras, masks


def test_read_views_finds_upright_cameras_of_handheld_photos(capture):
    views, cameras, _ = capture
    expected = [replace(view, camera=camera) for view, camera in zip(views.items, cameras, strict=True)]
    assert compute_angle_errors(views.items, expected).max() < 1


def test_read_views_masks_object_without_floor(capture):
    views, _, masks = capture
    pairs = zip(views.items, masks, strict=True)
    assert min(shapes.compute_iou(view.image[..., 3] > 127, mask) for view, mask in pairs) > 0.93


def test_read_views_finds_floor_height(capture):
    views, cameras, _ = capture
    baseline, true_baseline = (
        np.linalg.norm(first.position - second.position)
        for first, second in ((views.items[0].camera, views.items[2].camera), (cameras[0], cameras[2]))
    )
    height = (views.items[0].camera.position[2] - views.floor_height) / baseline
    assert height == pytest.approx((cameras[0].position[2] - FLOOR_HEIGHT) / true_baseline, rel=0.02)


def test_read_views_names_unregistered_photo_and_unseen_side(capture):
    warnings = " ".join(capture[0].warnings)
    assert "Left out 9.jpg" in warnings
    assert "No photo shows the prop from azimuths 110°" in warnings


def test_read_views_says_what_to_shoot_for_unrelated_photos(tmp_path):
    for index in range(6):
        noise = np.random.default_rng(index).integers(0, 256, (12, 12, 3), np.uint8)
        Image.fromarray(noise).resize((96, 96)).save(tmp_path / f"{index}.png")
    with pytest.raises(ActrError, match=r"only 0 of 6 photos\. Take 20 to 36"):
        load_views(tmp_path)


@pytest.mark.parametrize(("stored", "expected"), [(26, 26.0), (0, None)])
def test_read_focal_length_reads_exif(stored, expected):
    exif, file = Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = stored
    Image.new("RGB", (8, 8)).save(file, "JPEG", exif=exif)
    assert read_focal_length(file.getvalue()) == expected
