import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from actr.core.errors import ActrError
from actr.imaging.codecs import decode_image
from support.commands import EXAMPLE
from support.images import TEAPOT, paste_on_backdrop, round_trip_image


@pytest.mark.parametrize(
    ("mode", "image_format"),
    [
        ("RGB", "JPEG"),
        ("CMYK", "JPEG"),
        ("P", "PNG"),
        ("RGB", "WEBP"),
        ("RGB", "TIFF"),
        ("RGB", "BMP"),
        ("RGB", "PPM"),
        ("RGB", "HEIF"),
    ],
)
def test_decode_image_gives_same_colors_in_every_format(mode, image_format):
    image = paste_on_backdrop("#ddd").reduce(2)
    converted = image.quantize() if mode == "P" else image.convert(mode)
    assert np.abs(round_trip_image(converted, image_format)[..., :3] - np.asarray(image, int)).mean() < 2.5


def test_decode_image_scales_16_bit_gray():
    assert round_trip_image(Image.fromarray(np.array([[0, 0x8080, 0xFFFF]], np.uint16)))[0, :, 0].tolist() == [
        0,
        128,
        255,
    ]


def test_decode_image_applies_exif_and_icc_profile():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(round_trip_image(TEAPOT.rotate(90), exif=exif), np.asarray(TEAPOT))
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    assert round_trip_image(Image.new("RGBA", (2, 2), (200, 50, 10, 77)), icc_profile=swapped)[
        0, 0
    ].tolist() == pytest.approx([10, 50, 200, 77], abs=2)


def test_decode_image_names_unreadable_and_oversized_files():
    with pytest.raises(ActrError, match="notes is not an image"):
        decode_image(b"text", "notes")
    with pytest.raises(ActrError, match="half is damaged"):
        decode_image(EXAMPLE.read_bytes()[:20000], "half")
    with pytest.raises(ActrError, match="80 megapixels"):
        round_trip_image(Image.new("1", (9000, 9000)))


def test_decode_image_scales_float_gray():
    assert round_trip_image(Image.fromarray(np.float32([[0, 0.5, 1]])), "TIFF")[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "HEIF"])
def test_decode_image_returns_pixels_or_actr_error_for_damaged_files(image_format):
    data, rng, error_count = io.BytesIO(), np.random.default_rng(0), 0
    paste_on_backdrop("white").reduce(16).save(data, image_format)
    for _ in range(60):
        damaged = np.frombuffer(data.getvalue(), np.uint8)[: rng.choice([None, rng.integers(200)])].copy()
        damaged[rng.integers(min(len(damaged), 120) or 1, size=2 * bool(len(damaged)))] = rng.integers(256)
        try:
            assert decode_image(damaged.tobytes(), "it").shape[2] == 4
        except ActrError:
            error_count += 1
    assert error_count > 10


def test_decode_image_ignores_unreadable_icc_profile():
    image = paste_on_backdrop("white").reduce(8)
    assert np.array_equal(
        round_trip_image(image, "JPEG", icc_profile=b"not a profile"), round_trip_image(image, "JPEG")
    )
