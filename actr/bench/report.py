"""The self-contained HTML report."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from actr.bench import statistics
from actr.bench.config import TRUE_RENDER, BenchConfig, ObjectResults, ObjectTask

COLUMNS = {
    "coverage": (("coverage", "Coverage, %", ".1f"), ("well_seen", "Well seen, %", ".1f")),
    "meshes": (("cd", "CD", ".3f"), ("f1", "F1, %", ".1f"), ("hd", "HD", ".1f"), ("coverage", "Coverage, %", ".1f")),
    "robustness": (("coverage", "Coverage, %", ".1f"), ("score", "The planner's own score", ".1f")),
}
"""By experiment: the (record key, heading, format) of each column. The first is the primary metric."""
COLUMNS["trellis"] = COLUMNS["meshes"]
WORST_CASE_COUNT = 8


def _to_data_url(webp: bytes) -> str:
    return f"data:image/webp;base64,{base64.b64encode(webp).decode()}"


def _format_polyline(elevations: Sequence[float]) -> str:
    """Return the SVG points of `elevations` in a 128 x 64 box that spans -80° to 80°."""
    return " ".join(
        f"{128 * index / (len(elevations) - 1):.0f},{32 - 0.4 * elevation:.1f}"
        for index, elevation in enumerate(elevations)
    )


def _format_quarter_steps(elevations: Sequence[float]) -> str:
    return " ".join(f"{step:+.2g}" for step in (np.diff(elevations).reshape(4, -1).mean(axis=1).round(1) + 0.0))


def _find_worst_cases(
    methods: Sequence[statistics.Method], metric: str
) -> list[tuple[statistics.Method, statistics.Record]]:
    """Return the records with the worst `metric` of the best method whose orbits are feasible."""
    sign = 1 if metric == "cd" else -1
    candidates = [method for method in methods if method.estimate_mean(metric) and method.trial.orbit != "greedy"]
    best = min(
        candidates,
        key=lambda method: sign * (method.estimate_mean(metric) or statistics.Estimate(0, None)).mean,
        default=None,
    )
    records = sorted(best.records_by_object.values(), key=lambda record: -sign * record[metric]) if best else []
    return [(best, record) for record in records[:WORST_CASE_COUNT] if best]


def render_report(
    records: Sequence[statistics.Record],
    objects: Iterable[tuple[str, ObjectTask, ObjectResults]],
    config: BenchConfig,
    software: str,
) -> bytes:
    environment = Environment(
        loader=PackageLoader("actr.bench", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "data_url": _to_data_url,
        "polyline": _format_polyline,
        "quarter_steps": _format_quarter_steps,
        "format_value": format,
    }
    methods = statistics.group_methods(records)
    text = environment.get_template("report.html").render(
        experiments={
            name: [method for method in methods if method.trial.experiment == name] for name in config.experiments
        },
        coverage_effects=[
            statistics.describe_coverage_effect(method) for method in methods if method.trial.generator == TRUE_RENDER
        ],
        failures=[record for record in records if record["status"] == "failed"],
        object_indices={
            name: index for index, name in enumerate(dict.fromkeys(record["object"] for record in records))
        },
        columns=COLUMNS,
        find_worst_cases=_find_worst_cases,
        objects=objects,
        config=config,
        software=software,
    )
    return text.encode(errors="backslashreplace")
