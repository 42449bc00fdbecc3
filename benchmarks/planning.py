"""Time the planners in a warm process: python benchmarks/planning.py"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import create_dented_ring, time_call

from actr.core.orbits import Limits, Viewpoint
from actr.core.planning import paper, plans
from actr.core.planning.adaptive import prepare_visibility
from actr.core.planning.visibility import VisibilityCache

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.paper_reference import score_camera


def benchmark_paper_planner(grid_size: int) -> None:
    random = np.random.default_rng(0)
    maps = random.random((4, grid_size, grid_size)) * (random.random((4, grid_size, grid_size)) < 0.7)
    reference_view, box = Viewpoint(np.zeros(3), 3, 15), np.array([1, 0.9, 0.8])
    seconds = min(
        time_call(lambda: plans.plan_as_paper(paper.lift_blocks(maps, reference_view, box), reference_view, Limits()))[
            0
        ]
        for _ in range(3)
    )
    reference_seconds = (
        time_call(lambda: [score_camera(maps, box, 3, 15, 20, 54 * k) for k in range(7)])[0] / 7 * 21 * 121
    )
    print(
        f"paper, {grid_size}×{grid_size}×4: {seconds:.3f} s; "
        f"the transcription, from 7 cameras: {reference_seconds:.0f} s ({reference_seconds / seconds:.0f}×)"
    )


def benchmark_adaptive_planner(triangle_count: int) -> None:
    mesh, settings = create_dented_ring(triangle_count), plans.OrbitSettings()

    def plan_cold() -> VisibilityCache:
        visibility = VisibilityCache(plans.build_hypotheses(mesh), Viewpoint.from_mesh(mesh))
        plans.plan_on_surface(visibility, settings)
        return visibility

    seconds, visibility = time_call(plan_cold)
    prepare_seconds = time_call(lambda: list(prepare_visibility(visibility, settings.limits.views)))[0]
    print(
        f"adaptive, {len(mesh.faces):,} triangles: {seconds:.2f} s; "
        f"casting ahead, as the add-on does: {prepare_seconds:.2f} s"
    )
    reweighted = replace(
        visibility.blocks, weights=visibility.blocks.weights * (1 + 9 * (visibility.blocks.centers[:, 0] > 0))
    )
    changes = {"weights": (Limits(), reweighted), "range": (Limits(lowest=0), None), "views 13": (Limits(13), None)}
    changes |= {f"step {step}": (Limits(step=step), None) for step in (3, 6, 7, 12)}
    times = {
        name: time_call(partial(plans.plan_on_surface, visibility, replace(settings, limits=limits), blocks))[0]
        for name, (limits, blocks) in changes.items()
    }
    print("  replanning:", ", ".join(f"{name} {seconds:.3f} s" for name, seconds in times.items()))


if __name__ == "__main__":
    for size in (7, 16):
        benchmark_paper_planner(size)
    for count in (100_000, 2_000_000):
        benchmark_adaptive_planner(count)
