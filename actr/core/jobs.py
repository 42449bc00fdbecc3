"""The pipeline's requests and results."""

from __future__ import annotations

from dataclasses import dataclass, field

from actr.core.arrays import Floats, Pixels
from actr.core.cameras import Camera
from actr.core.defaults import DEVICES, FACE_BUDGET, MAX_FACES, MIN_FACES
from actr.core.errors import ActrError, require_choice
from actr.core.geometry.symmetry import SYMMETRY_MODES, Symmetry
from actr.core.geometry.views import View
from actr.core.io.sources import Source
from actr.core.mesh import Mesh
from actr.core.planning.plans import OrbitSettings, Plan, Uncertainty
from actr.core.planning.visibility import OrbitVisibility
from actr.core.registry.backends import BUILTIN, DRAFT, ENCODERS, GENERATORS, POSE_ESTIMATORS, RECONSTRUCTORS, STEREO

GOALS = ("cutout", "plan", "shape", "mesh")
MIN_TEXTURE_SIZE, MAX_TEXTURE_SIZE = 256, 4096


@dataclass(frozen=True)
class Prompt:
    """Which object of an image is the prop. Coordinates are fractions of its width and height, from the top left."""

    points: tuple[tuple[float, ...], ...] = ()
    """(x, y) pairs on the prop."""
    box: tuple[float, ...] = ()
    """Left, top, right and bottom around the prop."""

    def __post_init__(self) -> None:
        values = [*self.box, *(value for point in self.points for value in point)]
        has_box = len(self.box) == 4 and self.box[0] < self.box[2] and self.box[1] < self.box[3]
        is_shaped = (has_box or not self.box) and all(len(point) == 2 for point in self.points)
        if not (values and is_shaped and all(0 <= value <= 1 for value in values)):
            raise ActrError(
                f"The prompt {self.points or self.box} must be x, y points or a left, top, right, bottom box, "
                "as fractions from 0 to 1."
            )


@dataclass(frozen=True)
class Settings:
    elevation: float | None = None
    """Of the reference view, in degrees. If None, it is predicted."""
    orbit: OrbitSettings = field(default_factory=OrbitSettings)
    encoder: str = "dinov2"
    generator: str = DRAFT
    reconstructor: str = STEREO
    front: int | None = None
    """In frames without cameras, the one at azimuth 0."""
    faces: int = FACE_BUDGET
    texture_size: int | None = None
    """If None, 1024 or 2048, whichever keeps the images sharp."""
    pose: str = BUILTIN
    """What estimates an image's elevation, distance and box."""
    predictor: str = BUILTIN
    """One of `PREDICTORS`, or the name under which the worker's user added their own trained model."""
    path: tuple[float, ...] | None = None
    """Each view's elevation above the first's, to take in place of the planner's orbit."""
    prompt: Prompt | None = None
    """Picks the prop in an image that shows several things."""
    symmetry: str = "auto"
    """One of `SYMMETRY_MODES`, for a mesh from one image."""
    symmetry_frame: Symmetry | None = None
    """The user's own plane or axis, in the mesh's frame. It overrides `symmetry`."""
    device: str = "auto"
    """One of `DEVICES`. "auto" takes a GPU that passes a test kernel, and otherwise the CPU."""

    def __post_init__(self) -> None:
        require_choice("device", self.device, DEVICES)
        require_choice("pose network", self.pose, POSE_ESTIMATORS)
        require_choice("symmetry", self.symmetry, SYMMETRY_MODES)
        require_choice("encoder", self.encoder, ENCODERS)
        require_choice("generator", self.generator, GENERATORS)
        require_choice("reconstructor", self.reconstructor, RECONSTRUCTORS)
        if self.elevation is not None:
            self.orbit.limits.check_start_elevation(self.elevation)
        if not MIN_FACES <= self.faces <= MAX_FACES:
            raise ActrError(f"The face budget must be from {MIN_FACES} to {MAX_FACES:,}, not {self.faces}.")
        if self.texture_size is not None and not MIN_TEXTURE_SIZE <= self.texture_size <= MAX_TEXTURE_SIZE:
            raise ActrError(
                f"The texture size must be from {MIN_TEXTURE_SIZE} to {MAX_TEXTURE_SIZE} pixels, "
                f"not {self.texture_size}."
            )


@dataclass(frozen=True)
class Job:
    source: Source
    settings: Settings = field(default_factory=Settings)
    goal: str = "mesh"
    """The last stage to run. `shape` is `plan`, with the predicted shape as the mesh."""

    def __post_init__(self) -> None:
        require_choice("goal", self.goal, GOALS)
        if self.goal != "mesh" and self.source.kind != "picture":
            raise ActrError("An orbit is planned from one image or a mesh, not from views or a video.")


@dataclass(frozen=True, eq=False)
class MeshJob:
    """Plan on a known mesh."""

    mesh: Mesh
    image: Pixels | None
    """RGBA from the first camera, which the paper's planner compares with the slices."""
    settings: Settings = field(default_factory=Settings)


@dataclass(frozen=True, eq=False)
class Differences:
    slices: Pixels
    """(slabs, side, side, 4), nearest first."""
    maps: Floats | None
    """(slabs, rows, columns); None where no encoder ran."""


@dataclass(frozen=True, eq=False)
class Result:
    """Each part is None or empty if its stage did not run."""

    made_by: tuple[tuple[str, str], ...]
    """(stage, the model or method that made it) pairs."""
    notes: tuple[str, ...] = ()
    picture: Pixels | None = None
    """RGBA, of the first camera. For the goal `cutout` it is the whole image, with its colors under the alpha."""
    differences: Differences | None = None
    plan: Plan | None = None
    outlook: OrbitVisibility | None = None
    doubt: Uncertainty | None = None
    cameras: tuple[Camera, ...] = ()
    mesh: Mesh | None = None
    is_draft: bool = False
    views: tuple[View, ...] = ()
    """The views that the job was given or generated."""
    source_files: tuple[str, ...] = ()
    """The names of the input files that the first cameras were made from."""
    metrics: tuple[tuple[str, float], ...] = ()
    """(name, value) pairs that say how well the mesh fits its views."""
    symmetry: Symmetry | None = None
    """The symmetry that the predicted shape was made to obey."""

    @property
    def seen(self) -> Pixels | None:
        """The visibility map of the mesh's material."""
        return self.mesh.material.visibility if self.mesh and self.mesh.material else None
