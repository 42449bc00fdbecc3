import numpy as np
import pytest
from scipy import ndimage

from actr.core.texturing.image_filters import (
    dilate_mask,
    find_nearest_indices,
    sample_bilinear,
    sample_texture,
    sharpen_image,
)

MASK = np.random.default_rng(0).random((23, 31)) > 0.97


def test_sample_bilinear_matches_scipy():
    random = np.random.default_rng(0)
    image, pixels = random.integers(0, 256, (7, 9, 1), np.uint8), random.uniform(-2, 11, (500, 2))
    expected = ndimage.map_coordinates(image[..., 0].astype(float), pixels.T[::-1] - 0.5, order=1, mode="nearest")
    assert sample_bilinear(image, pixels)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_sample_texture_has_v_up_and_repeats():
    texture = np.array([[[1], [2]], [[3], [4]]], np.uint8)
    assert sample_texture(texture, np.array([[0.25, 0.75], [1.75, -0.75]])).ravel().tolist() == [1, 4]


def test_sharpen_image_matches_unsharp_mask():
    image = np.random.default_rng(0).integers(0, 256, (7, 9, 1), np.uint8)
    blurred = ndimage.convolve(image.astype(float), np.outer([1, 2, 1], [1, 2, 1])[..., None] / 16, mode="nearest")
    assert sharpen_image(image, 0.5) == pytest.approx(np.clip(1.5 * image - 0.5 * blurred, 0, 255), abs=0.51)


def test_dilate_mask_matches_scipy():
    assert np.array_equal(dilate_mask(MASK, 3), ndimage.binary_dilation(MASK, iterations=3))


def test_find_nearest_indices_matches_manhattan_distance_transform():
    sources = find_nearest_indices(MASK)
    distances = np.abs(np.array(np.unravel_index(sources, MASK.shape)) - np.indices(MASK.shape)).sum(axis=0)
    assert MASK.ravel()[sources].all()
    assert np.array_equal(distances, ndimage.distance_transform_cdt(~MASK, "taxicab"))
