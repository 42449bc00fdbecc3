import json

import bpy
import numpy as np
import pytest

from actr.core import coverage
from actr.core.errors import ActrError
from actr.core.io.gltf import encode_container
from actr.core.io.selection import Selection
from actr_render import headless
from actr_render.props import open_prop, scene_prop
from support import shapes
from support.scenes import (
    EXPORTERS,
    add_primitive,
    export_scene,
)


@pytest.mark.parametrize("suffix", EXPORTERS)
def test_open_prop_reads_same_mesh_from_every_format(scene, tmp_path, suffix):
    add_primitive("monkey", "Monkey", location=(3, -2, 1), rotation=(0.2, 0, 0.5)).scale = (1, 2, 0.5)
    with scene_prop(scene.objects) as prop:
        mesh = prop.mesh
    orbit = shapes.create_orbit_cameras(mesh, 15 + shapes.WAVE)
    expected = coverage.measure(mesh, orbit, resolution=256)
    path = export_scene(tmp_path / f"prop é{suffix}").rename(tmp_path / f"prop é{suffix.upper()}")
    with open_prop(path) as prop:
        assert prop.mesh.bounds == pytest.approx(mesh.bounds, abs=1e-3)
        assert bool(prop.notes) == (suffix in (".obj", ".ply", ".stl"))
    result = headless.coverage(path, orbit, resolution=256)
    assert result.fractions[:, -1] == pytest.approx(
        (expected.surface if suffix == ".stl" else expected.uv)[:, -1], abs=0.003
    )


@pytest.mark.parametrize("suffix", EXPORTERS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_open_prop_rejects_non_finite_coordinate(scene, tmp_path, suffix, value):
    # Some exporters validate too, so for them a marked coordinate is swapped in the saved bytes.
    marker = np.float32(-1.234375)
    positions = np.arange(24, dtype=np.float32) ** 2
    positions[0] = value if suffix in (".fbx", ".usdc", ".blend") else marker
    add_primitive("cube", "Cube").data.attributes["position"].data.foreach_set("vector", positions)
    bpy.context.object.update_tag()
    path = export_scene(tmp_path / f"prop{suffix}")
    for file in tmp_path.iterdir():
        data = file.read_bytes().replace(f"v {marker}".encode(), f"v {value}".encode())
        file.write_bytes(data.replace(marker.tobytes(), np.float32(value).tobytes()))
    with pytest.raises(ActrError, match="not finite"), open_prop(path) as prop:
        _ = prop.mesh


@pytest.mark.parametrize("layout", ["ascii", "binary_big_endian", "binary_little_endian"])
def test_open_prop_rejects_nan_ply_coordinates_but_not_normals(tmp_path, layout):
    def write_ply(rows):
        header = f"ply\nformat {layout} 1.0\ncomment é\nelement vertex 3\nproperty float nx\n"
        header += "".join(f"property float32 {axis}\n" for axis in "xyz")
        header += "element face 1\nproperty list uchar uchar vertex_indices\nend_header\n"
        text = "".join(" ".join(map(str, row)) + "\n" for row in [*rows, [3, 0, 1, 2]]).encode()
        packed = np.array(rows, ">f4" if "big" in layout else "<f4").tobytes() + bytes([3, 0, 1, 2])
        (tmp_path / "a.ply").write_bytes(header.encode() + (text if layout == "ascii" else packed))
        return tmp_path / "a.ply"

    with open_prop(write_ply([[np.nan, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 3]])) as prop:
        assert prop.mesh.bounds[1].tolist() == [1, 2, 3]
    path = write_ply([[0, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, np.nan]])
    with pytest.raises(ActrError, match="not finite"), open_prop(path):
        pass


def test_open_prop_applies_up_axis(scene, tmp_path):
    add_primitive("cone", "Cone", depth=6, location=(0, 0, 3))
    bpy.ops.wm.obj_export(filepath=str(tmp_path / "z.obj"), up_axis="Z", forward_axis="Y")
    with open_prop(tmp_path / "z.obj", Selection(up="z")) as prop:
        assert (prop.mesh.bounds[1].tolist(), prop.notes) == (pytest.approx([1, 1, 6]), ())


def test_open_prop_does_not_run_blend_scripts(scene, tmp_path):
    add_primitive("cube", "Cube")
    script = bpy.data.texts.new("start.py")
    script.write(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    script.use_module = True
    path = export_scene(tmp_path / "scripted.blend")
    with open_prop(path):
        assert not (tmp_path / "ran").exists()
    bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=True)
    assert (tmp_path / "ran").exists()


def edit_gltf(path, edit_document):
    document = json.loads(path.read_text())
    edit_document(document)
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("extension", "remedy"),
    [("KHR_texture_basisu", "ktxdecompress"), ("VENDOR_unknown", "without that extension")],
)
def test_open_prop_names_unsupported_gltf_extension_and_remedy(scene, tmp_path, extension, remedy):
    add_primitive("cube", "Cube")
    path = export_scene(tmp_path / "cube.gltf")
    edit_gltf(path, lambda document: document.update(extensionsUsed=[extension], extensionsRequired=[extension]))
    with pytest.raises(ActrError, match=f"requires the glTF extension {extension}.*{remedy}"), open_prop(path):
        pass


@pytest.mark.parametrize(("is_required", "is_binary"), [(False, False), (True, True)])
def test_open_prop_omits_hidden_gltf_nodes_with_their_children(scene, tmp_path, is_required, is_binary):
    add_primitive("cube", "Visible")
    hidden = add_primitive("cube", "Hidden", location=(5, 0, 0))
    add_primitive("cube", "Child", location=(0, 5, 0)).parent = hidden

    def hide_node(document):
        node = next(node for node in document["nodes"] if node["name"] == "Hidden")
        node["extensions"] = {"KHR_node_visibility": {"visible": False}}
        document.update(
            extensionsUsed=["KHR_node_visibility"], extensionsRequired=["KHR_node_visibility"] * is_required
        )

    edit_gltf(path := export_scene(tmp_path / "two cubes.gltf"), hide_node)
    if is_binary:
        document = json.loads(path.read_text())
        del document["buffers"][0]["uri"]
        (path := path.with_suffix(".glb")).write_bytes(
            encode_container(document, path.with_suffix(".bin").read_bytes())
        )
    with open_prop(path) as prop:
        assert prop.mesh.bounds.tolist() == [[-1, -1, -1], [1, 1, 1]]
