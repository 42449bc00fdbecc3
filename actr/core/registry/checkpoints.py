"""The published checkpoints that ACT-R can use: source, size and license."""

from dataclasses import dataclass

LARGE_MEGABYTES = 1000
"""A smaller model is downloaded when it is first selected, and stays in memory. A larger one does neither."""


@dataclass(frozen=True)
class CheckpointSpec:
    megabytes: int
    license: str
    repository: str | None = None
    """On huggingface.co."""
    files: tuple[str, ...] = ("model.safetensors", "config.json")
    """In `repository`, the weights first."""
    revision: str | None = None
    """The commit of `repository`. None follows its main branch."""
    gated: bool = False
    terms: str = ""
    """Shown before a download."""
    manual_instructions: str = ""
    """How to get one that has no `repository`."""
    source_package: str = ""
    """For a source checkout that runs in its own Python, a directory that the checkout must contain."""

    @property
    def is_large(self) -> bool:
        return self.megabytes >= LARGE_MEGABYTES

    @property
    def is_downloaded_on_demand(self) -> bool:
        return self.repository is not None and not self.is_large

    @property
    def size(self) -> str:
        return f"{self.megabytes / 1000:.1f} GB" if self.is_large else f"{self.megabytes} MB"


SV3D_TERMS = (
    "Stability AI released SV3D under a non-commercial community license (March 2024): research and non-commercial "
    "use only, no hosted service, and the same terms for models trained on its output. The terms in force are at "
    "https://huggingface.co/stabilityai/sv3d, where you must accept them and create an access token."
)

CHECKPOINTS = {
    "dinov2": CheckpointSpec(
        88, "Apache-2.0", "facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056"
    ),
    "dinov2-base": CheckpointSpec(
        346, "Apache-2.0", "facebook/dinov2-base", revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415"
    ),
    "dinov2-large": CheckpointSpec(
        1218, "Apache-2.0", "facebook/dinov2-large", revision="47b73eefe95e8d44ec3623f8890bd894b6ea2d6c"
    ),
    "dinov2-giant": CheckpointSpec(4500, "Apache-2.0", "facebook/dinov2-giant"),
    "vgg16": CheckpointSpec(
        553, "BSD-3-Clause", "timm/vgg16.tv_in1k", ("model.safetensors",), "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
    ),
    "clip": CheckpointSpec(605, "MIT", "openai/clip-vit-base-patch32", ("pytorch_model.bin", "config.json")),
    "resnet50": CheckpointSpec(
        103, "Apache-2.0", "microsoft/resnet-50", revision="34c2154c194f829b11125337b98c8f5f9965ff19"
    ),
    "sam2": CheckpointSpec(
        156, "Apache-2.0", "facebook/sam2.1-hiera-tiny", revision="de431c4043854a71d8101e17995dfe596bf101a5"
    ),
    "triposr": CheckpointSpec(1700, "MIT", "stabilityai/TripoSR", ("model.ckpt",)),
    "instantmesh": CheckpointSpec(1300, "Apache-2.0", "TencentARC/InstantMesh", ("instant_mesh_base.ckpt",)),
    "sv3d": CheckpointSpec(
        9400, "non-commercial", "stabilityai/sv3d", ("sv3d_p.safetensors",), gated=True, terms=SV3D_TERMS
    ),
    "slice3d": CheckpointSpec(
        200,
        "not stated; its code is MIT",
        manual_instructions="Download the regression checkpoint that github.com/yizhiwang96/Slice3D links to",
    ),
    "trellis": CheckpointSpec(
        3300,
        "MIT, but for some submodules",
        manual_instructions="Install github.com/microsoft/TRELLIS",
        source_package="trellis/pipelines",
    ),
}
"""A row without a `revision` could not be read from the hub, and its size is an estimate."""


def get_install_hint(name: str) -> str:
    """Return how to get checkpoint `name` onto the worker's machine, from Blender and from a shell."""
    spec = CHECKPOINTS[name]
    if spec.repository:
        return f"Press Download in the add-on's preferences, or run `actr models fetch {name}` ({spec.size})"
    arguments = "CHECKOUT --python ITS_PYTHON" if spec.source_package else "FILE"
    return (
        f"{spec.manual_instructions}, then press Locate in the add-on's preferences, "
        f"or run `actr models add {name} {arguments}`"
    )
