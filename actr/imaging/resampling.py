"""Cropping, resizing and compositing of 8-bit images."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from actr.core.arrays import Pixels
from actr.imaging.masks import Box


def crop_square(image: Pixels, box: Box, size: int) -> Pixels:
    """Return the square `box` of `image` at `size` pixels a side. What lies outside `image` is zero."""
    source, box_size = Image.fromarray(image), box[2] - box[0]
    if box_size**2 > 4 * source.width * source.height and (factor := int(box_size / size)) > 1:
        # The square around a long image would otherwise take memory by the square of its length.
        source, box = source.reduce(factor), (box[0] / factor, box[1] / factor, box[2] / factor, box[3] / factor)
    left, top = math.floor(box[0]), math.floor(box[1])
    padded = source.crop((left, top, math.ceil(box[2]), math.ceil(box[3])))
    subpixel_box = (box[0] - left, box[1] - top, box[2] - left, box[3] - top)
    return np.asarray(padded.resize((size, size), Image.Resampling.BICUBIC, subpixel_box))


def resize_square(image: Pixels, size: int, resampling: Image.Resampling = Image.Resampling.BILINEAR) -> Pixels:
    return np.asarray(Image.fromarray(image).resize((size, size), resampling))


def limit_size(image: Pixels, max_size: int) -> Pixels:
    """Return `image` scaled down until neither side exceeds `max_size` pixels."""
    thumbnail = Image.fromarray(image)
    thumbnail.thumbnail((max_size, max_size), Image.Resampling.BICUBIC)
    return np.asarray(thumbnail)


def composite_over(image: Pixels, gray: int) -> Pixels:
    """Return an RGBA `image` as RGB over the level `gray`, from 0 to 255."""
    alpha = image[..., 3:] / np.float32(255)
    return (image[..., :3] * alpha + gray * (1 - alpha) + 0.5).astype(np.uint8)
