"""Coverage: the fraction of a mesh's UV area, and of its surface, that at least one camera sees."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints, Pixels, to_pixels
from actr.core.cameras import Camera
from actr.core.defaults import COVERAGE_RESOLUTION
from actr.core.errors import ActrError
from actr.core.geometry.rasterization import compute_signed_areas
from actr.core.geometry.ray_casting import WELL_SEEN_COSINE, RayCaster
from actr.core.geometry.texel_atlas import MAX_TILE_COORDINATE, PointBatch, TexelAtlas
from actr.core.mesh import Mesh, interpolate_corners
from actr.core.progress import run_steps
from actr.core.runtime.threads import THREAD_COUNT, map_in_threads

MIN_RESOLUTION, MAX_RESOLUTION = 16, 8192
MIN_REDUCED_RESOLUTION = 64
"""UVs that fit in memory only below this resolution are not measured."""
MIN_TEXELS = 256
"""UVs that cover fewer are a color palette, not a layout."""
MIN_PRECISE_TEXELS = 2500
"""With fewer, the standard error can exceed one point."""
SURFACE_SAMPLES, PILOT_SAMPLES = 100_000, 3000
MAX_STRIDE, MIN_COARSE_TEXELS, MAX_COARSE_POINTS = 16, 20_000, 1_000_000
"""The first pass traces every so many texels along each axis."""
AUDIT_TEXELS, AUDIT_TOLERANCE = 8000, 0.001
"""This many untraced texels are checked by rays. If they show a larger error in a figure, the stride is halved."""
NEVER = np.iinfo(np.uint16).max
_POINTS_PER_BATCH, _BATCHES_PER_STEP, _CAMERAS_PER_BATCH = 16_000, 8, 32

UNSEEN_COLOR, GRAZING_COLOR = (0.9, 0.08, 0.1), (1.0, 0.75, 0.1)
EARLY_COLOR, LATE_COLOR = (0.1, 0.25, 0.6), (0.35, 0.8, 0.85)


@dataclass(frozen=True, eq=False)
class UvLayouts:
    """Which UV space each face lies in. Faces of different layouts never share a texel."""

    face_layouts: Ints
    """(faces) indices into `names`, or -1 for a face without UVs."""
    names: tuple[str, ...]
    repeats: Bools
    """(layouts): whether UVs outside 0 to 1 wrap around, as on a repeating texture, or lie in UDIM tiles."""

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> UvLayouts:
        return cls(np.full(len(mesh.faces), -1 if mesh.uv is None else 0), ("uv",), np.zeros(1, bool))


@dataclass(frozen=True, eq=False)
class FirstVisibleView:
    """For each point or texel, the index of the first camera that sees it, and that sees it well; NEVER for none."""

    seen: Ints
    well_seen: Ints

    @classmethod
    def create_unseen(cls, shape: int | tuple[int, ...]) -> FirstVisibleView:
        return cls(np.full(shape, NEVER, np.uint16), np.full(shape, NEVER, np.uint16))

    def __getitem__(self, key: Any) -> FirstVisibleView:
        return FirstVisibleView(self.seen[key], self.well_seen[key])

    def __setitem__(self, key: Any, other: FirstVisibleView) -> None:
        self.seen[key], self.well_seen[key] = other.seen, other.well_seen

    def flatten_arrays(self) -> FirstVisibleView:
        """Return one-dimensional views of contiguous arrays."""
        return FirstVisibleView(self.seen.reshape(-1), self.well_seen.reshape(-1))

    def classify_points(self) -> Array:
        """Return uint8 0 for unseen, 1 for seen only at a grazing angle, and 2 for well seen."""
        return (self.seen < NEVER).view(np.uint8) + (self.well_seen < NEVER).view(np.uint8)

    def count_cumulative(self, camera_count: int) -> Ints:
        """Return the (2, camera_count) numbers seen, and well seen, by each camera or an earlier one."""
        counts = [np.bincount(first.ravel(), minlength=camera_count) for first in (self.seen, self.well_seen)]
        return np.array([count[:camera_count].cumsum() for count in counts])

    def compute_colors(self, camera_count: int) -> Pixels:
        """Red: unseen. Yellow: seen only at a grazing angle. Dark to light blue: well seen, early to late."""
        palette = to_pixels(
            np.vstack([np.linspace(EARLY_COLOR, LATE_COLOR, camera_count), GRAZING_COLOR, UNSEEN_COLOR])
        )
        return palette[np.where(self.well_seen < NEVER, self.well_seen, camera_count + (self.seen == NEVER))]


@dataclass(frozen=True, eq=False)
class Tile:
    """One UV unit square of one layout. Arrays are (resolution, resolution), row 0 at the bottom."""

    layout: int
    u: int
    v: int
    overlap_counts: Array
    """The number of surface points on each texel, up to 255."""
    first_visible: FirstVisibleView

    @property
    def udim(self) -> str:
        return str(1001 + self.u + 10 * self.v) if 0 <= self.u < 10 and self.v >= 0 else f"u{self.u}v{self.v}"

    def render_heatmap(self, camera_count: int) -> Pixels:
        """Return RGBA with row 0 at the top, transparent where the layout is unused."""
        used = self.overlap_counts[..., None] > 0
        colors = np.dstack([self.first_visible.compute_colors(camera_count), np.full(used.shape, 255, np.uint8)])
        return (colors * used)[::-1]


@dataclass(frozen=True, eq=False)
class Coverage:
    uv: Floats | None
    """(2, cameras) fractions seen and well seen, as the cameras accumulate. None without usable UVs."""
    surface: Floats
    """The same over surface area."""
    overlap: float | None
    """The fraction of the used texels that have more than one surface point."""
    resolution: int
    tiles: tuple[Tile, ...]
    notes: tuple[str, ...]

    @property
    def fractions(self) -> Floats:
        """`uv`, or else `surface`."""
        return self.surface if self.uv is None else self.uv

    def figures(self) -> dict[str, object]:
        """Return what `--json` prints."""
        seen, well = self.fractions.round(5).tolist()
        return {
            "measure": "surface" if self.uv is None else "uv",
            "coverage": seen[-1],
            "well_seen": well[-1],
            "surface_coverage": round(float(self.surface[0, -1]), 5),
            "surface_well_seen": round(float(self.surface[1, -1]), 5),
            "overlap": self.overlap and round(self.overlap, 5),
            "resolution": self.resolution,
            "by_camera": {"coverage": seen, "well_seen": well},
        }

    @property
    def total(self) -> float:
        return float(self.fractions[0, -1])

    def format_summary(self) -> list[str]:
        lines = [f"Surface: {self.surface[0, -1]:.1%} seen, {self.surface[1, -1]:.1%} well"]
        if self.uv is not None:
            lines.insert(0, f"UV: {self.uv[0, -1]:.1%} seen, {self.uv[1, -1]:.1%} well")
        if self.overlap and self.overlap >= 0.0005:
            lines.append(f"UV overlap: {self.overlap:.1%}")
        return lines


class _PointTracer:
    """Finds the first visible views of surface points."""

    def __init__(self, ray_caster: RayCaster, cameras: Sequence[Camera], fronts_only: bool) -> None:
        self._ray_caster, self._cameras, self._fronts_only = ray_caster, cameras, fronts_only
        self._positions = np.array([camera.position for camera in cameras])
        self._is_framed = [ray_caster.is_fully_framed(camera) for camera in cameras]

    def trace_batch(
        self, faces: Ints, barycentrics: Floats, limits: FirstVisibleView | None = None
    ) -> FirstVisibleView:
        """Trace the points given by (n) `faces` and (n, 3) `barycentrics`, for cameras before their `limits`."""
        mesh, result = self._ray_caster.mesh, FirstVisibleView.create_unseen(len(faces))
        probe = self._ray_caster.create_probe(
            mesh.compute_points(faces, barycentrics), mesh.normals.take(faces, axis=0)
        )
        # A ray is cast only above the cosine at which it could change the result.
        thresholds = np.zeros(len(faces), np.float32)
        for index, camera in enumerate(self._cameras):
            row = index % _CAMERAS_PER_BATCH
            if row == 0:
                signed = probe.compute_signed_cosines(self._positions[index : index + _CAMERAS_PER_BATCH])
                cosines = signed if self._fronts_only else np.abs(signed)
            points = np.flatnonzero(cosines[row] > thresholds)
            if limits is not None:
                is_frontal = cosines[row].take(points) >= WELL_SEEN_COSINE
                points = points[index < np.where(is_frontal, limits.well_seen.take(points), limits.seen.take(points))]
            if len(points) and not self._is_framed[index]:
                points = points[probe.find_framed_points(camera, points)]
            if not len(points):
                continue
            points = points[probe.find_unoccluded_points(camera.position, points, signed[row].take(points))]
            is_frontal = cosines[row].take(points) >= WELL_SEEN_COSINE
            result.seen[points] = np.minimum(result.seen.take(points), index)
            result.well_seen[points[is_frontal]] = index
            thresholds[points] = np.where(is_frontal, np.inf, WELL_SEEN_COSINE)
        return result

    def trace_points(self, faces: Ints, barycentrics: Floats) -> FirstVisibleView:
        """As `trace_batch`, for any number of points, on all cores."""
        result = FirstVisibleView.create_unseen(len(faces))

        def trace_slice(start: int) -> None:
            part = slice(start, start + _POINTS_PER_BATCH)
            result[part] = self.trace_batch(faces[part], barycentrics[part])

        map_in_threads(trace_slice, range(0, len(faces), _POINTS_PER_BATCH))
        return result


def find_first_visible(
    ray_caster: RayCaster, faces: Ints, barycentrics: Floats, cameras: Sequence[Camera], fronts_only: bool = False
) -> FirstVisibleView:
    """Trace the surface points given by (n) `faces` and (n, 3) `barycentrics`."""
    return _PointTracer(ray_caster, cameras, fronts_only).trace_points(faces, barycentrics)


class _AtlasTracer:
    """Finds the first visible views of an atlas's texels, coarse to fine.

    Visibility is coherent, so a coarse grid is traced, and its stride is halved down to one texel. A new texel is
    traced only if its neighbors differ in class or in their number of surface points; otherwise it copies one.
    """

    def __init__(self, atlas: TexelAtlas, atlas_faces: Ints, tracer: _PointTracer) -> None:
        """`atlas_faces` maps the atlas's face indices to the mesh's."""
        self._atlas, self._atlas_faces, self._tracer = atlas, atlas_faces, tracer
        self.result = FirstVisibleView.create_unseen(atlas.point_counts.shape)
        self._is_traced = np.zeros(atlas.point_counts.shape, bool)

    def _trace_texels(self, texels: Ints, targets: Ints | int) -> Generator[None, None, FirstVisibleView]:
        """Trace the sorted `texels`. A texel well seen by camera `targets` or earlier skips its further points."""
        found = FirstVisibleView.create_unseen(len(texels))

        def trace_batch(is_needed: Bools, batch: PointBatch) -> tuple[Ints, FirstVisibleView]:
            queries, faces, barycentrics = self._atlas.expand_batch(batch, texels, is_needed)
            limits = found[queries]
            has_limits = len(queries) and limits.seen.min() < NEVER
            return queries, self._tracer.trace_batch(
                self._atlas_faces[faces], barycentrics, limits if has_limits else None
            )

        for batches in self._atlas.iter_batches(texels, _POINTS_PER_BATCH):
            for start in range(0, len(batches), _BATCHES_PER_STEP):
                is_needed = found.well_seen > targets
                if not is_needed.any():
                    break
                step = batches[start : start + _BATCHES_PER_STEP]
                for queries, part in map_in_threads(partial(trace_batch, is_needed), step):
                    np.minimum.at(found.seen, queries, part.seen)
                    np.minimum.at(found.well_seen, queries, part.well_seen)
                yield
        return found

    def _trace_selected(self, is_selected: Bools, stride: int, is_exact: bool) -> Generator[None, None, None]:
        """Trace the used texels that `is_selected` marks on the grid of this `stride`, unless they already are."""
        grid, resolution = np.s_[:, ::stride, ::stride], self._atlas.resolution
        selected = np.flatnonzero(is_selected & (self._atlas.point_counts[grid] > 0) & ~self._is_traced[grid])
        tiles, rows, columns = np.unravel_index(selected, is_selected.shape)
        texels, flat = (
            (tiles * resolution + rows * stride) * resolution + columns * stride,
            self.result.flatten_arrays(),
        )
        # On stacked UVs, a refined texel needs no more rays once it is seen as early as the neighbor that it copied.
        inherited = flat.well_seen[texels]
        flat[texels] = yield from self._trace_texels(texels, 0 if is_exact else inherited * (inherited < NEVER))
        self._is_traced.reshape(-1)[texels] = True

    def _halve_stride(self, stride: int, copies_next: bool) -> Bools:
        """Fill the grid of `stride` from the one twice as coarse, and return where that is unreliable.

        A new texel copies the coarse one before it, or with `copies_next` the one after it.
        """
        grid = np.s_[:, ::stride, ::stride]
        counts, fine, is_traced = self._atlas.point_counts[grid], self.result[grid], self._is_traced[grid]
        padding = ((0, 0), (0, 1), (0, 1))
        coarse = FirstVisibleView(*(np.pad(first[:, ::2, ::2], padding) for first in (fine.seen, fine.well_seen)))
        coarse_counts = np.pad(counts[:, ::2, ::2], padding)
        keys = coarse_counts.astype(np.uint16) * 3 + coarse.classify_points()
        is_uncertain = np.zeros(counts.shape, bool)
        for row, column in ((0, 1), (1, 0), (1, 1)):
            new = np.s_[:, row::2, column::2]
            _, height, width = counts[new].shape
            first, *others = (
                np.s_[:, y : y + height, x : x + width] for y in range(row + 1) for x in range(column + 1)
            )
            is_uniform = counts[new] == coarse_counts[first]
            for other in others:
                is_uniform &= keys[other] == keys[first]
            is_uncertain[new] = ~is_uniform
            source, is_copied = coarse[others[-1] if copies_next else first], (counts[new] > 0) & ~is_traced[new]
            np.copyto(fine.seen[new], source.seen, where=is_copied)
            np.copyto(fine.well_seen[new], source.well_seen, where=is_copied)
        return is_uncertain

    def _estimate_error(self, used_count: int) -> Generator[None, None, float]:
        """Return the larger error of the two final fractions, from rays on a random sample of the copied texels."""
        is_copied = ((self._atlas.point_counts > 0) & ~self._is_traced).reshape(-1)
        copied_count = np.count_nonzero(is_copied)
        if not copied_count:
            return 0.0
        draw_count = min(AUDIT_TEXELS * is_copied.size // copied_count, is_copied.size, 2**22)
        draws = np.random.default_rng(0).integers(0, is_copied.size, draw_count)
        texels = np.unique(draws[is_copied[draws]])
        traced = (yield from self._trace_texels(texels, NEVER - 1)).classify_points()
        copied = self.result.flatten_arrays()[texels].classify_points()
        error_count = max(
            abs(np.count_nonzero(traced >= level) - np.count_nonzero(copied >= level)) for level in (1, 2)
        )
        return error_count / max(len(texels), 1) * copied_count / used_count

    def iter_steps(self) -> Generator[float, None, None]:
        """Yield the progress, and fill `result`."""
        used_count, stride, progress = np.count_nonzero(self._atlas.point_counts), 1, 0.0
        while stride < MAX_STRIDE and used_count >= MIN_COARSE_TEXELS * (2 * stride) ** 2:
            stride *= 2
        if stride > 1 and self._atlas.point_total > MAX_COARSE_POINTS * stride**2:
            stride *= 2
        for _ in self._refine_grids(stride, used_count):
            progress += (1 - progress) / 8
            yield progress

    def _refine_grids(self, first_stride: int, used_count: int) -> Generator[None, None, None]:
        while True:
            stride = first_stride
            yield from self._trace_selected(np.ones_like(self._is_traced[:, ::stride, ::stride]), stride, True)
            while stride > 1:
                stride //= 2
                # Copying backward once and forward from then on gives each texel its nearest coarse one.
                yield from self._trace_selected(self._halve_stride(stride, 2 * stride < first_stride), stride, False)
            if first_stride == 1 or (yield from self._estimate_error(used_count)) <= AUDIT_TOLERANCE:
                return
            first_stride //= 2


class CoverageMeasurement:
    """Coverage in short steps, so that a user interface stays responsive between them."""

    def __init__(
        self,
        mesh: Mesh,
        cameras: Sequence[Camera],
        layouts: UvLayouts | None = None,
        resolution: int = COVERAGE_RESOLUTION,
    ) -> None:
        if not MIN_RESOLUTION <= resolution <= MAX_RESOLUTION:
            raise ActrError(
                f"resolution is {resolution}, but must be from {MIN_RESOLUTION} to {MAX_RESOLUTION} texels."
            )
        if not 0 < len(cameras) < NEVER:
            raise ActrError(f"There are {len(cameras)} cameras, but coverage needs from 1 to {NEVER - 1}.")
        self.ray_caster, self.cameras = RayCaster(mesh), cameras
        self._layouts, self._resolution = layouts or UvLayouts.from_mesh(mesh), resolution

    @cached_property
    def _uv_areas(self) -> Floats:
        mesh = self.ray_caster.mesh
        if mesh.uv is None:
            return np.zeros(len(mesh.faces))
        return np.nan_to_num(np.abs(compute_signed_areas(mesh.uv)), posinf=0) * (mesh.areas > 0)

    @cached_property
    def fronts_only(self) -> bool:
        """Whether back faces are skipped, as no camera sees any on a sample drawn by both surface and UV area."""
        mesh = self.ray_caster.mesh
        density: Floats = mesh.areas / max(mesh.areas.sum(), 1e-300)
        density = density + self._uv_areas / max(self._uv_areas.sum(dtype=np.float64), 1e-30)
        faces, barycentrics = mesh.sample_surface(PILOT_SAMPLES, density, seed=1)
        probe = self.ray_caster.create_probe(mesh.compute_points(faces, barycentrics), mesh.normals[faces])
        positions = np.array([camera.position for camera in self.cameras])
        return not any(map_in_threads(probe.has_visible_backfaces, np.array_split(positions, THREAD_COUNT)))

    @cached_property
    def _tracer(self) -> _PointTracer:
        return _PointTracer(self.ray_caster, self.cameras, self.fronts_only)

    def _measure_surface(self, atlas: TexelAtlas | None = None, texel_views: FirstVisibleView | None = None) -> Floats:
        """Return the (2, cameras) surface fractions. A sample on a small texel that nothing overlaps reuses it."""
        mesh, layouts = self.ray_caster.mesh, self._layouts.face_layouts
        faces, barycentrics = mesh.sample_surface(SURFACE_SAMPLES)
        views, is_pending = FirstVisibleView.create_unseen(len(faces)), np.ones(len(faces), bool)
        if atlas is not None and texel_views is not None and mesh.uv is not None:
            texel_counts = self._uv_areas.take(faces) * atlas.resolution**2
            is_dense = texel_counts >= mesh.areas.take(faces) * (SURFACE_SAMPLES / mesh.areas.sum())
            samples = np.flatnonzero(is_dense & (layouts.take(faces) >= 0))
            uv = interpolate_corners(mesh.uv.take(faces[samples], axis=0).astype(np.float64), barycentrics[samples])
            texels = atlas.locate_texels(uv, layouts.take(faces[samples]))
            is_reused = (texels >= 0) & (atlas.point_counts.take(texels) == 1)
            views[samples[is_reused]] = texel_views.flatten_arrays()[texels[is_reused]]
            is_pending[samples[is_reused]] = False
        views[is_pending] = self._tracer.trace_points(faces[is_pending], barycentrics[is_pending])
        return views.count_cumulative(len(self.cameras)) / SURFACE_SAMPLES

    def _measure_without_uv(self, reason: str) -> Coverage:
        note = f"{reason}, so this is surface coverage."
        return Coverage(None, self._measure_surface(), None, self._resolution, (), (note,))

    def _measure_all(self) -> Generator[float, None, Coverage]:
        mesh, face_layouts = self.ray_caster.mesh, self._layouts.face_layouts
        mapped_faces = np.flatnonzero((face_layouts >= 0) & (mesh.areas > 0))
        if mesh.uv is None or not len(mapped_faces):
            return self._measure_without_uv("The mesh has no UVs")
        uv = mesh.uv if len(mapped_faces) == len(mesh.faces) else mesh.uv[mapped_faces]
        if not np.isfinite(uv_limit := max(-uv.min(), uv.max())):
            raise ActrError("The mesh has UVs that are not finite numbers.")
        atlas = None
        if uv_limit < MAX_TILE_COORDINATE:
            atlas = TexelAtlas(uv, face_layouts[mapped_faces], self._layouts.repeats, self._resolution)
        if atlas is None or atlas.resolution < min(MIN_REDUCED_RESOLUTION, self._resolution):
            return self._measure_without_uv(f"The UVs reach {uv_limit:g} and cover too many tiles to measure")
        atlas.build_index()
        used_count = np.count_nonzero(atlas.point_counts)
        if used_count < MIN_TEXELS:
            return self._measure_without_uv(
                f"The UVs cover {used_count} texels at {atlas.resolution} a side, too few to measure, as with a color "
                "palette"
            )
        yield 0.0
        tracer = _AtlasTracer(atlas, mapped_faces, self._tracer)
        yield from tracer.iter_steps()

        notes = []
        if atlas.resolution < self._resolution:
            notes.append(f"The UVs are so large or many that they were measured at {atlas.resolution} texels a side.")
        if used_count < MIN_PRECISE_TEXELS:
            notes.append(f"The UVs cover only {used_count} texels. A higher --resolution gives a more precise figure.")
        if (unmapped_area := mesh.areas[face_layouts < 0].sum()) > 0:
            notes.append(
                f"{unmapped_area / mesh.areas.sum():.1%} of the surface has no UVs and counts only in surface coverage."
            )
        tiles = tuple(
            Tile(*key, atlas.point_counts[index], tracer.result[index]) for index, key in enumerate(atlas.tile_keys)
        )
        fractions = sum(tile.first_visible.count_cumulative(len(self.cameras)) for tile in tiles) / used_count
        overlap = np.count_nonzero(atlas.point_counts > 1) / used_count
        surface = self._measure_surface(atlas, tracer.result)
        return Coverage(np.asarray(fractions), surface, overlap, atlas.resolution, tiles, tuple(notes))

    def iter_steps(self) -> Generator[float, None, None]:
        """Yield the progress from 0 to 1, and set `result`."""
        yield 0.0
        self.result = yield from self._measure_all()

    def find_face_visibility(self) -> FirstVisibleView:
        """Trace the center of each face."""
        face_count = len(self.ray_caster.mesh.faces)
        return self._tracer.trace_points(np.arange(face_count), np.broadcast_to(1 / 3, (face_count, 3)))


def measure(
    mesh: Mesh, cameras: Sequence[Camera], layouts: UvLayouts | None = None, resolution: int = COVERAGE_RESOLUTION
) -> Coverage:
    """Measure what `cameras` see of `mesh`, at `resolution` texels a side. By default the UVs are one layout."""
    measurement = CoverageMeasurement(mesh, cameras, layouts, resolution)
    run_steps(measurement.iter_steps(), "Measuring coverage")
    return measurement.result
