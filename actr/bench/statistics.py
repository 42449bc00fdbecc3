"""Records as CSV and JSON, and their means and paired differences."""

from __future__ import annotations

import csv
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from actr.bench.config import ObjectResults, ObjectTask, Trial

METRIC_NAMES = ("coverage", "well_seen", "surface_coverage", "legal", "score", "cd", "f1", "hd")

Record = dict[str, Any]


def iter_records(name: str, task: ObjectTask, results: ObjectResults, software: str) -> Iterator[Record]:
    """Yield one row of records.json for each trial of the object `name`."""
    for result in results.trial_results:
        values = {
            metric: round(value, 4) for metric, value in zip(result.metric_names, result.metric_values, strict=True)
        }
        yield {
            "object": name,
            **asdict(result.trial),
            "status": result.status,
            "reason": result.reason,
            **{metric: values.get(metric) for metric in METRIC_NAMES},
            "elevations": [round(elevation, 2) for elevation in result.elevations],
            "start": task.elevation,
            "seed": task.seed,
            "resolution": task.resolution,
            "made_by": result.provenance,
            "versions": software,
        }


def encode_json(records: Sequence[Record]) -> bytes:
    return ("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n").encode()


def _escape_cell(value: object) -> object:
    """Encode a list as JSON, and prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, list):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def encode_csv(records: Sequence[Record]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [records[0], *(map(_escape_cell, row.values()) for row in records)]
    )
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half of Student's 95% interval over the objects; None for a single one."""

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Estimate:
        count = len(values)
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5) if count > 1 else None
        return cls(float(np.mean(values)), margin)

    def __format__(self, format_spec: str) -> str:
        return format(self.mean, format_spec) + (
            "" if self.margin is None else f" ± {self.margin:{format_spec.lstrip('+')}}"
        )


@dataclass(frozen=True)
class Method:
    """One trial over all the objects."""

    trial: Trial
    records_by_object: dict[str, Record]
    baseline: dict[str, Record]
    """By object: the records of the static orbit on the same route, or of the true pose."""
    failure_counts: Counter[tuple[str, str]]
    """The number of objects by (status, reason)."""

    def estimate_mean(self, metric: str) -> Estimate | None:
        values = [record[metric] for record in self.records_by_object.values() if record[metric] is not None]
        return Estimate.from_values(values) if values else None

    def estimate_difference(self, metric: str) -> Estimate | None:
        """Return the mean paired difference of `metric` from the baseline; None for the baseline itself."""
        pairs = [
            (record[metric], self.baseline[name][metric])
            for name, record in self.records_by_object.items()
            if name in self.baseline
        ]
        values = [value - baseline_value for value, baseline_value in pairs if None not in (value, baseline_value)]
        return Estimate.from_values(values) if values and self.baseline is not self.records_by_object else None


def group_methods(records: Sequence[Record]) -> list[Method]:
    records_by_object: dict[Trial, dict[str, Record]] = defaultdict(dict)
    failure_counts: dict[Trial, Counter[tuple[str, str]]] = defaultdict(Counter)
    for record in records:
        trial = Trial(*(record[field.name] for field in fields(Trial)))
        failure_counts[trial].update([(record["status"], record["reason"])] * (record["status"] != "ok"))
        records_by_object[trial] |= {record["object"]: record} if record["status"] == "ok" else {}

    def get_baseline(trial: Trial) -> Trial:
        return replace(trial, pose="true") if trial.pose else replace(trial, orbit="static", planned_from="")

    return [
        Method(trial, trial_records, records_by_object.get(get_baseline(trial), {}), failure_counts[trial])
        for trial, trial_records in records_by_object.items()
    ]


def describe_coverage_effect(method: Method) -> str:
    """Return a sentence on how the coverage and CD of `method` differ from the static orbit's; empty without data."""
    coverage, cd, mean_cd = (
        method.estimate_difference("coverage"),
        method.estimate_difference("cd"),
        method.estimate_mean("cd"),
    )
    if coverage is None or cd is None or mean_cd is None:
        return ""
    is_significant = cd.margin is not None and abs(cd.mean) > cd.margin
    effect = ("better meshes" if cd.mean < 0 else "worse meshes") if is_significant else "no clear change in the meshes"
    return (
        f"{method.trial.title}: {coverage:+.1f} points of coverage over the static orbit gave {effect}. "
        f"CD changed by {cd:+.3f}, or {cd.mean / (mean_cd.mean - cd.mean):+.0%}."
    )
