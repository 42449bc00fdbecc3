"""The sRGB transfer function, on values in [0, 1]."""

import numpy as np

from actr.core.arrays import Floats


def to_srgb(linear: Floats) -> Floats:
    """Encode `linear` values, clipped to [0, 1]."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_linear(srgb: Floats) -> Floats:
    """Decode `srgb` values."""
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
