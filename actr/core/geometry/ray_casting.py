"""The one ray caster: visibility, coverage, training images, draft views and texture baking."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from actr.core.arrays import Array, Bools, Floats, Ints, compute_dot, compute_norm, normalize_vectors
from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.geometry.transparency import CLEAR, GLASS, OPAQUE, Transparency
from actr.core.mesh import Mesh, interpolate_corners

CLEARANCE = 2e-5
"""How far off its surface a ray starts, in longest sides. Embree works in single precision."""

WELL_SEEN_COSINE = float(np.cos(np.radians(75)))
"""A point is well seen from at most 75 degrees off its normal."""

MAX_TRANSPARENT_LAYERS = 256
"""A ray stops at this many cutout faces."""


@dataclass(frozen=True, eq=False)
class RayHits:
    hit: Bools
    """One for each ray, in the rays' shape. The other arrays hold only the n rays that hit."""
    faces: Ints
    barycentrics: Floats
    """(n, 3)."""
    distances: Floats
    """In lengths of each ray's direction; for a camera's rays that is the depth."""

    def scatter_values(self, values: Array, background: float = 0) -> Array:
        """Lay the hits' (n, ...) `values` out in the rays' shape, with `background` for the misses."""
        full = np.full(self.hit.shape + values.shape[1:], background, values.dtype)
        full[self.hit] = values
        return full


def compute_shading_normals(mesh: Mesh, corner_normals: Floats, hits: RayHits, directions: Floats) -> Floats:
    """Interpolate (faces, 3, 3) `corner_normals` at the `hits`, on the side that their (n, 3) ray `directions` meet."""
    normals = normalize_vectors(interpolate_corners(corner_normals.take(hits.faces, axis=0), hits.barycentrics))
    face_normals = mesh.normals.take(hits.faces, axis=0)
    normals[compute_dot(face_normals, directions) * compute_dot(face_normals, normals) > 0] *= -1
    return normals


class _FaceTree:
    """An Embree scene of some of a mesh's faces."""

    def __init__(self, vertices: Floats, faces: Ints, face_indices: Ints | None = None) -> None:
        # Imported late: on Windows, bpy fails to load after embreex, as both ship an embree4.dll.
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        self._scene, self._face_indices = EmbreeScene(robust=True), face_indices
        selected = faces if face_indices is None else faces[face_indices]
        TriangleMesh(self._scene, vertices, np.ascontiguousarray(selected, dtype=np.int32))
        # Embree builds its tree at the first ray, which two threads must not do at once.
        self._scene.run(np.zeros((1, 3), np.float32), np.ones((1, 3), np.float32))

    def intersect_rays(self, origins: Floats, directions: Floats) -> RayHits:
        found = self._scene.run(origins, directions, output=1)
        hit = found["primID"] >= 0
        faces, u, v = found["primID"][hit], found["u"][hit], found["v"][hit]
        faces = faces if self._face_indices is None else self._face_indices[faces]
        return RayHits(hit, faces, np.column_stack([1 - u - v, u, v]), found["tfar"][hit])

    def find_clear_segments(self, origins: Floats, directions: Floats) -> Bools:
        return self._scene.run(origins, directions, dists=np.ones(len(origins), np.float32), query="OCCLUDED") < 0


class _Scene:
    """A mesh in the normalized frame. Rays are contiguous (n, 3) float32 origins and directions."""

    def __init__(self, vertices: Floats, faces: Ints, transparency: Transparency | None) -> None:
        self._transparency = transparency
        if transparency is None:
            self._opaque_tree: _FaceTree | None = _FaceTree(vertices, faces)
            return
        # By face, the least transparent level that it has anywhere. The last entry is for index -1.
        min_levels = np.array([*(levels.min() for levels in transparency.maps), OPAQUE])[transparency.face_maps]
        is_transparent = transparency.face_maps >= 0

        def build_tree(mask: Bools) -> _FaceTree | None:
            return _FaceTree(vertices, faces, np.flatnonzero(mask)) if mask.any() else None

        self._opaque_tree = build_tree(~is_transparent)
        self._layer_trees = {level: build_tree(is_transparent & (min_levels < level)) for level in (GLASS, CLEAR)}

    def _iter_layer_hits(self, origins: Floats, directions: Floats, level: int) -> Iterator[tuple[Ints, RayHits]]:
        """Yield ray indices and their first hits on transparent faces, at texels less transparent than `level`."""
        tree, active, offsets = self._layer_trees[level], np.arange(len(origins)), np.zeros(len(origins), np.float32)
        assert self._transparency is not None
        for layer in range(1, MAX_TRANSPARENT_LAYERS + 1):
            if tree is None or not len(active):
                return
            hits = tree.intersect_rays(origins[active] + offsets[:, None] * directions[active], directions[active])
            active, offsets = active[hits.hit], offsets[hits.hit] + hits.distances
            stops = self._transparency.sample_levels(hits.faces, hits.barycentrics) < level
            stops |= layer == MAX_TRANSPARENT_LAYERS
            yield active[stops], RayHits(stops, hits.faces[stops], hits.barycentrics[stops], offsets[stops])
            active = active[~stops]
            offsets = offsets[~stops] + np.float32(CLEARANCE) / compute_norm(directions[active])

    def intersect_rays(self, origins: Floats, directions: Floats) -> RayHits:
        """Return the first hits, passing through clear texels."""
        if self._opaque_tree:
            hits = self._opaque_tree.intersect_rays(origins, directions)
        else:
            empty = np.zeros((0, 3), np.float32)
            hits = RayHits(np.zeros(len(origins), bool), np.zeros(0, np.int32), empty, empty[:, 0])
        if self._transparency is None:
            return hits
        faces, barycentrics = hits.scatter_values(hits.faces), hits.scatter_values(hits.barycentrics)
        distances = hits.scatter_values(hits.distances, np.inf)
        for indices, layer_hits in self._iter_layer_hits(origins, directions, CLEAR):
            is_nearer = layer_hits.distances <= distances[indices]
            nearer = indices[is_nearer]
            faces[nearer], barycentrics[nearer] = layer_hits.faces[is_nearer], layer_hits.barycentrics[is_nearer]
            distances[nearer] = layer_hits.distances[is_nearer]
        hit = np.isfinite(distances)
        return RayHits(hit, faces[hit], barycentrics[hit], distances[hit])

    def find_clear_segments(self, origins: Floats, directions: Floats) -> Bools:
        """Return which segments, from an origin to that origin plus its direction, meet nothing opaque."""
        tree = self._opaque_tree
        is_clear = tree.find_clear_segments(origins, directions) if tree else np.ones(len(origins), bool)
        if self._transparency is not None:
            candidates = np.flatnonzero(is_clear)
            for indices, hits in self._iter_layer_hits(origins[candidates], directions[candidates], GLASS):
                is_clear[candidates[indices[hits.distances < 1]]] = False
        return is_clear


_scenes: WeakKeyDictionary[Mesh, _Scene] = WeakKeyDictionary()
"""A mesh is frozen, so its scene is built once and freed with it."""


class RayCaster:
    """Rays against one mesh and its `transparency`.

    Embree holds it in a normalized frame, centered and at unit size, so that scale and position cost no precision.
    """

    def __init__(self, mesh: Mesh) -> None:
        if not mesh.size > 0:
            raise ActrError("The mesh has no size: all of its vertices coincide.")
        self.mesh, self._center, self._size = mesh, mesh.center, mesh.size
        if mesh not in _scenes:
            _scenes[mesh] = _Scene(self.normalize_points(mesh.vertices), mesh.faces, mesh.transparency)
        self.scene = _scenes[mesh]

    def normalize_points(self, points: Floats) -> Floats:
        """Map (..., 3) world points to the normalized frame."""
        return np.ascontiguousarray((points - self._center) / self._size, dtype=np.float32)

    def cast_rays(self, origins: Floats, directions: Floats) -> RayHits:
        """Return the first hits of (..., 3) world rays. `origins` broadcast against `directions`."""
        starts = np.ascontiguousarray(np.broadcast_to(self.normalize_points(origins), directions.shape)).reshape(-1, 3)
        hits = self.scene.intersect_rays(starts, np.ascontiguousarray(directions, np.float32).reshape(-1, 3))
        return replace(hits, hit=hits.hit.reshape(directions.shape[:-1]), distances=hits.distances * self.mesh.size)

    def cast_camera_rays(self, camera: Camera) -> RayHits:
        """Return the first hit through the center of each pixel."""
        return self.cast_rays(camera.position, camera.compute_rays(camera.get_pixel_centers()))

    def is_fully_framed(self, camera: Camera) -> bool:
        """Whether the mesh's bounding sphere or box is inside the frame of `camera`, if that is a pinhole."""
        if camera.distortion:
            return False
        x, y, z = camera.to_local(self.mesh.center).tolist()
        (focal_x, focal_y), (left, top) = camera.focal, camera.principal
        sides = [(x, left / focal_x), (-x, (camera.width - left) / focal_x)]
        sides += [(-y, top / focal_y), (y, (camera.height - top) / focal_y)]
        distance = min((offset - z * tangent) / math.hypot(1, tangent) for offset, tangent in sides)
        return distance >= self.mesh.radius or bool(camera.contains_points(self.mesh.box_corners).all())

    def create_probe(self, points: Floats, normals: Floats, fronts_only: bool = False) -> VisibilityProbe:
        """Prepare (n, 3) world surface `points`, with their faces' `normals`, for many visibility tests."""
        return VisibilityProbe(
            self, self.normalize_points(points), np.ascontiguousarray(normals, dtype=np.float32), fronts_only
        )


@dataclass(frozen=True, eq=False)
class VisibilityProbe:
    """(n, 3) surface points and normals in the ray caster's normalized frame."""

    ray_caster: RayCaster
    points: Floats
    normals: Floats
    fronts_only: bool = False
    """Skips the rays from back faces, which is exact if `has_visible_backfaces` is false."""

    def select_points(self, indices: Ints) -> VisibilityProbe:
        return replace(self, points=self.points.take(indices, axis=0), normals=self.normals.take(indices, axis=0))

    def has_visible_backfaces(self, positions: Floats) -> bool:
        """Whether any of (m, 3) world `positions` sees the back of any point, as on an open or inside-out mesh."""
        backs = replace(self, normals=-self.normals, fronts_only=True)
        return any(backs.compute_cosines_from(position).any() for position in positions)

    def compute_cosines_from(self, positions: Floats, above: Floats | float = 0.0) -> Floats:
        """Return (..., n) cosines of the angle at which each point is seen, from either side; 0 where it is hidden.

        The world `positions` broadcast against (n, 3). A cosine that is not `above` the given one is 0, without a ray.
        """
        rays = self.ray_caster.normalize_points(positions) - self.points
        signed = compute_dot(rays, self.normals) / np.maximum(compute_norm(rays), 1e-20)
        cosines = signed if self.fronts_only else np.abs(signed)
        traced = np.flatnonzero(cosines > above)
        starts = self._offset_points(traced % max(len(self.points), 1), signed.take(traced))
        clear = traced[self.ray_caster.scene.find_clear_segments(starts, rays.reshape(-1, 3).take(traced, axis=0))]
        visible_cosines = np.zeros(cosines.shape, np.float32)
        visible_cosines.put(clear, cosines.take(clear))
        return visible_cosines

    def compute_cosines(self, camera: Camera, above: Floats | float = 0.0) -> Floats:
        """As `compute_cosines_from` for the position of `camera`, and also 0 outside its frame."""
        cosines = self.compute_cosines_from(camera.position, above)
        if not self.ray_caster.is_fully_framed(camera):
            visible = np.flatnonzero(cosines)
            cosines[visible[~self.find_framed_points(camera, visible)]] = 0
        return cosines

    def find_framed_points(self, camera: Camera, indices: Ints) -> Bools:
        mesh = self.ray_caster.mesh
        return camera.contains_points(self.points.take(indices, axis=0) * mesh.size + mesh.center)

    def compute_signed_cosines(self, positions: Floats) -> Floats:
        """Return (m, n) cosines between the normals and the directions to (m, 3) world `positions`. Casts no rays."""
        eyes = self.ray_caster.normalize_points(positions)
        cosines = eyes @ self.normals.T
        cosines -= compute_dot(self.points, self.normals)
        distances = (-2 * eyes) @ self.points.T
        distances += compute_dot(self.points, self.points)
        distances += compute_dot(eyes, eyes)[:, None]
        cosines /= np.sqrt(np.maximum(distances, np.float32(1e-12), out=distances), out=distances)
        return cosines

    def find_unoccluded_points(self, position: Floats, indices: Ints, sides: Floats) -> Bools:
        """Return which of the points `indices` have a clear line to the world `position`, from the sign of `sides`."""
        starts = self._offset_points(indices, sides)
        return self.ray_caster.scene.find_clear_segments(starts, self.ray_caster.normalize_points(position) - starts)

    def _offset_points(self, indices: Ints, sides: Floats) -> Floats:
        offsets = np.copysign(CLEARANCE, sides, dtype=np.float32)[:, None] * self.normals.take(indices, axis=0)
        return self.points.take(indices, axis=0) + offsets
