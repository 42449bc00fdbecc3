"""A scene's options, and their conversion to job settings."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from actr.core.registry.backends import GENERATORS

if TYPE_CHECKING:
    from actr.core.jobs import Settings

DEGREE = math.radians(1)

VIEW_NAMES = ("front", "right", "back", "left", "top", "bottom")
"""Each has a path in the option `view_NAME`."""
ORBIT_OPTION_NAMES = ("planner", "views", "step", "lowest", "highest")
MESH_OPTION_NAMES = ("height", "faces", "texture_size", "symmetry", "quads")
"""These can be changed on an existing result."""
STAGE_OPTION_NAMES = (
    "elevation_from",
    "elevation",
    "predictor",
    "own_model",
    "encoder",
    "generator",
    "reconstructor",
    "seed",
)
JOB_OPTION_NAMES = (*ORBIT_OPTION_NAMES, *MESH_OPTION_NAMES, *STAGE_OPTION_NAMES)


def get_options(context: Any) -> Any:
    return context.scene.actr


def read_option_values(context: Any, names: Sequence[str] = JOB_OPTION_NAMES) -> dict[str, Any]:
    """Return a copy of the options in `names`, which a job can hold while the artist goes on working."""
    return {name: getattr(get_options(context), name) for name in names}


def to_degrees(radians: float) -> float:
    """Round away Blender's single precision, which would make 5° slightly more or less."""
    return round(radians / DEGREE, 3)


def build_settings(values: Mapping[str, Any]) -> "Settings":
    """Return the job settings for the option `values`, by name."""
    from actr.core.jobs import Settings
    from actr.core.orbits import Limits
    from actr.core.planning.plans import OrbitSettings

    limits = Limits(values["views"], *(to_degrees(values[name]) for name in ("step", "lowest", "highest")))
    return Settings(
        elevation=to_degrees(values["elevation"]) if values["elevation_from"] == "SET" else None,
        orbit=OrbitSettings(values["planner"], limits, GENERATORS[values["generator"]].orbit_family, values["seed"]),
        predictor=values["own_model"] if values["predictor"] == "OWN" else values["predictor"],
        encoder=values["encoder"],
        generator=values["generator"],
        reconstructor=values["reconstructor"],
        faces=values["faces"],
        texture_size=None if values["texture_size"] == "AUTO" else int(values["texture_size"]),
        symmetry=values["symmetry"],
    )


def get_job_settings(context: Any) -> "Settings":
    return build_settings(read_option_values(context))
