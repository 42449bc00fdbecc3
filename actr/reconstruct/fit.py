"""How well a surface explains posed views, by silhouette and by color."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from actr.core.arrays import Bools, Floats, Pixels, compute_norm
from actr.core.errors import FitError
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View
from actr.core.mesh import Mesh
from actr.core.runtime.threads import map_in_threads
from actr.imaging.codecs import encode_png
from actr.imaging.masks import dilate_colors
from actr.imaging.resampling import composite_over
from actr.imaging.view_selection import (
    crop_view,
    downscale_view,
    find_neighbor_views,
    get_object_box,
    is_cropped,
)
from actr.reconstruct.visual_hull import InconsistentCamerasError, VisualHull

OBJECT_SIZE = 128
"""Views are compared with the object at most this many pixels across."""
TOLERANCE_PIXELS, MAX_MAGNIFICATION = 2, 6
"""The tolerance is in pixels of the least magnified view, and grows by up to this factor in the others."""
HULL_RESOLUTION = 48
COLOR_SAMPLE_COUNT = 3000
MIN_MEDIAN_AGREEMENT, MIN_QUARTILE_AGREEMENT = 0.9, 0.8
"""Half of the views, and three quarters of them, must reach these for a fit to be accepted."""
CLOSE_AGREEMENT, CLOSE_IOU = 0.97, 0.8
"""Of the median view, for a fit to pass without a warning."""
MAX_COLOR_RATIO = 0.75
"""Of the color error to that of unrelated points, for a fit to be accepted."""
COLOR_NOISE = 0.03
"""Color differences of this size, from 0 to 1, come from shading and compression, and are no evidence."""
OVERLAY_TILE_SIZE, OVERLAY_COLUMN_COUNT = 192, 6


@dataclass(frozen=True, eq=False)
class Fit:
    """The comparison of `mesh` with downscaled `views`. `mesh` is None if the views have no common hull."""

    mesh: Mesh | None
    views: tuple[View, ...]
    rendered_masks: tuple[Bools, ...]
    ious: Floats
    """(views,) of the rendered mask and the silhouette."""
    agreements: Floats
    """(views,) as `ious`, but a pixel counts as wrong only if it is beyond TOLERANCE_PIXELS of the other mask."""
    color_error: float | None
    """Mean absolute RGB difference, from 0 to 1, between neighboring views of a surface point. None without any."""
    color_ratio: float
    """Of `color_error` to the difference between unrelated points. Near 1, the views disagree on the colors."""

    @property
    def silhouette_iou(self) -> float:
        return float(np.median(self.ious))

    @property
    def has_matching_silhouettes(self) -> bool:
        return bool((np.percentile(self.agreements, [50, 25]) >= (MIN_MEDIAN_AGREEMENT, MIN_QUARTILE_AGREEMENT)).all())

    @property
    def is_acceptable(self) -> bool:
        return self.has_matching_silhouettes and self.color_ratio <= MAX_COLOR_RATIO

    @property
    def is_conclusive(self) -> bool:
        """Whether the fit is so good that no other interpretation of the input needs to be tried."""
        return bool(self.agreements.mean() >= 0.99 and self.agreements.min() >= 0.9) and self.color_ratio <= 0.4

    @property
    def cost(self) -> float:
        """Ranks interpretations of one input; lower is better."""
        return float(1 - self.agreements.mean()) + 0.2 * self.color_ratio

    @property
    def metrics(self) -> tuple[tuple[str, float], ...]:
        color = () if self.color_error is None else (("color_error", round(self.color_error, 4)),)
        return (("silhouette_iou", round(self.silhouette_iou, 4)), *color)

    @property
    def warnings(self) -> tuple[str, ...]:
        """For a fit that is accepted, but not close."""
        if np.median(self.agreements) >= CLOSE_AGREEMENT and self.silhouette_iou >= CLOSE_IOU:
            return ()
        return (
            f"The mesh fits its views only loosely (median silhouette IoU {self.silhouette_iou:.2f}), "
            "so parts may be missing or spurious. Check the masks of the views.",
        )

    def render_overlay(self) -> Pixels:
        """Return an RGB sheet of the views: red where `mesh` lacks the silhouette, and blue where it exceeds it."""
        row_count = -(-len(self.views) // OVERLAY_COLUMN_COUNT)
        size = OVERLAY_TILE_SIZE
        sheet = Image.new("RGB", (min(len(self.views), OVERLAY_COLUMN_COUNT) * size, row_count * size), "white")
        for index, (view, rendered) in enumerate(zip(self.views, self.rendered_masks, strict=True)):
            colors, silhouette = composite_over(view.image, 255) // 2 + 127, view.image[..., 3] > 127
            colors[silhouette & ~rendered], colors[rendered & ~silhouette] = (230, 20, 20), (20, 60, 230)
            scale = size / max(colors.shape[:2])
            tile = Image.fromarray(colors).resize((int(colors.shape[1] * scale), int(colors.shape[0] * scale)))
            row, column = divmod(index, OVERLAY_COLUMN_COUNT)
            sheet.paste(tile, (column * size, row * size))
        return np.asarray(sheet)

    def create_error(self, likely_cause: str) -> FitError:
        """Return the error for a rejected fit. `likely_cause` is one or two full sentences."""
        evidence = f"median silhouette IoU {self.silhouette_iou:.2f}"
        if self.color_ratio > MAX_COLOR_RATIO and self.color_error is not None:
            evidence += f", color error {self.color_error:.2f}"
        return FitError(f"No mesh fits the views ({evidence}). {likely_cause}", encode_png(self.render_overlay()))


def _prepare_view(view: View) -> View:
    """Downscale `view`, with a margin in which a mesh that exceeds the silhouette shows."""
    if is_cropped(view):
        return downscale_view(view, OBJECT_SIZE)
    left, top, right, bottom = get_object_box(view)
    size = max(right - left, bottom - top)
    margin = size // 6 + 1
    width, height = view.camera.width, view.camera.height
    box = max(left - margin, 0), max(top - margin, 0), min(right + margin, width), min(bottom + margin, height)
    return crop_view(view, box, min(OBJECT_SIZE / size, 1))


def _compare_masks(rendered: Bools, silhouette: Bools, tolerance: int) -> tuple[float, float]:
    """Return the IoU of two masks, and their agreement within `tolerance` pixels."""
    union = max(np.count_nonzero(rendered | silhouette), 1)
    wrong_count = sum(
        np.count_nonzero(first & ~ndimage.binary_dilation(second, iterations=tolerance))
        for first, second in ((rendered, silhouette), (silhouette, rendered))
    )
    return np.count_nonzero(rendered & silhouette) / union, 1 - wrong_count / union


def _measure_color_error(ray_caster: RayCaster, views: Sequence[View]) -> tuple[float | None, float]:
    """Return `Fit.color_error` and `Fit.color_ratio`."""
    mesh = ray_caster.mesh
    faces, barycentrics = mesh.sample_surface(COLOR_SAMPLE_COUNT)
    points = mesh.compute_points(faces, barycentrics)
    probe, colors, visibilities = ray_caster.create_probe(points, mesh.normals[faces]), [], []
    for view in views:
        coordinates = view.camera.project_points(points)[0].T[::-1] - 0.5
        # The blur absorbs the parallax between a coarse surface and the true one.
        blurred = ndimage.gaussian_filter(dilate_colors(view.image), (0, 1.5, 1.5))
        colors.append(np.stack([ndimage.map_coordinates(plane, coordinates, order=1) for plane in blurred], axis=1))
        is_foreground = ndimage.map_coordinates(view.image[..., 3], coordinates, order=0) > 127
        visibilities.append((probe.compute_cosines(view.camera, 0.4) > 0) & is_foreground)
    errors, chance_errors = [], []
    for index, neighbors in enumerate(find_neighbor_views(views, mesh.center, 2)):
        for neighbor in neighbors:
            is_shared = visibilities[index] & visibilities[neighbor]
            if np.count_nonzero(is_shared) >= 30:
                # Subtracting the means discounts a change of exposure.
                first, second = (colors[i][is_shared] - colors[i][is_shared].mean(axis=0) for i in (index, neighbor))
                errors.append(np.abs(first - second).mean())
                chance_errors.append(np.abs(first - np.random.default_rng(0).permutation(second)).mean())
    if not errors:
        return None, 0.0
    return float(np.mean(errors)), float(np.mean(errors) / (np.mean(chance_errors) + COLOR_NOISE))


def _compare_views(mesh: Mesh | None, views: Sequence[View]) -> Fit:
    if mesh is None:
        empty_masks = tuple(np.zeros(view.image.shape[:2], bool) for view in views)
        return Fit(None, tuple(views), empty_masks, np.zeros(len(views)), np.zeros(len(views)), None, 0.0)
    ray_caster = RayCaster(mesh)
    masks = map_in_threads(lambda view: ray_caster.cast_camera_rays(view.camera).hit, views)
    # A view along a long prop is magnified, so its tolerance takes more pixels to span the same world distance.
    pixel_sizes = np.array([compute_norm(view.camera.position - mesh.center) / view.camera.focal[0] for view in views])
    tolerances = (TOLERANCE_PIXELS * np.minimum(pixel_sizes.max() / pixel_sizes, MAX_MAGNIFICATION)).astype(int)
    silhouettes = [view.image[..., 3] > 127 for view in views]
    ious, agreements = np.transpose(list(map(_compare_masks, masks, silhouettes, tolerances.tolist())))
    return Fit(mesh, tuple(views), tuple(masks), ious, agreements, *_measure_color_error(ray_caster, views))


def measure_fit(mesh: Mesh, views: Sequence[View]) -> Fit:
    """Compare `mesh` with one or more masked `views` in its world frame. Its own colors are not used."""
    return _compare_views(mesh, map_in_threads(_prepare_view, views))


def measure_hull_fit(views: Sequence[View], outlier_count: int = 0) -> Fit:
    """Compare masked `views` with their coarse visual hull, carved with `outlier_count` as in `VisualHull`."""
    small_views = map_in_threads(_prepare_view, views)
    try:
        volume = VisualHull(small_views).carve_volume(cells=HULL_RESOLUTION, outlier_count=outlier_count)
    except InconsistentCamerasError:
        return _compare_views(None, small_views)
    # The offset of half a voxel keeps parts that are thinner than a voxel.
    return _compare_views(replace(volume, sdf=volume.sdf - 0.5).extract_surface(1), small_views)


def check_fit(mesh: Mesh, views: Sequence[View], likely_cause: str) -> Fit:
    """Return `measure_fit(mesh, views)`, or raise a `FitError` that ends with the sentence `likely_cause`."""
    fit = measure_fit(mesh, views)
    if not fit.is_acceptable:
        raise fit.create_error(likely_cause)
    return fit
