"""Each scene's options."""

from collections.abc import Callable
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, PointerProperty, StringProperty

from actr.core import defaults
from actr.core.registry.backends import ENCODERS, GENERATORS, PREDICTORS, RECONSTRUCTORS, BackendSpec

from . import handlers
from .scene_options import DEGREE
from .selection import are_updates_suspended, follow_selection

SYMMETRY_MODES = ("auto", "none", "mirror", "radial")
_MODE_BY_STORED_VALUE = {"ACROSS": "mirror", "AWAY": "mirror"} | {mode.upper(): mode for mode in SYMMETRY_MODES}


def _create_update(name: str, apply: Callable[[Any], None] | None = None) -> Callable[[Any, Any], None]:
    """Return the update callback of the option `name`, which applies to the selection's result."""

    def update_option(self: Any, context: Any) -> None:
        if not are_updates_suspended() and self.id_data == context.scene:
            follow_selection(context, kept_option=name)
            if apply:
                apply(context)

    return update_option


def _create_orbit_update(name: str) -> Callable[[Any, Any], None]:
    return _create_update(name, handlers.apply_orbit_options)


def _filter_blocks(context: Any) -> None:
    handlers.filter_blocks(context.scene)


def _clear_cutout(self: Any, context: Any) -> None:
    self.cutout = None


def _get_symmetry(self: Any) -> int:
    return SYMMETRY_MODES.index(_MODE_BY_STORED_VALUE[self.mirror])


def _set_symmetry(self: Any, index: int) -> None:
    self.mirror = SYMMETRY_MODES[index].upper()


def _create_angle_property(
    name: str, description: str, default: float, low: float, high: float, **keywords: Any
) -> Any:
    return FloatProperty(
        name=name,
        description=description,
        subtype="ANGLE",
        default=default * DEGREE,
        min=low * DEGREE,
        max=high * DEGREE,
        step=100,
        precision=1,
        **keywords,
    )


def _create_view_property(name: str) -> Any:
    return StringProperty(name=name.title(), subtype="FILE_PATH", description=f"An image of the prop's {name} side")


def _number_items(*rows: tuple[str, str, str]) -> list[tuple[str, str, str, int]]:
    """Saved files hold the numbers, so rows may be added at the end only."""
    return [(*row, number) for number, row in enumerate(rows)]


def _list_backend_items(table: dict[str, BackendSpec]) -> list[tuple[str, str, str, int]]:
    return _number_items(*((name, spec.title, spec.description) for name, spec in table.items()))


class Options(bpy.types.PropertyGroup):
    input: EnumProperty(
        name="Input",
        description="Where the image comes from",
        items=_number_items(
            ("FILE", "File", "An image, a video or a directory"),
            ("IMAGE", "Image", "An image in this file"),
            ("VIEWS", "Views", "Two to six images of the prop from named sides"),
        ),
        update=_clear_cutout,
    )
    source: StringProperty(
        name="Source",
        subtype="FILE_PATH",
        description="An image of a prop, an orbit video, or a directory of views",
        update=_clear_cutout,
    )
    image: PointerProperty(name="Image", type=bpy.types.Image, description="An image of a prop", update=_clear_cutout)
    view_front: _create_view_property("front")
    view_right: _create_view_property("right")
    view_back: _create_view_property("back")
    view_left: _create_view_property("left")
    view_top: _create_view_property("top")
    view_bottom: _create_view_property("bottom")
    cutout: PointerProperty(name="Cut-out", type=bpy.types.Image, description="Its alpha is the image's mask")
    elevation_from: EnumProperty(
        name="Elevation",
        description="How high the first camera is",
        items=_number_items(("AUTO", "Auto", "Estimated from the image; 15° for a mesh"), ("SET", "Set", "As given")),
    )
    elevation: _create_angle_property(
        "Angle", "The first camera's angle above the horizontal", defaults.START_ELEVATION, -89, 89
    )
    height: FloatProperty(
        name="Height",
        subtype="DISTANCE",
        default=1,
        min=0.001,
        description="How tall the mesh is",
        update=_create_update("height"),
    )
    faces: IntProperty(
        name="Faces",
        default=defaults.FACE_BUDGET,
        min=defaults.MIN_FACES,
        max=defaults.MAX_FACES,
        description="The maximum triangle count",
        update=_create_update("faces"),
    )
    texture_size: EnumProperty(
        name="Texture",
        description="The size of the baked texture",
        items=_number_items(
            ("AUTO", "Auto", "1024 or 2048 pixels, whichever keeps the image sharp"),
            *((str(size), f"{size} px", f"{size} pixels a side") for size in (512, 1024, 2048, 4096)),
        ),
        update=_create_update("texture_size"),
    )
    symmetry: EnumProperty(
        name="Symmetry",
        description="The symmetry that completes the side that one image hides",
        items=_number_items(
            ("auto", "Auto", "Use a mirror plane or an axis if the image supports one"),
            ("none", "None", "Use no symmetry"),
            ("mirror", "Mirror", "Find the best mirror plane, as of a chair or a shoe"),
            ("radial", "Radial", "Find the best axis, as of a vase or a wheel"),
        ),
        get=_get_symmetry,
        set=_set_symmetry,
        update=_create_update("symmetry"),
    )
    mirror: EnumProperty(
        name="Stored Symmetry",
        description="Where Symmetry is stored. Files and scripts of the first release use ACROSS and AWAY for Mirror",
        items=_number_items(
            *((name, name.title(), "") for name in ("NONE", "ACROSS", "AWAY", "AUTO", "MIRROR", "RADIAL"))
        ),
        default="AUTO",
        update=_create_update("symmetry"),
    )
    quads: BoolProperty(
        name="Quads",
        description="Remesh with QuadriFlow, and bake the texture across; takes a minute",
        update=_create_update("quads"),
    )
    predictor: EnumProperty(
        name="Predictor",
        description="What predicts the shape and its slices from an image",
        items=[*_list_backend_items(PREDICTORS), ("OWN", "Your Own", "A model that you trained and added", 1000)],
    )
    own_model: StringProperty(name="Name", description="The name that `actr models add` gave your model")
    encoder: EnumProperty(
        name="Encoder", description="What compares the image with its slices", items=_list_backend_items(ENCODERS)
    )
    generator: EnumProperty(
        name="Generator",
        description="What makes views along the orbit from an image",
        items=_list_backend_items(GENERATORS),
        update=_create_orbit_update("generator"),
    )
    reconstructor: EnumProperty(
        name="From Views",
        description="How generated or given views become a surface",
        items=_list_backend_items(RECONSTRUCTORS),
    )
    seed: IntProperty(name="Seed", min=0, description="For the random orbit, SV3D and TRELLIS")

    planner: EnumProperty(
        name="Orbit",
        description="How the camera's path is chosen",
        update=_create_orbit_update("planner"),
        items=_number_items(
            ("adaptive", "Adaptive", "Sees most of the surface at least once, and well"),
            ("paper", "Paper", "The ACT-R paper's planner; needs the worker"),
            ("static", "Static", "Stays at one elevation"),
            ("random", "Random", "Takes random steps"),
            ("greedy", "Greedy", "Ignores the step limit; too wild for video models"),
        ),
    )
    views: IntProperty(
        name="Views",
        default=defaults.VIEW_COUNT,
        min=3,
        max=defaults.MAX_VIEW_COUNT,
        update=_create_orbit_update("views"),
        description="Cameras on the orbit; the last repeats the first",
    )
    step: _create_angle_property(
        "Step Limit",
        "The largest change of elevation between views",
        defaults.ELEVATION_STEP,
        0,
        90,
        update=_create_orbit_update("step"),
    )
    lowest: _create_angle_property(
        "Lowest",
        "The lowest elevation; 0° suits a prop on a table",
        -defaults.MAX_ELEVATION,
        -89,
        89,
        update=_create_orbit_update("lowest"),
    )
    highest: _create_angle_property(
        "Highest", "The highest elevation", defaults.MAX_ELEVATION, -89, 89, update=_create_orbit_update("highest")
    )
    threshold: FloatProperty(
        name="Threshold",
        subtype="PERCENTAGE",
        min=0,
        max=100,
        precision=0,
        update=_create_update("threshold", _filter_blocks),
        description="Hide the blocks under this fraction of the top weight. They still count in planning",
    )
    only_seen: BoolProperty(
        name="Seen This Frame",
        update=_create_update("only_seen", _filter_blocks),
        description="Show only the blocks that this frame's camera sees",
    )
    show_helpers: BoolProperty(
        name="Show Blocks and Orbit",
        description="Show the blocks, orbits, cameras and symmetry planes of all results",
        default=True,
        update=_create_update("show_helpers", handlers.apply_helper_visibility),
    )
    vertex_group: StringProperty(name="Vertex Group", description="Plan for the surface in this group, by its weights")

    camera: PointerProperty(
        name="Camera",
        type=bpy.types.Object,
        poll=lambda _, candidate: candidate.type == "CAMERA",
        description="The animated camera to render and measure with: the orbit's, or your own",
        update=_create_update("camera"),
    )
    folder: StringProperty(name="Directory", subtype="DIR_PATH", description="Where the ground-truth views are written")
    look: EnumProperty(
        name="Look",
        description="How the ground truth is shaded",
        items=_number_items(("LIT", "Lit", "Under a sky and a sun"), ("FLAT", "Flat", "Base color, without light")),
    )

    result: PointerProperty(name="Result", type=bpy.types.Collection, description="The result that the panel works on")
    coverage: StringProperty(name="Coverage", description="The active result's measurement")
    heat_map: PointerProperty(name="Heat Map", type=bpy.types.Image, description="That measurement's first UV tile")


def register() -> None:
    bpy.types.Scene.actr = PointerProperty(type=Options)  # type: ignore[attr-defined, func-returns-value]


def unregister() -> None:
    del bpy.types.Scene.actr  # type: ignore[attr-defined]


CLASSES = [Options]
