"""OpenCV's radial and tangential lens distortion, on normalized image coordinates (x right, y down, depth 1)."""

from collections.abc import Sequence

import numpy as np

from actr.core.arrays import Floats

_NEWTON_ITERATIONS = 12
_MAX_RADIUS = 1e3


def compute_max_radius(coefficients: Sequence[float]) -> float:
    """Return the undistorted radius up to which the distorted radius grows, for `coefficients` (k1, k2, k3, p1, p2).

    Beyond it the polynomial folds back, and would map points outside the field of view into the image.
    """
    k1, k2, k3 = coefficients[:3]
    roots = np.roots([7 * k3, 5 * k2, 3 * k1, 1])
    return float(np.sqrt(roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0)].min(initial=_MAX_RADIUS**2)))


def distort_coordinates(x: Floats, y: Floats, coefficients: Sequence[float]) -> tuple[Floats, Floats]:
    """Map pinhole coordinates to those of a lens with `coefficients` (k1, k2, k3, p1, p2).

    Points beyond `compute_max_radius` are moved far outside any image.
    """
    k1, k2, k3, p1, p2 = coefficients
    squared = x * x + y * y
    is_valid = squared < compute_max_radius(coefficients) ** 2
    squared = np.where(is_valid, squared, 0)
    radial = 1 + squared * (k1 + squared * (k2 + squared * k3))
    return (
        np.where(is_valid, x * radial + 2 * p1 * x * y + p2 * (squared + 2 * x * x), _MAX_RADIUS * x),
        np.where(is_valid, y * radial + 2 * p2 * x * y + p1 * (squared + 2 * y * y), _MAX_RADIUS * y),
    )


def undistort_coordinates(x: Floats, y: Floats, coefficients: Sequence[float]) -> tuple[Floats, Floats]:
    """Invert `distort_coordinates`. Coordinates that no ray reaches map to the rim of the valid disk."""
    k1, k2, k3 = coefficients[:3]
    limit = 0.999 * compute_max_radius(coefficients)

    def clamp_radius(u: Floats, v: Floats) -> tuple[Floats, Floats]:
        scale = limit / np.maximum(np.hypot(u, v), limit)
        return u * scale, v * scale

    u, v = clamp_radius(x, y)
    for _ in range(_NEWTON_ITERATIONS):
        distorted_x, distorted_y = distort_coordinates(u, v, coefficients)
        error_x, error_y, squared = x - distorted_x, y - distorted_y, u * u + v * v
        # The radial terms' Jacobian is `radial` I + `slope` (u, v)(u, v)^T. The tangential terms are small.
        radial = 1 + squared * (k1 + squared * (k2 + squared * k3))
        slope = 2 * k1 + squared * (4 * k2 + 6 * k3 * squared)
        along = slope * (u * error_x + v * error_y) / np.maximum(radial + slope * squared, 0.05)
        u, v = clamp_radius(u + (error_x - along * u) / radial, v + (error_y - along * v) / radial)
    return u, v
