"""`actr texture`: a mesh file and a directory of posed views to a result directory."""

from __future__ import annotations

from actr.capture.posed_images import read_posed_views
from actr.core.errors import ActrError
from actr.core.io.hashing import hash_values
from actr.core.io.result_directory import ResultDirectory
from actr.core.io.sources import hash_mesh_file, read_source
from actr.core.progress import Progress, discard_progress
from actr.core.texturing.origin import SEEN_CHANNEL
from actr.core.texturing.requests import TextureReport, TextureRequest
from actr.imaging.codecs import encode_png
from actr_render.texturing.headless import bake_mesh_file

OUTPUT_NAMES = ("mesh.glb", "seen.png", "seen")


def handle_request(request: TextureRequest, progress: Progress = discard_progress) -> TextureReport:
    """Run `request` in this process, which must have bpy. It replaces Blender's open file."""
    mesh_key, (source, input_paths) = hash_mesh_file(request.mesh_path), read_source(request.views_path)
    if source.cameras is None:
        raise ActrError(f"{request.views_path} has no transforms.json, expected views with cameras.")
    key, input_paths = hash_values(mesh_key, source.key), [request.mesh_path, *input_paths]
    directory = ResultDirectory(request.output_directory, key, OUTPUT_NAMES, input_paths)
    views = read_posed_views(source, progress)
    glb, baked = bake_mesh_file(request.mesh_path, views, request.texture_size, request.up, progress)
    seen_fraction = round(float(baked.measure_origin_fractions()[SEEN_CHANNEL]), 3)
    with directory.publish_files({"texture": "projection of posed views"}, {"texture_seen": seen_fraction}) as write:
        write("mesh.glb", glb)
        for index, texture in enumerate(baked.textures):
            name = "seen.png" if len(baked.textures) == 1 else f"seen/{index + 1}-{texture.file_stem}.png"
            write(name, encode_png(texture.origin[..., SEEN_CHANNEL]))
    return TextureReport(seen_fraction, len(views), source.warnings + baked.warnings + directory.warnings)
