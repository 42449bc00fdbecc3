"""Images that come with cameras, as pinhole views."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from actr.capture.frames import MAX_IMAGE_SIZE
from actr.core.arrays import Pixels
from actr.core.errors import ActrError
from actr.core.geometry.views import View
from actr.core.io.sources import InputFile, Source, select_posed_frames
from actr.core.io.transforms import Frame
from actr.core.progress import Progress, discard_progress, track_progress
from actr.imaging.codecs import decode_image
from actr.imaging.resampling import limit_size
from actr.segment.alpha import get_foreground_alpha, read_mask


def undistort_view(view: View) -> View:
    """Resample `view` for the pinhole camera with the same focal length and principal point."""
    if not view.camera.distortion:
        return view
    distorted = replace(view.camera, pose=np.eye(4))
    rays = replace(distorted, distortion=None).compute_rays(distorted.get_pixel_centers())
    coordinates = np.moveaxis(distorted.project_points(rays)[0], -1, 0)[::-1] - 0.5
    channels = [
        ndimage.map_coordinates(channel, coordinates, order=1, mode="nearest")
        for channel in np.moveaxis(view.image, -1, 0)
    ]
    return replace(view, camera=replace(view.camera, distortion=None), image=np.dstack(channels))


def _matches_camera(frame: Frame, image: Pixels) -> bool:
    """An image that was only scaled still matches its camera."""
    height, width = image.shape[:2]
    camera = frame.to_camera((width, height))
    return abs(camera.width * height / camera.height - width) <= 1.5


def _decode_posed_image(frame: Frame, file: InputFile) -> Pixels:
    """COLMAP and instant-ngp calibrate the stored pixels, so EXIF orientation applies only if those do not match."""
    for apply_exif in (False, True):
        image = decode_image(file.data, file.label, apply_exif)
        if _matches_camera(frame, image):
            return image
    height, width = image.shape[:2]
    camera = frame.to_camera((width, height))
    raise ActrError(f"{file.label} is {width}×{height} pixels, but its camera is for {camera.width}×{camera.height}.")


def _read_view(frame: Frame, file: InputFile, mask_file: InputFile | None) -> View:
    image = _decode_posed_image(frame, file)
    camera, image = frame.to_camera((image.shape[1], image.shape[0])), limit_size(image, MAX_IMAGE_SIZE)
    if mask_file:
        alpha, own_alpha = read_mask(_decode_posed_image(frame, mask_file), image)[0], get_foreground_alpha(image)
        if own_alpha is not None:
            # Where both agree, the image's own alpha has the antialiased edge.
            alpha = own_alpha * ndimage.maximum_filter(alpha > 127, 3)
        image = np.dstack([image[..., :3], alpha])
    return undistort_view(View(camera.with_size(image.shape[1], image.shape[0]), image, file.label))


def read_posed_views(source: Source, progress: Progress = discard_progress) -> list[View]:
    """Decode and undistort the images of a `source` with cameras, and apply their mask files. No camera is moved."""
    assert source.cameras is not None
    frames, masks = select_posed_frames(source.cameras), iter(source.masks)
    if len(frames) != len(source.files):
        raise ActrError(f"The camera file names {len(frames)} images, but {len(source.files)} were given.")
    pairs = track_progress(list(zip(frames, source.files, strict=True)), "Reading the views", progress)
    return [_read_view(frame, file, next(masks, None) if frame.mask_path else None) for frame, file in pairs]
