"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from actr.core.registry.backends import ENCODERS, GENERATORS, PREDICTORS, RECONSTRUCTORS

Point = Annotated[
    list[str] | None,
    Option(
        "--point", metavar="X,Y", help="A point on the prop, in fractions of the image from its top left. Repeatable."
    ),
]
Box = Annotated[str | None, Option(metavar="L,T,R,B", help="A box around the prop, in the same fractions.")]
Symmetry = Annotated[
    str, Option(help="Of a mesh from one image: auto, mirror, radial, or none for the raw prediction.")
]
Out = Annotated[Path, Option("--out", "-o", help="The result directory.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]

Mask = Annotated[Path | None, Option(help="Your own mask for the image: white or opaque on the object.")]
Elevation = Annotated[float | None, Option(help="Of the first camera, in degrees. Default: estimated; 15 for a mesh.")]
Pose = Annotated[str, Option(help="What estimates an image's pose: builtin, or the paper's resnet50.")]
Planner = Annotated[str, Option("--orbit", help="adaptive, paper, static, random or greedy.")]
Predictor = Annotated[str, Option(help=f"For the shape or slices: {', '.join(PREDICTORS)}, or a model you added.")]
Encoder = Annotated[str, Option(help=f"For difference maps: {', '.join(ENCODERS)}.")]
Generator = Annotated[str, Option(help=f"What makes views from an image: {', '.join(GENERATORS)}.")]
Reconstructor = Annotated[str, Option(help=f"What makes a surface from views: {', '.join(RECONSTRUCTORS)}.")]
Family = Annotated[str, Option(help="The orbits that adaptive chooses among: any, or paper for the paper's 121.")]
Views = Annotated[int, Option(help="Cameras on the orbit; the last repeats the first.")]
Step = Annotated[float, Option(help="The maximum change of elevation between cameras, in degrees.")]
Lowest = Annotated[float, Option(help="The lowest elevation, in degrees; 0 suits a prop on a table.")]
Highest = Annotated[float, Option(help="The highest elevation, in degrees.")]
Device = Annotated[str, Option(help="What the networks run on: auto, cpu, cuda or mps.")]
Seed = Annotated[int, Option(help="For the random orbit, SV3D and TRELLIS.")]

Cameras = Annotated[Path | None, Option(help="A transforms.json. Default: the mesh's adaptive orbit.")]
Objects = Annotated[
    list[str] | None, Option("--object", help="Use only this object and its children. Repeatable; * is a wildcard.")
]
Exclude = Annotated[
    list[str] | None, Option(help="Leave out this object and its children. Repeatable; * is a wildcard.")
]
Up = Annotated[str | None, Option(help="The file's up axis: x, y, z, -x, -y or -z. Default: the format's.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers need ACT-R but not your files.")
]
Workers = Annotated[
    int | None, Option(min=1, help="Meshes at a time on this machine. Default: by its cores and memory.")
]
AllObjects = Annotated[bool, Option("--all-objects", help="Also use collision meshes, lower LODs and a ground plane.")]
Timeout = Annotated[
    float | None,
    Option(min=1, metavar="SECONDS", help="Give up on a mesh after this long. Default: 30 minutes in a batch."),
]
