import numpy as np
import pytest

from actr.core.errors import ActrError
from actr.core.progress import discard_progress
from actr.train.data.dataset import read_libraries, sample_prop
from actr.train.data.materials import SampleRenderer, TextureBank
from actr.train.data.shape_samples import sample_camera
from support import shapes


@pytest.fixture(scope="module")
def colored_library(tmp_path_factory):
    """A sphere whose linear vertex color is (1, 0.216, 0), which is (255, 128, 0) in sRGB."""
    directory, sphere = tmp_path_factory.mktemp("colored"), shapes.build_ball(subdivisions=2)
    sphere.visual.vertex_colors = [255, 55, 0, 255]
    for index in range(2):
        sphere.export(directory / f"{index}.glb")
    return read_libraries(directory, discard_progress)[0]


def test_one_prop_is_held_out_of_small_directory(props_directory):
    training, held_out = read_libraries(props_directory, discard_progress)
    assert (len(training.meshes), len(held_out.meshes)) == (2, 1)


def test_directory_without_props_is_rejected(tmp_path):
    with pytest.raises(ActrError, match="holds 0 GLB files"):
        read_libraries(tmp_path, discard_progress)


def test_vertex_colors_are_read_as_srgb(colored_library):
    assert np.unique(colored_library.meshes[0].vertex_colors, axis=0).tolist() == [[255, 128, 0]]


def test_augmented_props_keep_vertex_colors(colored_library, monkeypatch):
    monkeypatch.setattr("actr.train.data.dataset.PROCEDURAL_FRACTION", 0)
    rng = np.random.default_rng(0)
    assert sum(sample_prop(colored_library, rng).vertex_colors is not None for _ in range(20)) >= 10


def test_images_show_vertex_colors(colored_library, monkeypatch):
    monkeypatch.setattr("actr.train.data.materials.MESH_COLOR_PROBABILITY", 1)
    rng = np.random.default_rng(0)
    renderer = SampleRenderer(colored_library.meshes[0], TextureBank([], rng, 1))
    camera = sample_camera(renderer.mesh, rng, size=64)
    image = renderer.render_image(camera, renderer.ray_caster.cast_camera_rays(camera), rng)
    # The renderer permutes the channels.
    channels = np.sort(np.median(image[image[..., 3] == 255, :3], axis=0))
    assert channels / channels[2] == pytest.approx([0, 0.5, 1], abs=0.05)
