"""Seeded inputs and checkpoints in the published layouts.

Each file in published_numbers/ records the `outputs` of the authors' own code for these, and the name and shape of
every tensor in its checkpoint, at a `small` size and at the `full` one.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import torch

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "data" / "published_numbers"


def generate_tensor(key, shape):
    """Scaled so that activations neither vanish nor explode."""
    values = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    values *= 500 if "emds" in key else 1  # Or the four slices would be all but equal.
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if len(shape) <= 1:
        return torch.tensor(0.2 * values + key.endswith((".weight", "running_var")), dtype=torch.float32)
    return torch.tensor(
        values * np.sqrt(3 / np.prod(shape[1:])) ** key.endswith(("weight", "proj")), dtype=torch.float32
    )


def read_reference(name):
    with np.load(REFERENCE_DIRECTORY / f"{name}.npz") as file:
        return {key: json.loads(value.tobytes()) if key in ("small", "full") else value for key, value in file.items()}


def generate_weights(name):
    return {key: generate_tensor(key, shape) for key, shape in read_reference(name)["small"].items()}


def generate_image(side, seed=0):
    """RGBA: a textured, soft-edged, asymmetric ellipse, whose box is centered."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    colors = 0.5 + 0.5 * np.sin(np.stack([x, y], -1) @ np.random.RandomState(seed).normal(0, 14, (2, 3)))
    alpha = np.clip(12 * (1 - np.hypot(x / 0.75, y / 0.55)), 0, 1) * (np.hypot(x - 0.3, y + 0.15) > 0.15)
    return (np.dstack([colors * (alpha > 0.01)[..., None], alpha * (alpha > 0.01)]) * 255).astype(np.uint8)


POINTS = np.random.RandomState(1).uniform(-1.05, 1.05, (200, 3)).astype(np.float32)
CAMERAS = np.random.RandomState(2).normal(0, 1, (6, 16)).astype(np.float32)
ELEVATIONS = 10.0 + np.cumsum([0] + [2] * 5 + [-3] * 5 + [3] * 5 + [-2] * 5)
AZIMUTHS = 18.0 * np.arange(21) % 360
