"""HDR and wide-gamut video signals to sRGB, after ITU-R BT.2100 and BT.2408. Code points are those of ITU-T H.273."""

from __future__ import annotations

import numpy as np

from actr.core.arrays import Floats

PQ_TRANSFER, HLG_TRANSFER = 16, 18
BT2020_PRIMARIES, DISPLAY_P3_PRIMARIES = 9, 12
PQ_REFERENCE_WHITE_NITS, HLG_REFERENCE_WHITE_SIGNAL = 203, 0.75
TONE_MAPPING_KNEE = 0.8
"""Linear values up to this fraction of reference white are unchanged. Brighter ones are compressed below 1."""

_SRGB_CHROMATICITIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_WIDE_CHROMATICITIES = {
    BT2020_PRIMARIES: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    DISPLAY_P3_PRIMARIES: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
_D65 = (0.3127, 0.3290)


def _compute_xyz_matrix(chromaticities: tuple[tuple[float, float], ...]) -> Floats:
    """Return the (3, 3) matrix from linear RGB with these (x, y) primaries and a D65 white to XYZ."""
    columns = np.array([[x / y, 1, (1 - x - y) / y] for x, y in (*chromaticities, _D65)]).T
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])


def _decode_pq(signal: Floats) -> Floats:
    """Return nits."""
    power = signal ** (1 / 78.84375)
    return 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)


def _decode_hlg(signal: Floats) -> Floats:
    """Return scene light from 0 to 1. A texture holds the scene's colors, so the display's gamma is not applied."""
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)


def _compress_highlights(linear: Floats) -> Floats:
    """Scale the three channels of each pixel alike, which keeps its hue."""
    peak, headroom = np.maximum(linear.max(axis=-1, keepdims=True), TONE_MAPPING_KNEE), 1 - TONE_MAPPING_KNEE
    return linear * (TONE_MAPPING_KNEE + headroom * np.tanh((peak - TONE_MAPPING_KNEE) / headroom)) / peak


def needs_conversion(transfer: int, primaries: int) -> bool:
    return transfer in (PQ_TRANSFER, HLG_TRANSFER) or primaries in _WIDE_CHROMATICITIES


def convert_to_srgb(signal: Floats, transfer: int, primaries: int) -> Floats:
    """Convert a (..., 3) R'G'B' `signal` from 0 to 1, for which `needs_conversion` holds, to sRGB from 0 to 1."""
    srgb_to_xyz = _compute_xyz_matrix(_SRGB_CHROMATICITIES)
    # HDR video that does not state its primaries has BT.2020's. Code point 1 is BT.709, which sRGB shares.
    wide = _WIDE_CHROMATICITIES.get(primaries, _WIDE_CHROMATICITIES[BT2020_PRIMARIES])
    to_xyz = srgb_to_xyz if primaries == 1 else _compute_xyz_matrix(wide)
    if transfer == PQ_TRANSFER:
        linear = _decode_pq(signal) / PQ_REFERENCE_WHITE_NITS
    elif transfer == HLG_TRANSFER:
        linear = _decode_hlg(signal) / float(_decode_hlg(np.array(HLG_REFERENCE_WHITE_SIGNAL)))
    else:
        linear = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    linear = np.maximum(linear @ np.linalg.solve(srgb_to_xyz, to_xyz).T.astype(signal.dtype), 0)
    if transfer in (PQ_TRANSFER, HLG_TRANSFER):
        linear = _compress_highlights(linear)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055).clip(0, 1)
