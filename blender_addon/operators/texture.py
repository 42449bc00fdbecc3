"""Operators that show where a texture came from, and bake views and paint into it."""

import math
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, PointerProperty, StringProperty

from actr.core.errors import ActrError
from actr_render.scene import keys, lookup

from .. import worker_client
from ..modal_operator import (
    ModalOperator,
    Steps,
    enable_texture_shading,
    list_3d_views,
    resolve_path,
    wait_for_object_mode,
)
from ..selection import get_result, get_selected_meshes

if TYPE_CHECKING:
    from actr.core.cameras import Camera
    from actr.core.texturing.textured_mesh import ColorSource, TexturedMesh
    from actr_render.texturing.scene_textures import SceneTextures

VIEW_SIZE = 1024
ORIGIN_FRACTIONS = keys.Key("actr_origin_fractions", dict, {})
"""On a material: the seen, mirrored and synthesized fractions of the prop that it was last measured on."""
VIEW_SUBJECTS = keys.Key("actr_view_subjects", dict, {})
"""On the reference image or the projected image: the objects that it shows."""


class TextureOptions(bpy.types.PropertyGroup):
    views_path: StringProperty(name="Views", subtype="DIR_PATH", description="A directory with a transforms.json")
    image_path: StringProperty(name="Image", subtype="FILE_PATH", description="Another image of the prop")
    paint_image: PointerProperty(
        type=bpy.types.Image, name="View", description="The view to paint over, or a painted copy of it"
    )
    reference_image: PointerProperty(type=bpy.types.Image, description="The view as it was before painting")
    projected_image: PointerProperty(type=bpy.types.Image, description="The image that Bake Image projects")
    camera: PointerProperty(type=bpy.types.Object, description="The camera of the view or of the projected image")


def get_texture_options(context: Any) -> Any:
    return context.scene.actr_texture


def _store_fractions(textures: "SceneTextures", textured: "TexturedMesh") -> dict[str, float]:
    from actr.core.texturing.origin import ORIGIN_NAMES

    fractions = dict(zip(ORIGIN_NAMES, textured.measure_origin_fractions().tolist(), strict=True))
    for material in textures.materials:
        ORIGIN_FRACTIONS.set(material, fractions)
    return fractions


def _show_camera(context: Any, camera: "Camera", image: Any, textured: "TexturedMesh") -> None:
    """Put the texture camera at `camera`, and look through it without changing the scene's own camera."""
    from actr_render.texturing.painting import place_camera

    options, distance = get_texture_options(context), math.dist(camera.position, textured.mesh.center)
    options.camera = place_camera(context.scene, options.camera, camera, image, distance)
    for area in list_3d_views(context)[:1]:
        space = area.spaces.active
        space.use_local_camera, space.camera, space.region_3d.view_perspective = True, options.camera, "CAMERA"
    enable_texture_shading(context)


def _replace_image(context: Any, option_name: str, image: Any) -> None:
    """Set an image option, and remove its previous image unless the artist has painted on it or uses it."""
    options = get_texture_options(context)
    previous = getattr(options, option_name)
    setattr(options, option_name, image)
    if previous and not previous.users and not previous.is_dirty:
        bpy.data.images.remove(previous)


def _set_subjects(image: Any, objects: list[Any]) -> None:
    VIEW_SUBJECTS.set(image, {str(index): member for index, member in enumerate(objects)})


def _get_subjects(image: Any, button_label: str) -> list[Any]:
    objects = list(VIEW_SUBJECTS.get(image).values())
    if not objects or not all(member and member.users_scene for member in objects):
        raise ActrError(f"There is no image of a mesh in this scene to bake. Press {button_label} first.")
    return objects


def _store_reference(context: Any, pixels: Any, camera: "Camera", objects: list[Any]) -> None:
    from actr_render.texturing.painting import create_reference_image

    reference = create_reference_image(pixels, camera, objects[0])
    _set_subjects(reference, objects)
    _replace_image(context, "reference_image", reference)


class _TextureOperator(ModalOperator):
    def read_textures(self, objects: list[Any]) -> "SceneTextures":
        """Return the textures of `objects`, after adding the UVs and materials that they lack."""
        from actr_render.texturing.scene_textures import SceneTextures, prepare_objects

        for warning in prepare_objects(objects):
            self.report({"WARNING"}, warning)
        return SceneTextures.from_objects(objects)

    def bake_source(self, objects: list[Any], textures: "SceneTextures", source: "ColorSource") -> None:
        from actr_render.data.images import write_image_file
        from actr_render.texturing.block_updates import shrink_blocks

        context: Any = bpy.context
        baked = textures.textured.composite_colors(source)
        if not (new_images := textures.write_textures(baked)):
            raise ActrError("The view shows no textured part of the mesh, or only at a grazing angle.")
        for image in new_images:
            if image.source != "TILED":
                write_image_file(image)
        shrink_blocks(lookup.find_result(context.scene, objects), textures.textured, baked)
        enable_texture_shading(context)
        for warning in baked.warnings:
            self.report({"WARNING"}, warning)
        self.report({"INFO"}, f"{_store_fractions(textures, baked)['seen']:.1%} of the surface is seen")

    def bake_views(self, objects: list[Any], views: Any) -> None:
        from actr.core.texturing.baking import create_view_source
        from actr_render.texturing.scene_textures import read_mesh

        source, warnings = create_view_source(read_mesh(objects), views)
        for warning in warnings:
            self.report({"WARNING"}, warning)
        self.bake_source(objects, self.read_textures(objects), source)


class ShowOrigin(ModalOperator, bpy.types.Operator):
    """Switch Solid view between the texture and its origin: green was seen, blue mirrored and red synthesized"""

    bl_idname, bl_label = "actr.show_origin", "Show Origin"

    def iter_steps(self) -> Steps:
        from actr_render.texturing.scene_textures import SceneTextures

        context: Any = bpy.context
        yield "Reading the textures", 0.0
        textures = SceneTextures.from_objects(get_selected_meshes(context))
        if textures.toggle_origin_display():
            for area in list_3d_views(context):
                area.spaces.active.shading.type, area.spaces.active.shading.color_type = "SOLID", "TEXTURE"
        _store_fractions(textures, textures.textured)


class SelectSynthesized(ModalOperator, bpy.types.Operator):
    """Enter Edit Mode with the faces selected whose color no view supplied"""

    bl_idname, bl_label = "actr.select_synthesized", "Select Synthesized"

    mirrored: BoolProperty(name="Mirrored", description="Select the mirrored faces instead", options={"SKIP_SAVE"})

    def iter_steps(self) -> Steps:
        from actr.core.texturing.origin import MIRRORED_CHANNEL, compute_missing_weights
        from actr_render.editing.face_selection import select_triangles
        from actr_render.texturing.scene_textures import SceneTextures

        context: Any = bpy.context
        yield "Reading the textures", 0.0
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        objects = get_selected_meshes(context)
        origins = SceneTextures.from_objects(objects).textured.compute_face_origins()
        is_selected = (origins[:, MIRRORED_CHANNEL] if self.mirrored else compute_missing_weights(origins)) > 0.5
        self.report({"INFO"}, f"{select_triangles(objects, lambda mesh: is_selected)} faces are selected")


class NextView(_TextureOperator, bpy.types.Operator):
    """Put a camera where it shows most of what is only synthesized, and render that view to paint over"""

    bl_idname, bl_label = "actr.next_view", "Next View"

    keep_camera: BoolProperty(
        name="Keep Camera", description="Render from where the view's camera now stands", options={"SKIP_SAVE"}
    )

    def iter_steps(self) -> Steps:
        from actr.core.arrays import to_pixels
        from actr.core.texturing.view_search import find_next_view
        from actr_render.texturing.painting import create_paint_image

        context: Any = bpy.context
        yield from wait_for_object_mode()
        objects = get_selected_meshes(context)
        camera = _read_camera(context, (VIEW_SIZE, VIEW_SIZE)) if self.keep_camera else None
        textures = self.read_textures(objects)
        if camera is None:
            camera, gain = find_next_view(textures.textured, VIEW_SIZE)
            self.report({"INFO"}, f"This view adds {gain:.1%} of the surface")
        pixels = to_pixels(textures.textured.render_colors(camera))
        if not pixels[..., 3].any():
            raise ActrError("The view's camera misses the mesh. Aim it at the mesh, or press Next View.")
        image = create_paint_image(pixels)
        _show_camera(context, camera, image, textures.textured)
        _replace_image(context, "paint_image", image)
        _replace_image(context, "projected_image", None)
        _store_reference(context, pixels, camera, objects)
        _store_fractions(textures, textures.textured)


def _read_camera(context: Any, size: tuple[int, int]) -> "Camera":
    from actr_render.data.cameras import sample_camera_animation

    scene, camera = context.scene, get_texture_options(context).camera
    if camera is None or not camera.users_scene:
        raise ActrError("There is no camera yet. Press Next View or Project Image first.")
    return sample_camera_animation(scene, camera, [scene.frame_current], size)[0]


class BakeView(_TextureOperator, bpy.types.Operator):
    """Bake what was painted on the view, in Blender or in its file, into a copy of the texture"""

    bl_idname, bl_label = "actr.bake_view", "Bake View"

    def iter_steps(self) -> Steps:
        from actr.core.texturing.baking import create_edit_source
        from actr_render.texturing.painting import read_paint_image, read_reference_view
        from actr_render.texturing.scene_textures import SceneTextures

        context: Any = bpy.context
        yield from wait_for_object_mode()
        options = get_texture_options(context)
        objects = _get_subjects(options.paint_image and options.reference_image, "Next View")
        context.view_layer.update()
        reference, edited = (
            read_reference_view(options.reference_image, objects[0]),
            read_paint_image(options.paint_image),
        )
        textures = SceneTextures.from_objects(objects)
        source = create_edit_source(textures.textured.mesh, reference.camera, reference.image, edited)
        self.bake_source(objects, textures, source)
        edited[..., 3] = reference.image[..., 3]
        _store_reference(context, edited, reference.camera, objects)


class ProjectImage(_TextureOperator, bpy.types.Operator):
    """Find the camera of another image of the prop. Correct it if needed, then press Bake Image"""

    bl_idname, bl_label = "actr.project_image", "Project Image"

    def iter_steps(self) -> Steps:
        from actr.core.io.sources import read_source
        from actr.core.jobs import Job
        from actr.core.texturing.view_search import estimate_camera
        from actr_render.data import images
        from actr_render.texturing.image_tiles import decode_image
        from actr_render.texturing.scene_textures import SceneTextures

        context: Any = bpy.context
        get_selected_meshes(context)
        path = resolve_path(get_texture_options(context).image_path, "an image")
        source = read_source(path)[0]
        if source.kind != "picture":
            raise ActrError(f"{path} is a directory or a video, expected one image.")
        pixels = decode_image(source.files[0].data, path.name)
        if pixels[..., 3].min() == 255:
            reply = yield from worker_client.run_job(Job(source, goal="cutout"))
            pixels = decode_image(reply.get_png("picture") or b"", path.name)
        yield "Finding the camera", 0.5
        yield from wait_for_object_mode()
        objects = get_selected_meshes(context)
        textured = SceneTextures.from_objects(objects).textured
        camera = estimate_camera(textured, pixels)
        image = images.create_packed_image(path.stem, images.encode_png(pixels))
        _set_subjects(image, objects)
        _show_camera(context, camera, image, textured)
        _replace_image(context, "projected_image", image)


class BakeImage(_TextureOperator, bpy.types.Operator):
    """Project the image from its camera, as that now stands, into a copy of the texture"""

    bl_idname, bl_label = "actr.bake_image", "Bake Image"

    def iter_steps(self) -> Steps:
        from actr.core.geometry.views import View
        from actr_render.data.images import read_pixels

        context: Any = bpy.context
        yield from wait_for_object_mode()
        image = get_texture_options(context).projected_image
        objects = _get_subjects(image, "Project Image")
        view = View(_read_camera(context, tuple(image.size)), read_pixels(image), image.name)
        self.bake_views(objects, [view])


class BakeViews(_TextureOperator, bpy.types.Operator):
    """Bake a directory of views, whose transforms.json is in world coordinates, into a copy of the texture"""

    bl_idname, bl_label = "actr.bake_views", "Bake Views"

    def iter_steps(self) -> Steps:
        from actr_render.texturing.painting import read_views

        context: Any = bpy.context
        yield "Reading the views", 0.0
        views = read_views(resolve_path(get_texture_options(context).views_path, "a directory of views"))
        yield from wait_for_object_mode()
        self.bake_views(get_selected_meshes(context), views)


def get_origin_fractions(context: Any) -> dict[str, float]:
    """Return the last measured fractions of the active mesh or result by name, or none. Safe while drawing."""
    result, active = get_result(context), context.view_layer.objects.active
    is_prop = active is not None and active.type == "MESH" and keys.ROLE.get(active) not in keys.HELPER_ROLES
    member = active if is_prop else lookup.find_mesh_object(result)
    if member is None:
        return {}
    metrics = keys.METRICS.get(result) if member == lookup.find_mesh_object(result) else {}
    return ORIGIN_FRACTIONS.get(member.active_material) or {
        name.removeprefix("texture_"): value for name, value in metrics.items() if name.startswith("texture_")
    }


def register() -> None:
    bpy.types.Scene.actr_texture = PointerProperty(type=TextureOptions)  # type: ignore[attr-defined,func-returns-value]


def unregister() -> None:
    del bpy.types.Scene.actr_texture  # type: ignore[attr-defined]


CLASSES = [TextureOptions, ShowOrigin, SelectSynthesized, NextView, BakeView, ProjectImage, BakeImage, BakeViews]
