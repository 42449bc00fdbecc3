"""Installs the built zip and uses it with a real worker, in a Python that has only bpy and numpy, as Blender's does.

Run by test_extension.py. Each scenario's outcome goes into `results.json`, so that one failure fails one test.
"""

import json
import os
import sys
import traceback
from pathlib import Path

import bpy

# isort: split
import bmesh

archive, worker_python, image_path, output_directory, *scenario_names = sys.argv[1:]
ADDON = "bl_ext.user_default.actr"


def get_worker():
    (worker,) = sys.modules[f"{ADDON}.worker_client"]._running.values()
    return worker


def describe_mesh(member):
    data = bmesh.new()
    data.from_mesh(member.data)
    return {
        "name": member.name,
        "provenance": {stage: member.get(stage) for stage in ("views", "mesh")},
        "face_count": len(data.faces),
        "non_manifold_edge_count": sum(not edge.is_manifold for edge in data.edges),
        "texture_size": member.active_material.node_tree.nodes.active.image.size[0],
    }


def reconstruct_image(options):
    options.faces, options.texture_size = 2000, "512"
    bpy.ops.actr.reconstruct(filepath=image_path)
    first = describe_mesh(bpy.context.object)
    options.faces = 500
    bpy.ops.actr.update_result()
    bpy.ops.wm.save_as_mainfile(filepath=f"{output_directory}/saved.blend", compress=False)
    return {
        "first": first,
        "updated": describe_mesh(bpy.context.object),
        "is_token_saved": get_worker().token.encode() in Path(output_directory, "saved.blend").read_bytes(),
    }


def render_cube(options):
    bpy.ops.mesh.primitive_cube_add()
    options.views, options.look, options.folder = 3, "FLAT", f"{output_directory}/truth"
    bpy.ops.actr.plan()
    bpy.ops.actr.render()
    return {
        "views": sorted(path.name for path in Path(options.folder, "views").iterdir()),
        "core_path": Path(sys.modules["actr.core"].__file__).as_posix(),
    }


def replace_dead_worker(options):
    bpy.ops.actr.check_worker()
    get_worker().popen.kill()
    get_worker().popen.wait()
    bpy.ops.mesh.primitive_cube_add()
    options.planner = "paper"
    bpy.ops.actr.plan()
    return options.result["actr_summary"]


def run_published_routes(options):
    options.generator, options.faces, options.texture_size, meshes = "sv3d", 2000, "512", {}
    for name in ("hull", "stereo", "instantmesh", "trellis"):
        options.reconstructor = name
        try:
            bpy.ops.actr.reconstruct(filepath=f"{output_directory}/ball.png")
            meshes[name] = describe_mesh(bpy.context.object)
        except RuntimeError as error:
            meshes[name] = {"refusal": str(error)}
    return meshes


def disable_addon(options):
    bpy.ops.actr.check_worker()
    worker = get_worker()
    bpy.ops.preferences.addon_disable(module=ADDON)
    return {"is_worker_alive": worker.is_alive}


bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
bpy.context.preferences.system.use_online_access = True
bpy.context.preferences.addons[ADDON].preferences.python = worker_python
results = {}
for scenario_name in [*scenario_names, "disable_addon"]:
    try:
        bpy.ops.wm.read_homefile(use_empty=True)
        results[scenario_name] = {"value": globals()[scenario_name](bpy.context.scene.actr)}
    except Exception:
        results[scenario_name] = {"error": traceback.format_exc()}
Path(output_directory, "results.json").write_text(json.dumps(results))
os._exit(0)  # The bpy 4.2 module frees its panels after Python has ended, and crashes.
