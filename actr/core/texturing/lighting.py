"""Diffuse light transport on a surface: ambient occlusion, and the lighting that a lit texture contains.

The light is distant and white, with one non-negative intensity for each of `LIGHT_DIRECTIONS`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from actr.core.arrays import Floats, Ints, compute_dot, normalize_vectors
from actr.core.geometry.ray_casting import RayCaster
from actr.core.mesh import Mesh
from actr.core.runtime.threads import map_in_threads

DIRECTION_COUNT = 64
BOUNCE = 0.2
"""The fraction of a blocked direction's light that is assumed to arrive by interreflection."""
MIN_GAIN, MAX_GAIN = 0.6, 4.0
WHITE_PERCENTILE = 90
"""Exposure cannot be told from albedo, so the shading at this percentile of the surface is defined as 1."""
SAMPLE_COUNT, CANDIDATE_PAIR_COUNT, PAIR_COUNT = 4000, 200_000, 30_000
CHROMA_SCALE, DISTANCE_SCALE = 0.02, 0.4
"""Two points probably share an albedo within this chromaticity difference and this fraction of the longest side."""
PRIOR_WEIGHT = 0.001
STEP_COUNT = 160
LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], np.float32)


def _build_directions() -> Floats:
    """Return (DIRECTION_COUNT, 3) unit vectors on a Fibonacci sphere."""
    indices = np.arange(DIRECTION_COUNT)
    z = 1 - (2 * indices + 1) / DIRECTION_COUNT
    ring = np.sqrt(1 - z**2) * np.exp(1j * np.pi * (3 - 5**0.5) * indices)
    return np.column_stack([ring.real, ring.imag, z]).astype(np.float32)


LIGHT_DIRECTIONS = _build_directions()


def compute_cosines(normals: Floats) -> Floats:
    """Return the (n, DIRECTION_COUNT) clamped cosines between (n, 3) `normals` and the light directions."""
    return np.maximum(normals.astype(np.float32, copy=False) @ LIGHT_DIRECTIONS.T, 0)


def trace_visibility(mesh: Mesh, faces: Ints, barycentrics: Floats, quadrants: Ints) -> Floats:
    """Return (n, DIRECTION_COUNT): 0 where `mesh` blocks a light direction from one of its n points, else 1.

    quadrants: (n) values from 0 to 3 that shift each point's rays within the directions' cells. Averaging adjacent
    points of all four gives four times the angular resolution.
    """
    tangents = normalize_vectors(np.cross(LIGHT_DIRECTIONS, [0, 0, 1]))
    bitangents, shift = np.cross(LIGHT_DIRECTIONS, tangents), np.sqrt(4 * np.pi / DIRECTION_COUNT) / 4
    probe = RayCaster(mesh).create_probe(mesh.compute_points(faces, barycentrics), mesh.normals[faces], True)
    visibility = np.ones((len(faces), DIRECTION_COUNT), np.float32)

    def trace_quadrant(quadrant: int) -> None:
        indices = np.flatnonzero(quadrants == quadrant)
        offsets = (2 * (quadrant % 2) - 1) * tangents + (2 * (quadrant // 2) - 1) * bitangents
        points = probe.select_points(indices)
        for column, direction in enumerate(normalize_vectors(LIGHT_DIRECTIONS + shift * offsets)):
            is_blocked = points.compute_cosines_from(mesh.center + 1000 * mesh.size * direction, 0.1) == 0
            # Grazing rays would hit the facets next to their own, which the shading normals smooth over.
            visibility[indices[is_blocked & (points.normals @ direction > 0.11)], column] = 0

    map_in_threads(trace_quadrant, range(4))
    return visibility


def compute_occlusion(visibility: Floats, normals: Floats) -> Floats:
    """Return the (n) cosine-weighted unblocked fraction of the hemisphere about each of the (n, 3) `normals`."""
    cosines = compute_cosines(normals)
    return compute_dot(visibility, cosines) / np.maximum(cosines.sum(axis=1), 1e-6)


def _compute_transport(visibility: Floats, normals: Floats) -> Floats:
    """Return the (n, DIRECTION_COUNT) irradiance per unit intensity, which sums to 1 on an open surface."""
    return compute_cosines(normals) * (BOUNCE + (1 - BOUNCE) * visibility) * np.float32(4 / DIRECTION_COUNT)


@dataclass(frozen=True, eq=False)
class Lighting:
    intensities: Floats
    """(DIRECTION_COUNT)."""
    hidden_coefficients: Floats
    """(3): the shading of surface that no view showed, as a linear function of 1, the normal's z and the occlusion.
    Its colors were copied from visible surface, so they do not depend on the azimuth of their own normals."""

    def compute_shadowing(self, visibility: Floats, normals: Floats) -> Floats:
        """Return the (n) ratio of the shading with shadows to the shading without."""
        return _compute_transport(visibility, normals) @ self.intensities / self.compute_shading(normals)

    def compute_shading(self, normals: Floats) -> Floats:
        """Return the (n) shading without shadows of (n, 3) `normals`."""
        weights, batches = self.intensities * 4 / DIRECTION_COUNT, np.array_split(normals, len(normals) // 8192 + 1)
        return np.maximum(np.concatenate([compute_cosines(batch) @ weights for batch in batches]), 1e-4)

    def remove_shading(
        self, colors: Floats, normals: Floats, shadowing: Floats, occlusion: Floats, seen_fractions: Floats
    ) -> Floats:
        """Return the (n, 3) linear albedo of the lit, linear `colors`. The other arguments have one row per color."""
        constant, per_height, per_occlusion = self.hidden_coefficients.tolist()
        hidden_shading = constant + per_height * normals[:, 2] + per_occlusion * occlusion
        shading = hidden_shading + seen_fractions * (self.compute_shading(normals) * shadowing - hidden_shading)
        # Limiting the gain rather than clipping each channel keeps the hue.
        divisors = np.maximum(np.clip(shading, 1 / MAX_GAIN, 1 / MIN_GAIN), np.maximum.reduce(colors.T))
        return colors / divisors[:, None]


def _select_pairs(colors: Floats, points: Floats, random: np.random.Generator) -> tuple[Ints, Ints, Floats]:
    """Return the indices of point pairs that probably share an albedo, and weights that sum to 1 or less."""
    chromas = (colors + 0.003) / (colors + 0.003).sum(axis=1, keepdims=True)
    features = np.hstack([chromas / CHROMA_SCALE, points / DISTANCE_SCALE]).astype(np.float32)
    first, second = random.integers(len(colors), size=(2, CANDIDATE_PAIR_COUNT))
    differences = features.take(first, axis=0) - features.take(second, axis=0)
    weights = np.exp(-compute_dot(differences, differences) / 2)
    best = np.argpartition(-weights, PAIR_COUNT)[:PAIR_COUNT]
    return first[best], second[best], weights[best] / max(float(weights[best].sum()), 1)


def estimate_lighting(
    colors: Floats, points: Floats, normals: Floats, visibility: Floats, seen_fractions: Floats
) -> Lighting:
    """Fit the light that best explains the brightness ratios between points of like chromaticity.

    colors: (n, 3) linear, lit. points: (n, 3) in units of the longest side, spread evenly over the surface.
    visibility: from `trace_visibility`. seen_fractions: (n), 1 where a view supplied the color and 0 where none did.
    """
    random, luminances = np.random.default_rng(0), colors @ LUMINANCE_WEIGHTS
    usable = np.flatnonzero((seen_fractions > 0.9) & (luminances > 0.003) & (colors.max(axis=1) < 0.99))
    if len(usable) < 100:
        return Lighting(np.ones(DIRECTION_COUNT, np.float32), np.array([1.0, 0, 0]))
    samples = random.choice(usable, min(SAMPLE_COUNT, len(usable)), replace=False)
    transport = _compute_transport(visibility[samples], normals[samples]).astype(np.float64)
    first, second, weights = _select_pairs(colors[samples], points[samples], random)
    log_ratios = np.log(luminances[samples][first] / luminances[samples][second])
    # The parameters are log intensities: one for each direction, and an ambient term that is common to all.
    parameters, momentum, variance = np.append(np.full(DIRECTION_COUNT, -1.5), 0), 0.0, 0.0
    for step in range(1, STEP_COUNT + 1):
        terms = np.exp(parameters) / (np.exp(parameters[:-1]).mean() + np.exp(parameters[-1]))
        shading = transport @ (terms[:-1] + terms[-1]) + 1e-6
        log_shading = np.log(shading)
        residuals = log_shading[first] - log_shading[second] - log_ratios
        # The Geman-McClure loss, with a shrinking scale, ignores the pairs whose albedos differ after all.
        scale = 0.5 * 0.3 ** (step / STEP_COUNT)
        forces = weights * residuals / (1 + (residuals / scale) ** 2) ** 2
        sample_forces = np.bincount(first, forces, len(samples)) - np.bincount(second, forces, len(samples))
        light_gradient = (sample_forces / shading) @ transport
        ambient_pull = PRIOR_WEIGHT * terms[-1] * np.append(terms[:-1] / DIRECTION_COUNT, terms[-1] - 1)
        gradient = terms * np.append(light_gradient, light_gradient.sum()) + ambient_pull
        momentum, variance = 0.8 * momentum + 0.2 * gradient, 0.95 * variance + 0.05 * gradient**2
        parameters -= 0.08 * momentum / (np.sqrt(variance / (1 - 0.95**step)) + 1e-7)
    white = np.percentile(shading, WHITE_PERCENTILE)
    occlusion = compute_occlusion(visibility[samples], normals[samples])
    basis = np.column_stack([np.ones(len(samples)), normals[samples, 2], occlusion - 1])
    # The ridge keeps the extrapolation to unseen normals near the mean.
    ridge = len(samples) * np.diag([0, 0.05, 0.002])
    coefficients = np.linalg.solve(basis.T @ basis + ridge, basis.T @ shading / white)
    coefficients[0] -= coefficients[2]
    return Lighting(((terms[:-1] + terms[-1]) / white).astype(np.float32), coefficients)
