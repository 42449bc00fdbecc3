"""A complete material from views: what they show is baked, and the rest is mirrored or synthesized."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from actr.core.arrays import Floats, to_pixels
from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.geometry.ray_casting import WELL_SEEN_COSINE
from actr.core.geometry.symmetry import Symmetry
from actr.core.geometry.views import View
from actr.core.mesh import Material, Mesh
from actr.core.progress import Progress, discard_progress, track_progress
from actr.core.texturing.origin import SEEN_CHANNEL
from actr.core.texturing.projection import ProjectedColors, ViewProjector
from actr.core.texturing.texels import SurfaceTexels
from actr.generate.synthesis.compositing import composite_texels
from actr.generate.synthesis.exemplars import Exemplar
from actr.generate.synthesis.mirroring import list_symmetric_patches
from actr.generate.synthesis.quilting import Quilt
from actr.generate.synthesis.surface_graph import SurfaceGraph

MAX_EXEMPLARS = 3
PATCHES_PER_VIEW, MIN_NODES_PER_VIEW = 4, 60
"""A view of the orbit places up to this many patches, while it shows at least this many unassigned nodes."""
FINAL_PATCHES, FINAL_MIN_NODES = 30, 12
"""The same for the surface that the orbit leaves."""


@dataclass(frozen=True, eq=False)
class SynthesisOptions:
    orbit_cameras: Sequence[Camera] = ()
    """The hidden surface is filled in the order in which these reveal it."""
    symmetry: Symmetry | None = None
    """Of the shape, if known. Otherwise a mirror plane is searched for."""
    uses_symmetry: bool = True
    seed: int = 0


def _normalize_camera(camera: Camera, mesh: Mesh) -> Camera:
    pose = camera.pose.copy()
    pose[:3, 3] = (camera.position - mesh.center) / mesh.size
    return replace(camera, pose=pose)


def _select_exemplars(projector: ViewProjector, views: Sequence[View]) -> list[Exemplar]:
    """Analyze the first view and those whose directions differ most from it and from one another."""
    directions, similarities = np.array([view.camera.pose[:3, 2] for view in views]), np.full(len(views), -1.0)
    exemplars: list[Exemplar] = []
    while len(exemplars) < MAX_EXEMPLARS and similarities.min() < 0.9:
        index = int(similarities.argmin())
        similarities[index] = 1
        if exemplar := Exemplar.from_view(projector.ray_caster, views[index], projector.gains[index]):
            exemplars.append(exemplar)
            similarities = np.maximum(similarities, directions @ directions[index])
    return exemplars


def _synthesize_texels(
    texels: SurfaceTexels,
    projector: ViewProjector,
    projected: ProjectedColors,
    exemplars: Sequence[Exemplar],
    options: SynthesisOptions,
    progress: Progress,
) -> tuple[Floats, Floats]:
    """Return the (n, 3) colors and origins of the n `texels`."""
    graph = SurfaceGraph.from_texels(texels.points, texels.normals, float(texels.mesh.areas.sum()))
    opacities = projected.opacities[:, None]
    sums = graph.interpolation.T @ np.hstack([projected.colors * opacities, opacities, np.ones_like(opacities)])
    colors = sums[:, :3] / np.maximum(sums[:, 3:4], 1e-9)
    quilt = Quilt(graph, exemplars, colors, sums[:, 3] / np.maximum(sums[:, 4], 1e-9), options.seed)
    all_nodes = np.ones(len(graph.points), bool)
    progress("Generating views", 0)
    for patch in list_symmetric_patches(quilt, options.symmetry) if options.uses_symmetry else ():
        quilt.place_patch(patch, all_nodes)
    # A node is the mean of curved surface, and may lie just inside it.
    probe = projector.ray_caster.create_probe(graph.points + 0.3 * graph.cell_size * graph.normals, graph.normals, True)
    for camera in track_progress(options.orbit_cameras, "Generating views", progress):
        quilt.fill_nodes(probe.compute_cosines(camera, WELL_SEEN_COSINE) > 0, PATCHES_PER_VIEW, MIN_NODES_PER_VIEW)
    quilt.fill_nodes(all_nodes, FINAL_PATCHES, FINAL_MIN_NODES)
    return composite_texels(quilt, texels.points, projected)


def build_material(
    mesh: Mesh,
    views: Sequence[View],
    texture_size: int,
    options: SynthesisOptions | None = None,
    progress: Progress = discard_progress,
) -> Material:
    """Return square maps over the UVs of `mesh`, from posed RGBA `views`.

    Where no view shows the surface, the vertex colors of `mesh` are used if it has any.
    """
    options = options or SynthesisOptions()
    options = replace(
        options,
        orbit_cameras=[_normalize_camera(camera, mesh) for camera in options.orbit_cameras],
        symmetry=options.symmetry
        and replace(options.symmetry, point=tuple((np.array(options.symmetry.point) - mesh.center) / mesh.size)),
    )
    views = [replace(view, camera=_normalize_camera(view.camera, mesh)) for view in views]
    mesh = replace(mesh, vertices=(mesh.vertices - mesh.center) / mesh.size)
    texels, projector = SurfaceTexels.from_mesh(mesh, texture_size, texture_size), ViewProjector(mesh, views)
    projected = projector.project_colors(texels.points, texels.normals, progress)
    if mesh.vertex_colors is not None:
        opacities, vertex_colors = projected.opacities[:, None], texels.interpolate_attribute(mesh.vertex_colors) / 255
        colors = vertex_colors + opacities * (projected.colors - vertex_colors)
        origin = np.hstack([1 - opacities, opacities, 0 * opacities])
    elif projected.opacities.any() and (exemplars := _select_exemplars(projector, views)):
        colors, origin = _synthesize_texels(texels, projector, projected, exemplars, options, progress)
    else:
        raise ActrError(f"None of the {len(views)} views shows the mesh, so it cannot be textured. Check the cameras.")
    base_color, origin_map = map(
        np.ascontiguousarray, np.dsplit(texels.to_image(to_pixels(np.hstack([colors, origin]))), 2)
    )
    return Material(base_color, np.ascontiguousarray(origin_map[..., SEEN_CHANNEL]), origin=origin_map)
