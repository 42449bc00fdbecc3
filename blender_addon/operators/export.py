"""Finish and Export: the selection becomes game assets on disk."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, PointerProperty, StringProperty

from actr.core import assets
from actr_render.scene import keys

from ..modal_operator import ModalOperator, Steps, label_steps, resolve_path
from ..selection import get_selected_meshes

# From 4.5, a path property warns about "//" unless it declares that it supports it.
PATH_OPTIONS: Any = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


class ExportOptions(bpy.types.PropertyGroup):
    directory: StringProperty(
        name="Directory", subtype="DIR_PATH", options=PATH_OPTIONS, description="Each asset gets a subdirectory here"
    )
    file_format: EnumProperty(
        name="Format",
        items=[
            ("glb", "GLB", "One file, with the textures inside"),
            ("fbx", "FBX", "With PNG textures beside it"),
            ("obj", "OBJ", "With a material file and PNG textures beside it"),
        ],
        description="The asset's file format",
    )
    faces: IntProperty(
        name="Triangles",
        default=assets.ExportSettings.face_budget,
        min=assets.MIN_FACE_BUDGET,
        max=assets.MAX_FACE_BUDGET,
        soft_max=20_000,
        description="The most triangles that LOD0 may have",
    )
    lods: IntProperty(
        name="LODs",
        default=1,
        min=1,
        max=assets.MAX_LOD_COUNT,
        description="Levels of detail, including LOD0. Each has half the triangles of the one before",
    )
    collision: BoolProperty(name="Collision", description="Add convex hulls named UCX_NAME_00 and so on")
    height: FloatProperty(
        name="Height", min=0, max=10_000, soft_max=10, unit="LENGTH", description="0 keeps the height in the scene"
    )
    texture_size: EnumProperty(
        name="Texture",
        items=[(str(size), f"{size} px", "") for size in assets.TEXTURE_SIZES],
        default=str(assets.ExportSettings.texture_size),
        description="The size of LOD0's textures",
    )
    align: BoolProperty(
        name="Square to Axes", default=True, description="Level the base and square the prop to the axes"
    )
    delight: EnumProperty(
        name="Remove Shading",
        items=[
            ("AUTO", "From Results", "Only from meshes that ACT-R made, whose textures come from lit images"),
            ("ON", "Always", "From any mesh"),
            ("OFF", "Never", "Keep the base color as it is"),
        ],
        description="Whether to estimate the light in the base color and divide it out",
    )
    override_material: BoolProperty(
        name="Set Roughness and Metallic", description="Use the values below instead of the material's"
    )
    roughness: FloatProperty(
        name="Roughness", default=0.8, min=0, max=1, subtype="FACTOR", description="For the whole prop"
    )
    metallic: FloatProperty(name="Metallic", min=0, max=1, subtype="FACTOR", description="For the whole prop")
    summary: StringProperty(name="Summary", description="What the last export wrote")
    warnings: StringProperty(name="Warnings", description="Of the last export")


def get_export_options(context: Any) -> Any:
    return context.scene.actr_export


def _group_assets(objects: list[Any]) -> dict[str, tuple[list[str], bool]]:
    """Return object names and whether they are a result, by asset name: one for each result, and one for the rest."""
    members = [
        child for member in objects for child in (member.children if keys.ROLE.get(member) == "root" else [member])
    ]
    results = sorted({member.name for member in members if keys.ROLE.get(member) == "mesh"})
    others = sorted(member.name for member in members if not keys.ROLE.is_set(member))
    active = getattr(bpy.context.active_object, "name", "")
    others.sort(key=lambda name: name != active)
    groups: dict[str, tuple[list[str], bool]] = {}
    for names, is_result in [*(([name], True) for name in results), *([(others, False)] if others else [])]:
        base_name = assets.sanitize_asset_name(names[0].replace(" (draft)", ""))
        candidates = [base_name, *(f"{base_name[:34]}_{number}" for number in range(2, len(groups) + 2))]
        # Windows and macOS do not distinguish directories by case.
        asset_name = next(name for name in candidates if name.lower() not in map(str.lower, groups))
        groups[asset_name] = names, is_result
    return groups


def _build_settings(context: Any, name: str, is_result: bool) -> assets.ExportSettings:
    options = get_export_options(context)
    return assets.ExportSettings(
        face_budget=options.faces,
        lod_count=options.lods,
        collision=options.collision,
        height=options.height or None,
        formats=(options.file_format,),
        texture_size=int(options.texture_size),
        align=options.align,
        delight=is_result if options.delight == "AUTO" else options.delight == "ON",
        roughness=options.roughness if options.override_material else None,
        metallic=options.metallic if options.override_material else None,
        name=name,
    )


class FinishAndExport(ModalOperator, bpy.types.Operator):
    """Write each selected result, and any other selected meshes together, as a game asset. The scene is not changed"""

    bl_idname, bl_label, bl_options = "actr.finish_and_export", "Finish and Export", {"REGISTER"}

    def iter_steps(self) -> Steps:
        from actr.core.errors import ActrError
        from actr_render.asset.scene_export import export_objects

        context: Any = bpy.context
        options = get_export_options(context)
        options.summary = options.warnings = ""
        directory, groups = resolve_path(options.directory, "a directory"), _group_assets(get_selected_meshes(context))
        if not groups:
            raise ActrError("Select a mesh first.")
        jobs = [(name, names, _build_settings(context, name, is_result)) for name, (names, is_result) in groups.items()]
        for name, object_names, settings in jobs:
            if missing := [object_name for object_name in object_names if object_name not in bpy.data.objects]:
                raise ActrError(f"{missing[0]} was deleted or renamed before its export began.")
            objects = [bpy.data.objects[object_name] for object_name in object_names]
            report = yield from label_steps(f"Exporting {name}", export_objects(objects, settings, directory / name))
            options = get_export_options(context)
            options.summary += f"{name}/{report.file_names[0]}: {report.format_summary()}\n"
            options.warnings += "".join(f"{warning}\n" for warning in report.warnings)
        self.report({"INFO"}, f"Exported {', '.join(groups)} to {directory}")


def register() -> None:
    bpy.types.Scene.actr_export = PointerProperty(type=ExportOptions)  # type: ignore[attr-defined, func-returns-value]


def unregister() -> None:
    del bpy.types.Scene.actr_export  # type: ignore[attr-defined]


CLASSES = [ExportOptions, FinishAndExport]
