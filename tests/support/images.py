import io

from PIL import Image

from actr.imaging.codecs import decode_image
from support.commands import EXAMPLE

TEAPOT = Image.open(EXAMPLE)


def round_trip_image(image, image_format="PNG", **options):
    data = io.BytesIO()
    image.save(data, image_format, **options)
    return decode_image(data.getvalue(), "picture")


def paste_on_backdrop(backdrop, image=TEAPOT, offset=(0, 0)):
    whole = Image.new("RGB", image.size, backdrop) if isinstance(backdrop, str) else backdrop.copy()
    whole.paste(image, offset, image)
    return whole
