"""The InstantMesh reconstructor, on six views with their own cameras.

The surface comes from marching cubes on its distance field, where the authors use FlexiCubes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from actr.core.arrays import Floats, Pixels, compute_norm, to_pixels
from actr.core.geometry.views import View, Views
from actr.core.mesh import Mesh
from actr.core.progress import Progress
from actr.imaging.resampling import composite_over, resize_square
from actr.imaging.view_selection import aim_view, select_six_views
from actr.meshing.surface import extract_grid_surface
from actr.models.instantmesh import SIDE, InstantMesh, load_instantmesh
from actr.models.loading import (
    load_pretrained,
)
from actr.reconstruct.visual_hull import VisualHull

GRID_SIDE, GRID_HALF_EXTENT = 129, 1.05
OBJECT_HALF_EXTENT = 0.9
"""Half the prop's longest side in the model's world, where the field spans -1 to 1."""
WORLD_TO_MODEL = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
"""The model's azimuth 0 is on +X."""


@torch.no_grad()
def predict_mesh(images: Pixels, cameras: Floats, progress: Progress) -> Mesh:
    """Return the mesh for (n, SIDE, SIDE, 3) `images` over white, in the frame of (n, 16) `cameras`."""
    network = load_pretrained("instantmesh", load_instantmesh)
    assert isinstance(network, InstantMesh)
    triplane = network(images, cameras, progress)
    surface = extract_grid_surface(
        triplane.evaluate_grid(network.sdf_decoder, GRID_SIDE, GRID_HALF_EXTENT, progress), GRID_HALF_EXTENT
    )
    return replace(
        surface,
        vertex_colors=to_pixels(triplane.query_points(network.decode_colors, surface.vertices, "Coloring", progress)),
    )


def _encode_cameras(views: Sequence[View], center: Floats, scale: float) -> Floats:
    """Return (n, 16): the top three rows of each pose in the model's frame, then the intrinsics in image widths."""
    rows = []
    for camera in (view.camera for view in views):
        pose = WORLD_TO_MODEL @ np.column_stack([camera.pose[:3, :3], (camera.position - center) * scale])
        rows.append([*pose.ravel(), *np.divide([*camera.focal, *camera.principal], camera.width)])
    return np.array(rows)


def reconstruct_surface(views: Views, seed: int, progress: Progress) -> Mesh:
    # The model was trained on centered props of one size, seen by cameras that aim at them.
    hull = VisualHull(views.items).carve_volume(cells=48).extract_surface()
    scale, selected_views = 2 * OBJECT_HALF_EXTENT / hull.size, select_six_views(views.items)
    max_sine = max(hull.radius / float(compute_norm(view.camera.position - hull.center)) for view in selected_views)
    fov = 2 * math.degrees(math.asin(min(1.1 * max_sine, 0.9)))
    aimed_views = [aim_view(view, hull.center, fov) for view in selected_views]
    images = np.stack(
        [resize_square(composite_over(view.image, 255), SIDE, Image.Resampling.LANCZOS) for view in aimed_views]
    )
    shape = predict_mesh(images, _encode_cameras(aimed_views, hull.center, scale), progress)
    return replace(shape, vertices=shape.vertices @ WORLD_TO_MODEL / scale + hull.center)
