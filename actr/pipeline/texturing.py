"""Stages: a surface to a decimated, unwrapped and textured mesh, and views along an orbit."""

from __future__ import annotations

from dataclasses import replace
from pkgutil import resolve_name

from actr.core.arrays import Pixels
from actr.core.geometry.symmetry import Symmetry
from actr.core.geometry.views import Views
from actr.core.jobs import Settings
from actr.core.mesh import Mesh
from actr.core.registry.backends import GENERATORS
from actr.core.texturing.origin import ORIGIN_NAMES, measure_origin_fractions
from actr.core.texturing.resolution import choose_texture_size
from actr.generate import Generator
from actr.pipeline.planning import PlannedOrbit
from actr.pipeline.runner import StageOutput, StageRunner, resolve_backend


def run_texturing(
    runner: StageRunner,
    surface: StageOutput[Mesh],
    views: StageOutput[Views],
    settings: Settings,
    planned: StageOutput[PlannedOrbit] | None = None,
    symmetry: Symmetry | None = None,
) -> StageOutput[Mesh]:
    """Decimate and unwrap `surface`, and bake `views` into its material.

    What they do not show is mirrored, across `symmetry` if it is given, and synthesized along the `planned` orbit.
    """
    from actr.generate.synthesis.material import SynthesisOptions, build_material
    from actr.meshing.decimation import decimate_mesh
    from actr.meshing.surface import transfer_vertex_colors
    from actr.meshing.unwrapping import unwrap_mesh

    decimated = runner.run_stage(
        "decimated",
        "Simplifying",
        Mesh,
        (surface.key, settings.faces),
        lambda: transfer_vertex_colors(decimate_mesh(surface.value, settings.faces), surface.value),
    )
    texture_size = settings.texture_size or choose_texture_size(decimated.value, views.value.items)
    unwrapped = runner.run_stage(
        "unwrapped",
        "Unwrapping",
        Mesh,
        (decimated.key, texture_size),
        lambda: replace(decimated.value, uv=unwrap_mesh(decimated.value, texture_size)),
    )

    uses_symmetry, seed = symmetry is not None or settings.symmetry != "none", settings.orbit.seed

    def bake_material() -> Mesh:
        options = SynthesisOptions(planned.value.plan.orbit.cameras() if planned else (), symmetry, uses_symmetry, seed)
        material = build_material(unwrapped.value, views.value.items, texture_size, options, runner.progress)
        return replace(unwrapped.value, material=material, vertex_colors=None)

    inputs = unwrapped.key, views.key, planned and planned.key, repr(symmetry), uses_symmetry, seed
    textured = runner.run_stage("textured", "Baking the texture", Mesh, inputs, bake_material)
    assert textured.value.material is not None and textured.value.material.origin is not None
    fractions = measure_origin_fractions(textured.value, textured.value.material.origin).tolist()
    metrics = tuple((f"texture_{name}", round(value, 3)) for name, value in zip(ORIGIN_NAMES, fractions, strict=True))
    return replace(textured, metrics=metrics)


def run_generation(
    runner: StageRunner, image: Pixels, shape: StageOutput[Mesh], planned: StageOutput[PlannedOrbit], settings: Settings
) -> StageOutput[Views]:
    """Generate views of `shape` along the planned orbit. The key of `planned` covers the square RGBA `image`."""
    spec, seed = GENERATORS[settings.generator], settings.orbit.seed

    def generate_views() -> Views:
        generator: Generator = resolve_name(spec.entry_point)
        return generator(image, shape.value, planned.value.plan.orbit, seed, runner.progress)

    label = resolve_backend(spec, runner.progress)
    inputs = planned.key, shape.key, label.key, seed
    output = runner.run_stage("views", "Generating views", Views, inputs, generate_views)
    description = label.value if spec.provides_geometry else "mirrored and synthesized from the image; no video model"
    return replace(output, provenance=(("views", description),))
