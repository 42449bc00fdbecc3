from pathlib import Path

import bpy
import pytest
from PIL import Image

from actr.batch.asset_bundle import AssetBundle
from actr_render.data import materials
from actr_render.props import open_prop
from support.scenes import add_primitive, export_scene


@pytest.mark.parametrize(
    ("suffix", "expected_suffixes"),
    [
        (".obj", ".mtl .obj .png"),
        (".fbx", ".fbx .png"),
        (".usdc", ".png .usdc"),
        (".blend", ".blend .png"),
        (".gltf", ".bin .gltf .png"),
    ],
)
def test_bundle_holds_exactly_the_referenced_files(scene, tmp_path, suffix, expected_suffixes):
    for name in ("base color.png", "private.png"):
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    image = bpy.data.images.load(str(tmp_path / "base color.png"))
    add_primitive("cube", "Cube").data.materials.append(materials.create_textured_material("Paint", image))
    bundle = AssetBundle.from_file(export_scene(tmp_path / f"my cube{suffix}"), is_remote=True)
    assert sorted(name[name.rindex(".") :] for name in bundle.files) == expected_suffixes.split()
    assert "private.png" not in bundle.files


def test_extracted_scanned_object_is_upright_and_finds_its_texture(tmp_path):
    for directory in ("meshes", "materials/textures"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "meshes/model.obj").write_text("mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 0 4\nf 1 2 3\n")
    (tmp_path / "meshes/a.mtl").write_text("newmtl m\nmap_Kd texture.png\n")
    Image.new("RGB", (4, 4)).save(tmp_path / "materials/textures/texture.png")
    bundle = AssetBundle.from_file(tmp_path / "meshes/model.obj", is_remote=True)
    assert list(bundle.files) == ["meshes/model.obj", "materials/textures/texture.png", "meshes/a.mtl"]
    with bundle.extract_files() as path, open_prop(Path(path)) as prop:
        assert (prop.mesh.bounds[1, 2], prop.notes) == (pytest.approx(4), ())
        assert materials.list_missing_textures(prop.materials) == []
