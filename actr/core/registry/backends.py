"""The back ends of each stage. The shell, the add-on and the pipeline all read these tables.

Saved .blend files hold a row's position, so rows are added at the end only.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackendSpec:
    title: str
    description: str
    entry_point: str
    """`module:function`, which only the worker imports, and only when it is selected."""
    checkpoint: str | None = None
    """The name that `actr models` lists its weights by."""
    orbit_family: str = "any"
    """For a generator, the orbits that it can take."""
    provides_geometry: bool = True
    """For a generator, whether its views say more about the shape than the prediction did."""
    takes_one_view: bool = False
    """For a reconstructor, whether the image alone will do."""


BUILTIN, DRAFT, STEREO = "builtin", "draft", "stereo"

PREDICTORS = {
    BUILTIN: BackendSpec("Built-in", "Our small model; seconds on any CPU", ""),
    "triposr": BackendSpec(
        "TripoSR", "Its shape replaces the built-in one", "actr.predict.triposr:refine_prediction", "triposr"
    ),
    "slice3d": BackendSpec(
        "Slice3D", "Its slices replace the built-in ones", "actr.predict.slice3d:refine_prediction", "slice3d"
    ),
}

GENERATORS = {
    DRAFT: BackendSpec(
        "Draft",
        "No video model: mirrors and synthesizes the hidden side",
        "actr.generate.draft:generate_views",
        provides_geometry=False,
    ),
    "sv3d": BackendSpec(
        "SV3D_p", "The paper's video model; needs a GPU", "actr.generate.sv3d:generate_views", "sv3d", "paper"
    ),
}

RECONSTRUCTORS = {
    STEREO: BackendSpec(
        "Stereo", "Silhouettes and matched colors; finds hollows", "actr.reconstruct.stereo:reconstruct_surface"
    ),
    "neus": BackendSpec(
        "NeuS", "Refines the stereo result; takes minutes", "actr.reconstruct.neus:reconstruct_surface"
    ),
    "hull": BackendSpec(
        "Visual hull", "Silhouettes only; fast, but fills hollows", "actr.reconstruct.visual_hull:reconstruct_surface"
    ),
    "instantmesh": BackendSpec(
        "InstantMesh",
        "The paper's LRM, on six views",
        "actr.reconstruct.instantmesh:reconstruct_surface",
        "instantmesh",
    ),
    "trellis": BackendSpec(
        "TRELLIS",
        "Your own installation, on the image or on six views in turn",
        "actr.reconstruct.trellis:reconstruct_stochastic",
        "trellis",
        takes_one_view=True,
    ),
    "trellis-multidiffusion": BackendSpec(
        "TRELLIS multidiffusion",
        "Your own installation, averaging six views at each step",
        "actr.reconstruct.trellis:reconstruct_multidiffusion",
        "trellis",
    ),
}

ENCODERS = {
    name: BackendSpec(
        title, f"A grid of {grid} × {grid} cells", f"actr.models.encoders:encode_{name.partition('-')[0]}", name
    )
    for name, title, grid in (
        ("dinov2", "DINOv2-small", 16),
        ("vgg16", "VGG16", 7),
        ("clip", "CLIP ViT-B/32", 7),
        ("dinov2-base", "DINOv2-base", 16),
        ("dinov2-large", "DINOv2-large", 16),
        ("dinov2-giant", "DINOv2-giant", 16),
    )
}

POSE_ESTIMATORS = (BUILTIN, "resnet50")
