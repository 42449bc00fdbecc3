import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from actr.capture.posed_images import read_posed_views
from actr.core.errors import ActrError, FitError
from actr.core.io.sources import read_source
from actr.imaging.codecs import decode_image, encode_png
from support import shapes
from support.captures import PROP, load_views, render_turn

SIZE = 160


@pytest.fixture(scope="module")
def views():
    return render_turn(np.arange(0, 360, 30), size=SIZE)


@pytest.fixture
def directory(views, tmp_path):
    return shapes.write_views(tmp_path / "views", views)


def edit_cameras(directory, edit):
    document = json.loads((directory / "transforms.json").read_text())
    edit(document)
    (directory / "transforms.json").write_text(json.dumps(document))


def read_first_image(directory):
    return read_posed_views(read_source(directory)[0])[0].image


def test_read_views_accepts_per_frame_intrinsics_and_bare_paths(directory, views):
    def edit(document):
        for key in ("w", "h", "camera_angle_x", "cx", "cy"):
            del document[key]
        for index, frame in enumerate(document["frames"]):
            frame |= {"file_path": f".\\{index}", "cx": 80, "cy": 75}
            Image.open(directory / f"{index}.png").crop((0, 5, SIZE, SIZE)).save(directory / f"{index}.png")

    edit_cameras(directory, edit)
    actual = load_views(directory / "transforms.json")
    assert actual.warnings == ()
    expected_pixels = views[2].camera.project_points(PROP.vertices)[0] - [0, 5]
    assert actual.items[2].camera.project_points(PROP.vertices)[0] == pytest.approx(expected_pixels)


def test_read_posed_views_removes_lens_distortion(directory, views):
    camera = views[0].camera
    distorted = undistorted = (camera.get_pixel_centers() - SIZE / 2) / camera.focal[0]
    for _ in range(8):
        undistorted = distorted / (1 + 0.8 * (undistorted**2).sum(axis=-1, keepdims=True))
    coordinates = np.moveaxis(undistorted * camera.focal[0] + SIZE / 2 - 0.5, -1, 0)[::-1]
    channels = [map_coordinates(channel, coordinates, order=1) for channel in np.moveaxis(views[0].image, -1, 0)]
    (directory / "0.png").write_bytes(encode_png(np.dstack(channels)))
    edit_cameras(directory, lambda document: document.update(k1=0.8))
    assert shapes.compute_iou(read_first_image(directory)[..., 3] > 127, views[0].image[..., 3] > 127) > 0.99


@pytest.mark.parametrize("key", ["mask_path", "mask_file_path"])
def test_read_posed_views_applies_mask_file(directory, views, key):
    (directory / "0.png").write_bytes(encode_png(views[0].image[..., :3]))
    (directory / "mask.png").write_bytes(encode_png(views[0].image[..., 3]))
    edit_cameras(directory, lambda document: document["frames"][0].update({key: "mask.png"}))
    assert np.array_equal(read_first_image(directory), views[0].image)


@pytest.mark.parametrize("orientation", [3, 6])
def test_read_posed_views_uses_stored_pixels_despite_exif(directory, views, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(views[0].image[:120]).save(directory / "0.png", exif=exif)
    edit_cameras(directory, lambda document: document["frames"][0].update(h=120))
    assert np.array_equal(read_first_image(directory), views[0].image[:120])


def test_read_views_leaves_out_absent_image(directory):
    (directory / "3.png").unlink()
    actual = load_views(directory)
    assert [view.source_file for view in actual.items] == [f"{index}.png" for index in range(12) if index != 3]
    assert "3.png" in actual.warnings[0]


def test_read_views_leaves_out_contradicting_view(directory, views):
    (directory / "5.png").write_bytes(encode_png(np.roll(views[5].image, 30, axis=0)))
    actual = load_views(directory)
    assert len(actual.items) == 11
    assert "Left out 5.png" in actual.warnings[0]


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        (range(11, -1, -1), "in reverse order"),
        (sorted(range(12), key=str), "sorted as text"),
        ([0, 7, 4, 9, 1, 11, 3, 6, 10, 2, 8, 5], "belongs to its image"),
    ],
)
def test_read_views_rejects_misordered_images_with_overlay(tmp_path, views, order, cause):
    misordered = [replace(view, image=views[index].image) for view, index in zip(views, order, strict=True)]
    with pytest.raises(FitError, match=f"contradict the cameras.*{cause}") as caught:
        load_views(shapes.write_views(tmp_path, misordered))
    assert (decode_image(caught.value.overlay_png, "overlay")[..., :3] == (230, 20, 20)).all(axis=-1).mean() > 0.005


def flip_camera_axes(document):
    for frame in document["frames"]:
        frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * [1, -1, -1, 1]).tolist()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (flip_camera_axes, "Camera 0 faces away"),
        (lambda document: document.update(w=640, h=480), "0.png is 160×160 pixels, but its camera is for 640×480"),
        (lambda document: document.update(frames=document["frames"][:1]), "at least 2"),
    ],
)
def test_read_views_names_invalid_camera_file(directory, edit, cause):
    edit_cameras(directory, edit)
    with pytest.raises(ActrError, match=cause):
        load_views(directory)
