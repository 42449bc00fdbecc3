"""`actr reconstruct` and `actr plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from actr.cli import options
from actr.cli.console import print_warnings, show_progress
from actr.core import defaults
from actr.core.runtime.extras import require_extra

if TYPE_CHECKING:
    from actr.core.jobs import Prompt, Result


def _parse_prompt(points: list[str] | None, box: str | None) -> "Prompt | None":
    from actr.core.jobs import Prompt

    def parse_numbers(text: str) -> tuple[float, ...]:
        try:
            return tuple(map(float, text.split(",")))
        except ValueError:
            raise BadParameter(f"{text!r} is not numbers separated by commas.", param_hint="--point or --box") from None

    return Prompt(tuple(map(parse_numbers, points or ())), parse_numbers(box) if box else ()) if points or box else None


def _print_result(result: "Result", output_path: Path) -> None:
    print_warnings(result.notes)
    for stage, label in result.made_by:
        print(f"{stage}: {result.plan.format_summary() if stage == 'orbit' and result.plan else label}")
    if result.metrics:
        print("fit:", ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in result.metrics))
    print(f"Wrote {output_path}{' (a draft: its hidden side is a guess)' * result.is_draft}")


def reconstruct(
    source: Annotated[Path, Argument(metavar="INPUT", help="An image, a directory of views or an orbit video.")],
    out: options.Out,
    mask: options.Mask = None,
    points: options.Point = None,
    box: options.Box = None,
    elevation: options.Elevation = None,
    predictor: options.Predictor = "builtin",
    pose: options.Pose = "builtin",
    symmetry: options.Symmetry = "auto",
    orbit: options.Planner = "adaptive",
    encoder: options.Encoder = "dinov2",
    views: options.Views = defaults.VIEW_COUNT,
    step: options.Step = defaults.ELEVATION_STEP,
    lowest: options.Lowest = -defaults.MAX_ELEVATION,
    highest: options.Highest = defaults.MAX_ELEVATION,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    generator: options.Generator = "draft",
    reconstructor: options.Reconstructor = "stereo",
    front: Annotated[
        int | None, Option(help="In frames without cameras, the one that shows the front, from 0.")
    ] = None,
    faces: Annotated[int, Option(help="The maximum number of triangles.")] = defaults.FACE_BUDGET,
    texture_size: Annotated[int | None, Option(help="In pixels. Default: 1024, or 2048 for sharper input.")] = None,
    formats: Annotated[
        list[str] | None, Option("--format", help="Also write obj, ply, or the views for pixal3d. Repeatable.")
    ] = None,
) -> None:
    """Make a textured mesh from an image, views or a video."""
    require_extra("worker")
    from actr import api
    from actr.core.jobs import Settings
    from actr.core.orbits import Limits
    from actr.core.planning.plans import OrbitSettings

    orbit_settings = OrbitSettings(orbit, Limits(views, step, lowest, highest), seed=seed)
    settings = Settings(
        elevation,
        orbit_settings,
        encoder,
        generator,
        reconstructor,
        front,
        faces,
        texture_size,
        pose,
        predictor,
        prompt=_parse_prompt(points, box),
        symmetry=symmetry,
        device=device,
    )
    with show_progress() as progress:
        result = api.reconstruct(source, out, settings, mask=mask, formats=formats or (), progress=progress)
    _print_result(result, out / "mesh.glb")


def plan(
    source: Annotated[Path, Argument(metavar="INPUT", help="An image or a mesh.")],
    out: options.Out,
    mask: options.Mask = None,
    points: options.Point = None,
    box: options.Box = None,
    elevation: options.Elevation = None,
    predictor: options.Predictor = "builtin",
    pose: options.Pose = "builtin",
    symmetry: options.Symmetry = "auto",
    orbit: options.Planner = "adaptive",
    encoder: options.Encoder = "dinov2",
    family: options.Family = "any",
    views: options.Views = defaults.VIEW_COUNT,
    step: options.Step = defaults.ELEVATION_STEP,
    lowest: options.Lowest = -defaults.MAX_ELEVATION,
    highest: options.Highest = defaults.MAX_ELEVATION,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    objects: options.Objects = None,
    exclude: options.Exclude = None,
    all_objects: options.AllObjects = False,
    up: options.Up = None,
) -> None:
    """Plan a camera orbit that shows what the first view hides."""
    from actr import api
    from actr.core.io.selection import Selection
    from actr.core.jobs import Settings
    from actr.core.orbits import Limits
    from actr.core.planning.plans import OrbitSettings

    settings = Settings(
        elevation,
        OrbitSettings(orbit, Limits(views, step, lowest, highest), family, seed),
        encoder,
        pose=pose,
        predictor=predictor,
        prompt=_parse_prompt(points, box),
        symmetry=symmetry,
        device=device,
    )
    selection = Selection(tuple(objects or ()), tuple(exclude or ()), up, keep_all=all_objects)
    with show_progress() as progress:
        result = api.plan(source, out, settings, mask=mask, selection=selection, progress=progress)
    _print_result(result, out / "transforms.json")
