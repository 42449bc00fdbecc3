"""The configuration of a benchmark run, and the records that its processes exchange."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

from actr.core.errors import ActrError, require_choice
from actr.core.io.selection import Selection
from actr.core.planning.plans import PLANNERS
from actr.core.registry.backends import DRAFT, ENCODERS, GENERATORS, RECONSTRUCTORS

EXPERIMENTS = ("coverage", "meshes", "robustness", "trellis")
SOURCES = ("mesh", "picture")
TRUE_RENDER = "render"
FIXED_ORBITS = ("static", "random")
"""Orbits that are independent of the prop, and so of the source that they are planned from."""
ORBITS = (*(name for name in PLANNERS if name != "paper"), *(f"paper-{name}" for name in ENCODERS))
POSE_ERRORS = {
    "true": (0.0, 1.0),
    "predicted": (0.0, 1.0),
    **{f"elevation {error:+}°": (float(error), 1.0) for error in (-20, -10, 10, 20)},
    **{f"distance ×{factor}": (0.0, factor) for factor in (0.7, 1.4)},
}
"""By pose name: the offset to the true elevation in degrees, and the factor on the true distance."""


@dataclass(frozen=True)
class Trial:
    """One method in one experiment. The field names are keys of records.json."""

    experiment: str
    planned_from: str
    orbit: str
    generator: str = ""
    reconstructor: str = ""
    pose: str = ""

    @property
    def title(self) -> str:
        orbit = self.orbit + (f" from the {self.planned_from}" if self.planned_from else "")
        return ", ".join(filter(None, (orbit, self.pose, self.generator, self.reconstructor)))


@dataclass(frozen=True)
class BenchConfig:
    experiments: tuple[str, ...] = ("coverage",)
    sources: tuple[str, ...] = SOURCES
    orbits: tuple[str, ...] = ("static", "random", "greedy", "paper-clip", "paper-vgg16", "paper-dinov2", "adaptive")
    generators: tuple[str, ...] = (TRUE_RENDER, *GENERATORS)
    reconstructors: tuple[str, ...] = tuple(RECONSTRUCTORS)
    elevations: tuple[float, ...] = (0.0, 15.0, 30.0)
    """Start elevations in degrees. The object's name and `seed` select one."""
    seed: int = 0
    resolution: int = 512

    def __post_init__(self) -> None:
        for parameter, names, choices in (
            ("experiment", self.experiments, EXPERIMENTS),
            ("source", self.sources, SOURCES),
            ("orbit", self.orbits, ORBITS),
            ("generator", self.generators, (TRUE_RENDER, *GENERATORS)),
            ("reconstructor", self.reconstructors, RECONSTRUCTORS),
        ):
            for name in names:
                require_choice(parameter, name, choices)
        if self.seed < 0:
            raise ActrError(f"seed is {self.seed}, expected 0 or more.")
        for elevation in self.elevations:
            if not abs(elevation) <= 50:
                raise ActrError(f"elevation is {elevation:g}°, expected -50° to 50°.")

    def list_trials(self, experiment: str) -> tuple[Trial, ...]:
        """Return the distinct trials of `experiment`, in report order."""
        plan_choices = [
            ("" if orbit in FIXED_ORBITS else source, orbit) for source, orbit in product(self.sources, self.orbits)
        ]
        video_generators = [name for name in self.generators if name != DRAFT]
        if experiment == "coverage":
            trials = [Trial(experiment, *pair) for pair in plan_choices]
        elif experiment == "meshes":
            trials = [Trial(experiment, "", "one view", DRAFT)] * (DRAFT in self.generators)
            trials += [
                Trial(experiment, *pair, *route)
                for pair, *route in product(plan_choices, video_generators, self.reconstructors)
            ]
        elif experiment == "robustness":
            searched_orbits = [orbit for orbit in self.orbits if orbit.startswith(("paper", "adaptive"))]
            trials = [
                Trial(experiment, "mesh", orbit, pose=pose) for orbit, pose in product(searched_orbits, POSE_ERRORS)
            ]
        else:
            orbits, modes = [("", "static"), ("picture", "adaptive")], ("trellis", "trellis-multidiffusion")
            trials = [Trial(experiment, "", "one view", DRAFT, "trellis")]
            trials += [Trial(experiment, *pair, *route) for pair, *route in product(orbits, video_generators, modes)]
        return tuple(dict.fromkeys(trials))


@dataclass(frozen=True)
class ObjectTask:
    """A request to run `trials` on the mesh file at `path`."""

    path: str
    selection: Selection
    trials: tuple[Trial, ...]
    elevation: float
    seed: int
    resolution: int


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    status: str = "ok"
    """`ok`, `failed`, or `not run` for a method whose checkpoint is unavailable."""
    reason: str = ""
    provenance: str = ""
    metric_names: tuple[str, ...] = ()
    metric_values: tuple[float, ...] = ()
    elevations: tuple[float, ...] = ()
    """In degrees, beginning at the true start elevation."""
    thumbnail: bytes = b""
    """WebP of the heat map, or of the mesh from behind."""


@dataclass(frozen=True)
class ObjectResults:
    trial_results: tuple[TrialResult, ...]
    image: bytes = b""
    """WebP of the reference image."""
    rear_view: bytes = b""
    """WebP of the true mesh, from the camera of the trials' thumbnails."""


@dataclass(frozen=True)
class VersionsRequest:
    """A request for `Versions`."""


@dataclass(frozen=True)
class Versions:
    libraries: str
    fingerprint: str
    """A hash of ACT-R's source code and the available checkpoints, so that an update invalidates stored results."""
