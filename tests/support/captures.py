"""Turntable frames and videos of known props."""

from dataclasses import replace
from fractions import Fraction

import av
import numpy as np

from actr.capture.loader import read_views
from actr.core.geometry.views import Views
from actr.core.io.sources import read_source
from actr.core.jobs import Settings
from actr.core.orbits import Viewpoint
from actr.core.progress import discard_progress
from actr.imaging.codecs import encode_png
from actr.imaging.resampling import composite_over
from support import shapes

PROP = shapes.build_asymmetric_mesh()


def render_turn(azimuths, elevation=20, size=128, fov=33.6, mesh=PROP):
    viewpoint = replace(Viewpoint.from_mesh(mesh), fov=fov)
    cameras = [viewpoint.get_camera(elevation, azimuth).with_size(size, size) for azimuth in azimuths]
    return shapes.render_patterned_views(mesh, cameras)


def render_orbit(mesh, elevations, size):
    return Views(tuple(shapes.render_patterned_views(mesh, shapes.create_orbit_cameras(mesh, elevations, size))))


def write_frames(directory, views):
    for index, view in enumerate(views):
        (directory / f"{index}.png").write_bytes(encode_png(view.image))
    return directory


def write_video(path, images, codec="mpeg4", pixel_format="yuv420p", ticks=None, backdrop=252, configure=None):
    """Encode RGBA `images` at `ticks` of 1/25 s, over the gray level `backdrop`, or with their alpha if it is None."""
    with av.open(str(path), "w") as container:
        height, width = images[0].shape[:2]
        stream = container.add_stream(codec, rate=25, width=width, height=height, bit_rate=8_000_000)
        stream.codec_context.pix_fmt = pixel_format
        if configure:
            configure(stream)
        for image, tick in zip(images, range(len(images)) if ticks is None else ticks, strict=True):
            pixels, layout = (image, "rgba") if backdrop is None else (composite_over(image, backdrop), "rgb24")
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
            frame.pts, frame.time_base = int(tick), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def load_views(path, model=None, **settings):
    return read_views(read_source(path)[0], Settings(**settings), model, discard_progress)


def get_angles(views):
    return np.array([[view.camera.elevation, view.camera.azimuth] for view in views])


def compute_angle_errors(actual_views, expected_views):
    return np.abs((get_angles(actual_views) - get_angles(expected_views) + 180) % 360 - 180)
