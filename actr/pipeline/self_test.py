"""Self-tests of the published back ends, on a known shape that no reflection or rotation maps onto itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name

import numpy as np

from actr.core.arrays import Bools, Pixels, to_pixels
from actr.core.geometry.ray_casting import RayCaster
from actr.core.geometry.views import View, Views, render_slices, shade_hits
from actr.core.mesh import Mesh
from actr.core.orbits import Limits, Orbit, Viewpoint, build_static_elevations
from actr.core.progress import Progress
from actr.core.registry.backends import ENCODERS, GENERATORS, PREDICTORS, RECONSTRUCTORS, BackendSpec
from actr.imaging.masks import compute_square_box
from actr.imaging.resampling import composite_over, crop_square, resize_square
from actr.meshing.primitives import build_rotation, build_superquadric, join_meshes, transform_mesh
from actr.predict.prediction import Prediction

ELEVATION = 20.0
MAX_CHAMFER_DISTANCE, MIN_SILHOUETTE_IOU, MIN_FEATURE_DISTANCE = 6.0, 0.5, 0.1


@dataclass(frozen=True)
class SelfTestResult:
    passed: bool
    summary: str


def build_test_mesh() -> Mesh:
    """Return a toy truck seen from the front left, with an exhaust pipe on one side of its cab."""
    parts = [
        ((0.95, 0.42, 0.14), (0, 0, 0), (0.2, 0.4, 0.8)),
        ((0.32, 0.4, 0.36), (-0.58, 0, 0.48), (0.85, 0.2, 0.15)),
        ((0.1, 0.1, 0.3), (-0.58, -0.22, 1.1), (0.95, 0.8, 0.2)),
        *(((0.2, 0.09, 0.2), (x, y, -0.2), (0.2, 0.2, 0.2)) for x in (-0.55, 0.6) for y in (-0.5, 0.5)),
    ]
    meshes = [transform_mesh(build_superquadric(8, 8), extents, None, center) for extents, center, _ in parts]
    colors = np.repeat([color for *_, color in parts], len(meshes[0].vertices), axis=0)
    return replace(transform_mesh(join_meshes(*meshes), 1, build_rotation(2, 30)), vertex_colors=to_pixels(colors))


class ReferenceScene:
    """The test mesh, and renders of it along a static orbit."""

    def __init__(self) -> None:
        self.mesh = build_test_mesh()
        self.ray_caster = RayCaster(self.mesh)
        self.orbit = Orbit(Viewpoint.from_mesh(self.mesh, ELEVATION), build_static_elevations(ELEVATION, Limits()))

    def render_view(self, azimuth: float = 0, size: int | None = None) -> View:
        camera = self.orbit.reference_view.get_camera(azimuth=azimuth)
        hits = self.ray_caster.cast_camera_rays(camera := camera.with_size(size, size) if size else camera)
        colors = self.mesh.sample_colors(hits.faces, hits.barycentrics) / 255
        return View(camera, shade_hits(self.mesh, camera, hits, colors))

    @cached_property
    def views(self) -> Views:
        return Views(tuple(map(self.render_view, self.orbit.azimuths)))

    def check_shape(self, shape: Mesh) -> SelfTestResult:
        """Pass if `shape` is near the test mesh, and nearer than to its mirrored or rotated copies."""
        from actr.meshing.metrics import compare_meshes

        copies = [transform_mesh(self.mesh, 1, build_rotation(2, degrees)) for degrees in (90, 180, 270)]
        copies.append(transform_mesh(self.mesh, (-1, 1, 1)))
        distance, *controls = (compare_meshes(shape, mesh, True, 20_000).cd for mesh in (self.mesh, *copies))
        return SelfTestResult(
            distance < min(MAX_CHAMFER_DISTANCE, *controls),
            f"CD {distance:.2f}, expected under {MAX_CHAMFER_DISTANCE:g} "
            f"and under the {min(controls):.2f} of the best mirrored or rotated copy",
        )


def _extract_silhouettes(images: Sequence[Pixels]) -> Bools:
    """Return (n, 64, 64) masks of RGBA `images`, cropped to their common box so that framing does not count."""
    masks = np.array([resize_square(image[..., 3], 256) > 127 for image in images])
    box = compute_square_box(masks.any(axis=0), 1) if masks.any() else (0, 0, 256, 256)
    return np.array([crop_square(to_pixels(mask), box, 64) > 127 for mask in masks])


def _check_sequence(images: Sequence[Pixels], expected_images: Sequence[Pixels]) -> SelfTestResult:
    """Pass if the silhouettes of `images` match the expected ones, and better than in reverse order."""
    actual, expected = _extract_silhouettes(images), _extract_silhouettes(expected_images)
    iou, reversed_iou = ((masks & expected).sum() / (masks | expected).sum() for masks in (actual, actual[::-1]))
    return SelfTestResult(
        bool(iou > max(MIN_SILHOUETTE_IOU, reversed_iou)),
        f"silhouette IoU {iou:.2f}, expected over {MIN_SILHOUETTE_IOU:g} "
        f"and over the {reversed_iou:.2f} of the reverse order",
    )


def _check_reconstructor(name: str, spec: BackendSpec, scene: ReferenceScene, progress: Progress) -> SelfTestResult:
    return scene.check_shape(resolve_name(spec.entry_point)(scene.views, 0, progress))


def _check_generator(name: str, spec: BackendSpec, scene: ReferenceScene, progress: Progress) -> SelfTestResult:
    from actr.segment.foreground import FOREGROUND_FILL

    image = scene.views.items[0].image
    centered = crop_square(image, compute_square_box(image[..., 3] > 127, FOREGROUND_FILL), len(image))
    generated = resolve_name(spec.entry_point)(centered, scene.mesh, scene.orbit, 0, progress)
    masks = (to_pixels(composite_over(view.image, 255).min(-1) < 235) for view in generated.items)
    return _check_sequence([np.dstack([mask] * 4) for mask in masks], [view.image for view in scene.views.items])


def _check_predictor(name: str, spec: BackendSpec, scene: ReferenceScene, progress: Progress) -> SelfTestResult:
    """The predictor gets the true camera and, as the shape to refine, a sphere."""
    view, initial = scene.render_view(), Prediction(scene.orbit.reference_view, build_superquadric(2, 2), None, "")
    prediction = resolve_name(spec.entry_point)(view.image, initial, progress)
    if prediction.slices is None:
        return scene.check_shape(prediction.shape)
    return _check_sequence(list(prediction.slices), list(render_slices(scene.ray_caster, view.camera)))


def _check_encoder(name: str, spec: BackendSpec, scene: ReferenceScene, progress: Progress) -> SelfTestResult:
    """Pass if the features depend on shape more than on color, which those of untrained weights do not."""
    from actr.predict.difference import compute_difference_maps

    image = scene.render_view(size=224).image
    maps = compute_difference_maps(image, np.stack([image[..., [1, 2, 0, 3]], np.rot90(image)]), name)
    recolored, rotated = (float(distances[distances > 0].mean()) if distances.any() else 0.0 for distances in maps)
    return SelfTestResult(
        rotated > max(2 * recolored, MIN_FEATURE_DISTANCE),
        f"feature distance {rotated:.2f} to a rotated image, expected over {MIN_FEATURE_DISTANCE:g} "
        f"and over twice the {recolored:.2f} to a recolored one",
    )


_Check = Callable[[str, BackendSpec, ReferenceScene, Progress], SelfTestResult]
_CHECKS: tuple[tuple[dict[str, BackendSpec], _Check], ...] = (
    (RECONSTRUCTORS, _check_reconstructor),
    (GENERATORS, _check_generator),
    (PREDICTORS, _check_predictor),
    (ENCODERS, _check_encoder),
)


def run_self_test(checkpoint_name: str, progress: Progress) -> SelfTestResult | None:
    """Test the first back end that uses `checkpoint_name`. Returns None if no back end does."""

    def report_stage(stage: str, fraction: float) -> None:
        progress(type(stage)(f"Self-test: {stage}"), fraction)

    for table, check in _CHECKS:
        for name, spec in table.items():
            if spec.checkpoint == checkpoint_name:
                report_stage(spec.title, 0)
                return check(name, spec, ReferenceScene(), report_stage)
    return None
