import json

import numpy as np
import pytest
from PIL import Image

from actr import api
from actr.capture.named_views import SIDE_ANGLES, find_named_files, load_named_views
from actr.core.errors import ActrError, FitError
from actr.core.io.sources import InputFile, Source, read_source
from actr.core.jobs import Settings
from actr.core.mesh import Mesh
from actr.core.progress import discard_progress
from actr.meshing.metrics import compare_meshes
from actr.predict.builtin import predict_shape
from support import shapes
from support.captures import PROP, render_turn


def create_source(*names):
    return Source("frames", tuple(InputFile(name, b"") for name in names))


def write_named_views(directory, sizes, mesh=PROP):
    """Write each side at its own image size, cropped to the object with uneven margins."""
    for side, size in sizes.items():
        elevation, azimuth = SIDE_ANGLES[side]
        image = Image.fromarray(render_turn([azimuth], elevation or 4, size, mesh=mesh)[0].image)
        image.crop(np.add(image.getbbox(), (-20, -5, 6, 12)).tolist()).save(directory / f"prop_{side.title()}.PNG")
    return directory


def load_with_builtin_model(directory, model):
    return load_named_views(
        read_source(directory)[0], model, lambda image: predict_shape(image, model), discard_progress
    )


def normalize_mesh(mesh):
    return Mesh((mesh.vertices - mesh.center) / mesh.size, mesh.faces)


@pytest.mark.parametrize(
    "name", ["front.png", "crate_Front.PNG", "crateFront.jpg", "FRONT view 2.png", "laptop-front.png"]
)
def test_find_named_files_recognizes_side(name):
    assert {side: file.label for side, file in find_named_files(create_source("top.png", name)).items()} == {
        "front": name,
        "top": "top.png",
    }


def test_find_named_files_ignores_sides_inside_words():
    assert find_named_files(create_source("laptop.png", "backpack.png", "upright.png")) == {}


def test_find_named_files_rejects_duplicate_side():
    with pytest.raises(ActrError, match=r"Both front\.png and front\.jpg"):
        find_named_files(create_source("front.png", "front.jpg", "back.png"))


def test_reconstruct_fuses_named_views(tmp_path):
    (tmp_path / "views").mkdir()
    directory = write_named_views(tmp_path / "views", {"top": 200, "front": 256, "right": 330})
    result = api.reconstruct(directory, tmp_path / "out", Settings(faces=2000, texture_size=256))
    truth = normalize_mesh(shapes.remove_buried_faces(PROP))
    assert compare_meshes(normalize_mesh(result.mesh), truth, 20_000).cd < 2
    frames = json.loads((tmp_path / "out" / "transforms.json").read_text())["frames"]
    assert [frame["source_file"] for frame in frames] == ["prop_Front.PNG", "prop_Right.PNG", "prop_Top.PNG"]


def test_load_named_views_leaves_out_contradicting_opposite_view(tmp_path, model):
    write_named_views(tmp_path, {"front": 128, "right": 128})
    write_named_views(tmp_path, {"back": 128}, shapes.join_parts(shapes.build_box((0.4, 0.4, 2))))
    views = load_with_builtin_model(tmp_path, model)
    assert [view.source_file for view in views.items] == ["prop_Front.PNG", "prop_Right.PNG"]
    assert "Left out prop_Back.PNG" in views.warnings[-1]


def test_load_named_views_rejects_views_of_different_props(tmp_path, model):
    write_named_views(tmp_path, {"front": 128})
    write_named_views(tmp_path, {"back": 128}, shapes.join_parts(shapes.build_box((0.4, 0.4, 2))))
    with pytest.raises(FitError, match="differ in pose or proportions"):
        load_with_builtin_model(tmp_path, model)
