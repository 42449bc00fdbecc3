"""Image files as people save them, to and from sRGB arrays."""

from __future__ import annotations

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from actr.core.arrays import Pixels, to_pixels
from actr.core.errors import ActrError

MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF", "TGA", "PPM")

register_heif_opener()


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        # Pillow clips 16-bit gray where it should scale.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "F":
        image = Image.fromarray(to_pixels(np.nan_to_num(np.asarray(image))))
    rgba = image.convert("RGBA")
    if not profile:
        return rgba
    # Viewers show an image whose profile is unreadable as sRGB.
    with suppress(OSError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"CMYK": "CMYK", "GRAY": "L"}.get(source.profile.xcolor_space.strip(), "RGB")
        colors = ImageCms.profileToProfile(
            image.convert(mode), source, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
        assert colors is not None
        rgba = Image.merge("RGBA", (*colors.split(), rgba.getchannel("A")))
    return rgba


def decode_image(data: bytes, name: str, apply_exif: bool = True) -> Pixels:
    """Return (height, width, 4) sRGB pixels, upright unless `apply_exif` is false. `name` is for messages."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return np.asarray(_to_srgb(ImageOps.exif_transpose(image) if apply_exif else image))
    except Image.DecompressionBombError as error:
        raise ActrError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Crop or shrink it.") from error
    except UnidentifiedImageError as error:
        raise ActrError(f"{name} is not an image in a known format ({', '.join(FORMATS)}).") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise ActrError(f"{name} is damaged: {error}") from error


def encode_png(image: Pixels) -> bytes:
    data = io.BytesIO()
    Image.fromarray(image).save(data, "PNG", compress_level=1)
    return data.getvalue()
