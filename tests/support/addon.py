"""Helpers for tests of the add-on in the bpy module. They need no torch, so they run on every version of Blender."""

import io
import math
from dataclasses import replace
from functools import cache

import bpy
import numpy as np
from PIL import Image

# isort: split
import bmesh

from actr.core.geometry.symmetry import Symmetry
from actr.core.io.serialization import serialize_record
from actr.core.io.sources import InputFile
from actr.core.jobs import MeshJob
from actr.core.mesh import Mesh
from actr.core.orbits import Viewpoint
from actr.core.planning import plans
from actr.core.planning.visibility import VisibilityCache
from actr.core.rpc import messages
from actr_render.scene import keys, lookup, orbit_objects
from blender_addon import handlers


def encode_png(color, size=8):
    content = io.BytesIO()
    Image.new("RGBA", (size, size), tuple(color)).save(content, "PNG")
    return content.getvalue()


def write_image(path, color=(200, 40, 40, 255)):
    """Write an input whose fake result has this `color`, and return its path as a string."""
    path.write_bytes(encode_png(color))
    return str(path)


@cache
def build_ellipsoid(face_budget):
    """Return a closed mesh with UVs, radii (0.3, 0.2, 0.5) and at most `face_budget` and 400 triangles."""
    ring_count = math.isqrt(min(face_budget, 400) // 4)
    data = bmesh.new()
    layer = data.loops.layers.uv.new()
    bmesh.ops.create_uvsphere(data, u_segments=2 * ring_count, v_segments=ring_count, radius=1, calc_uvs=True)
    bmesh.ops.triangulate(data, faces=data.faces[:])
    data.verts.index_update()
    return Mesh(
        np.array([vertex.co[:] for vertex in data.verts]) * [0.3, 0.2, 0.5],
        np.array([[vertex.index for vertex in face.verts] for face in data.faces]),
        np.array([[loop[layer].uv[:] for loop in face.loops] for face in data.faces]),
    )


def _plan_reply(mesh, elevation, orbit_settings, path):
    visibility = VisibilityCache(plans.build_hypotheses(mesh), Viewpoint.from_mesh(mesh, elevation))
    if path:
        plan = plans.score_elevations(visibility, visibility.reference_view.elevation + np.array(path))
    else:
        plan = plans.plan_on_surface(visibility, replace(orbit_settings, planner="random"))
    orbit_visibility = plans.compute_orbit_visibility(visibility, plan)
    return messages.JobReply(plan=plan, visibility=orbit_visibility, cameras=tuple(plan.orbit.cameras()))


_plan_cached_reply = cache(_plan_reply)


class FakeWorker:
    """Answers each job with an ellipsoid that has the input's color. Assign to `reply` for other answers."""

    def __init__(self):
        self.jobs = []
        self.reply = self.build_reply

    def run_job(self, job):
        self.jobs.append(job)
        yield "Working", 0.5
        return messages.read_reply(serialize_record(self.reply(job)))

    def build_reply(self, job):
        settings = job.settings
        if isinstance(job, MeshJob):
            return _plan_reply(job.mesh, settings.elevation, settings.orbit, None)
        image = job.source.files[0].data if job.source.kind == "picture" else encode_png((9, 9, 9, 255))
        pngs = {"picture": image, "thumbnail": image}
        reply = messages.JobReply()
        if job.goal != "cutout":
            reply = _plan_cached_reply(build_ellipsoid(400), settings.elevation, settings.orbit, settings.path)
            kind = "radial" if settings.symmetry == "radial" else "mirror"
            detected = Symmetry(kind, (0, 0, 0), (0, 0, 1) if kind == "radial" else (1, 0, 0))
            reply = replace(
                reply,
                provenance=(("mesh", "a fake worker"),),
                mesh=build_ellipsoid(settings.faces),
                is_draft=True,
                symmetry=settings.symmetry_frame or (None if settings.symmetry == "none" else detected),
                metrics=(messages.Metric("silhouette_iou", 0.975),),
            )
            size = settings.texture_size or 64
            pngs["texture"] = encode_png(Image.open(io.BytesIO(image)).convert("RGBA").getpixel((0, 0)), size)
            pngs["seen"], pngs["origin"] = encode_png((255,) * 4, size), encode_png((0, 255, 0, 255), size)
        if job.source.kind != "picture":
            reply = replace(reply, plan=None, visibility=None, symmetry=None, is_draft=False)
        return replace(reply, pngs=tuple(InputFile(*item) for item in pngs.items()))


def find_object(role):
    """Return the active result's object with `role`."""
    return lookup.find_object(bpy.context.scene.actr.result, role)


def list_roles():
    return sorted(keys.ROLE.get(member) for member in bpy.data.objects if keys.ROLE.is_set(member))


def select_objects(*objects):
    for member in bpy.context.view_layer.objects:
        member.select_set(member in objects)
    bpy.context.view_layer.objects.active = objects[0]


def run_handlers():
    """Do what Blender's event loop does after an edit."""
    bpy.context.view_layer.update()
    handlers.run_tick()


def read_curve_elevations():
    collection = bpy.context.scene.actr.result
    center = np.array(keys.REFERENCE_VIEW.get(collection)[:3])
    return orbit_objects.compute_elevations(orbit_objects.read_curve_points(collection), center).round(2)


def read_camera_positions():
    scene = bpy.context.scene
    return np.array([camera.position for camera in orbit_objects.read_camera(scene, scene.actr.camera)])


def compute_world_bounds(member):
    bpy.context.view_layer.update()
    points = np.array([(member.matrix_world @ vertex.co)[:] for vertex in member.data.vertices])
    return np.array([points.min(axis=0), points.max(axis=0)])


def get_texture(member):
    return member.active_material.node_tree.nodes.active.image


def select_blocks(predicate):
    """Enter Edit Mode on the blocks, with the faces selected whose center satisfies `predicate`."""
    select_objects(find_object("blocks"))
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="DESELECT")
    for face in bmesh.from_edit_mesh(find_object("blocks").data).faces:
        face.select = predicate(face.calc_center_median())


def list_selected_normals(member):
    return [face.normal.copy() for face in bmesh.from_edit_mesh(member.data).faces if face.select]


def reopen_file(path):
    """Save the file to `path`, open it again, and return the scene's options."""
    bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False)
    bpy.ops.wm.open_mainfile(filepath=str(path))
    return bpy.context.scene.actr
