import numpy as np
import pytest
import torch

from actr.core.progress import discard_progress
from actr.meshing.volume import TRUNCATION, SdfVolume
from actr.reconstruct import neus
from support import shapes
from support.captures import render_orbit


def test_section_weights_peak_at_first_surface():
    depths = torch.linspace(0, 10, 1001)
    two_slabs = torch.minimum((depths - 4).abs() - 1, (depths - 8).abs() - 1)
    (weights,) = neus.compute_section_weights(two_slabs[None], 12)
    assert weights.sum() == pytest.approx(1, abs=1e-3)
    assert (weights * (depths[1:] + depths[:-1]) / 2).sum() == pytest.approx(3, abs=0.01)


def test_refine_volume_moves_offset_surface_toward_views():
    points = np.moveaxis(np.indices((60, 60, 60)), 0, -1) * 0.04 - 1.18
    sdf = (np.linalg.norm(points - [0.04, 0, 0], axis=-1) - 1) / 0.04
    offset = SdfVolume(np.full(3, -1.18), 0.04, sdf.clip(-TRUNCATION, TRUNCATION).astype(np.float32))
    views = render_orbit(shapes.join_parts(shapes.build_ball(subdivisions=5)), 15 + shapes.WAVE, 128)
    refined = neus.refine_volume(offset, views, discard_progress, step_count=250)
    error_before, error_after = (
        np.abs(np.linalg.norm(volume.extract_surface().vertices, axis=1) - 1).mean() for volume in (offset, refined)
    )
    assert error_after < 0.75 * error_before
