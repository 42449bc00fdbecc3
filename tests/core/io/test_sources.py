import numpy as np
import pytest

from actr.core.errors import ActrError
from actr.core.io import transforms
from actr.core.io.sources import read_source
from support import shapes
from support.captures import render_turn


@pytest.fixture
def directory(tmp_path):
    return shapes.write_views(tmp_path / "views", render_turn([0, 90, 180], size=16))


def test_read_source_sorts_frames_naturally_and_skips_hidden_files(tmp_path):
    for name in ("Frame 10.PNG", "Frame 9.ppm", "frame 1.png", "._Frame 9.PNG"):
        (tmp_path / name).write_bytes(b"")
    assert [file.label for file in read_source(tmp_path)[0].files] == ["frame 1.png", "Frame 9.ppm", "Frame 10.PNG"]


def test_read_source_finds_training_camera_file(directory):
    cameras_path = (directory / "transforms.json").rename(directory / "transforms_train.json")
    assert read_source(directory)[0].cameras == cameras_path.read_bytes()


def test_read_source_rejects_camera_file_without_any_image(directory):
    for path in directory.glob("*.png"):
        path.unlink()
    with pytest.raises(ActrError, match=r"names 0\.png, 1\.png, 2\.png, but there is no such image"):
        read_source(directory)


def write_colmap_project(directory, model_name, write_method):
    """Return a model that COLMAP itself has written to `sparse/0`."""
    pycolmap = pytest.importorskip("pycolmap")
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_frames_per_rig=4, num_points3D=20)
    options.camera_model_id = getattr(pycolmap.CameraModelId, model_name)
    options.camera_params = {
        "SIMPLE_RADIAL": [1280, 512, 384, 0.05],
        "OPENCV": [1280, 1270, 500, 390, 0.05, -0.02, 0.003, -0.002],
        "OPENCV_FISHEYE": [1280, 1270, 500, 390, 0, 0, 0, 0],
    }[model_name]
    model = pycolmap.synthesize_dataset(options)
    for subdirectory in ("sparse/0", "images"):
        (directory / subdirectory).mkdir(parents=True)
    getattr(model, write_method)(directory / "sparse/0")
    for image in model.images.values():
        (directory / "images" / image.name).write_bytes(b"")
    return model


@pytest.mark.parametrize(
    ("model_name", "write_method", "subdirectory"),
    [
        ("SIMPLE_RADIAL", "write_binary", "."),
        ("OPENCV", "write_text", "sparse/0"),
        ("OPENCV", "write_binary", "sparse"),
    ],
)
def test_read_source_projects_like_colmap(tmp_path, model_name, write_method, subdirectory):
    model = write_colmap_project(tmp_path, model_name, write_method)
    frames = transforms.parse_frames(read_source(tmp_path / subdirectory)[0].cameras)
    points = np.array([point.xyz for point in model.points3D.values()])
    assert len(frames) == 4
    for frame in frames:
        expected = np.array([model.find_image_with_name(frame.file_path).project_point(point) for point in points])
        assert frame.to_camera().project_points(points)[0] == pytest.approx(expected, abs=1e-3)


def test_read_source_rejects_colmap_fisheye_model(tmp_path):
    write_colmap_project(tmp_path, "OPENCV_FISHEYE", "write_binary")
    with pytest.raises(ActrError, match="image_undistorter"):
        read_source(tmp_path)


def test_read_source_rejects_truncated_colmap_model(tmp_path):
    write_colmap_project(tmp_path, "SIMPLE_RADIAL", "write_binary")
    path = tmp_path / "sparse/0/images.bin"
    path.write_bytes(path.read_bytes()[:80])
    with pytest.raises(ActrError, match="cannot be read"):
        read_source(tmp_path)
