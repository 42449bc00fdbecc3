"""The images and the camera with which an artist paints over a view, or projects another image."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from actr.core.arrays import Pixels
from actr.core.cameras import Camera
from actr.core.errors import ActrError
from actr.core.geometry.views import View
from actr.core.io.atomic import write_atomically
from actr.core.io.sources import InputFile, read_source, select_posed_frames
from actr.core.runtime.environment import get_home_directory
from actr_render.data import cameras, images
from actr_render.scene import keys
from actr_render.texturing.image_tiles import decode_image

VIEW_NAME = "ACT-R View"
VIEW_POSE = keys.Key("actr_view_pose", list, ())
"""On a reference image: the 4×4 pose of its camera, then the world matrix that its object had, row by row."""
VIEW_INTRINSICS = keys.Key("actr_view_intrinsics", list, ())
"""On a reference image: the focal lengths and the principal point, in pixels."""


def read_views(path: Path) -> list[View]:
    """Return the posed views of the directory or camera file at `path`, decoded by Blender."""
    source = read_source(path)[0]
    if source.cameras is None:
        raise ActrError(f"{path} has no transforms.json, expected views with cameras.")
    views, masks = [], iter(source.masks)

    def decode_file(file: InputFile) -> Pixels:
        return decode_image(file.data, file.label)

    for frame, file in zip(select_posed_frames(source.cameras), source.files, strict=True):
        image = decode_file(file)
        height, width = image.shape[:2]
        if frame.mask_path and (mask_file := next(masks, None)):
            if (mask := decode_file(mask_file)).shape != image.shape:
                raise ActrError(f"The mask {mask_file.label} does not have the {width}×{height} pixels of its image.")
            image[..., 3] = np.minimum(mask[..., 0], mask[..., 3])
        views.append(View(frame.to_camera((width, height)).with_size(width, height), image, file.label))
    return views


def create_paint_image(pixels: Pixels) -> Any:
    """Return an image of `pixels` with a file of its own, so that an outside program can paint on it too."""
    path = get_home_directory() / "views" / f"view_{uuid.uuid4().hex[:8]}.png"
    write_atomically(path, images.encode_png(pixels))
    image = bpy.data.images.load(str(path))
    image.name = VIEW_NAME
    return image


def read_paint_image(image: Any) -> Pixels:
    """Return the RGBA pixels of `image` as painted in Blender, or else as its file now has them."""
    if image.source == "FILE" and not image.is_dirty and not image.packed_file:
        image.reload()
    return images.read_pixels(image)


def create_reference_image(pixels: Pixels, camera: Camera, anchor: Any) -> Any:
    """Return a packed image that records `pixels`, and where `camera` stood relative to the object `anchor`."""
    image = images.create_packed_image(f".{VIEW_NAME} reference", images.encode_png(pixels))
    VIEW_POSE.set(image, np.concatenate([camera.pose, anchor.matrix_world]).ravel().tolist())
    VIEW_INTRINSICS.set(image, [*camera.focal, *camera.principal])
    return image


def read_reference_view(image: Any, anchor: Any) -> View:
    """Return the view that `create_reference_image` recorded, moved along with `anchor`."""
    pose, previous_matrix = np.reshape(VIEW_POSE.get(image), (2, 4, 4))
    pose = np.array(anchor.matrix_world) @ np.linalg.pinv(previous_matrix) @ pose
    pose[:3, :3] /= max(np.cbrt(abs(np.linalg.det(pose[:3, :3]))), 1e-30)
    if not np.allclose(pose[:3, :3].T @ pose[:3, :3], np.eye(3), atol=1e-3):
        raise ActrError(f"{anchor.name} was stretched after the view was made. Undo that, or press Next View.")
    focal_x, focal_y, principal_x, principal_y = VIEW_INTRINSICS.get(image)
    camera = Camera(pose, image.size[0], image.size[1], (focal_x, focal_y), (principal_x, principal_y))
    return View(camera, images.read_pixels(image))


def place_camera(scene: Any, camera_object: Any, camera: Camera, image: Any, distance: float) -> Any:
    """Make `camera_object`, or a new one if it is None, match `camera` and show `image` over a prop at `distance`."""
    if camera_object is None or not camera_object.users_scene:
        camera_object = bpy.data.objects.new(VIEW_NAME, bpy.data.cameras.new(VIEW_NAME))
        scene.collection.objects.link(camera_object)
    data, render = camera_object.data, scene.render
    camera_object.matrix_world = cameras.to_matrix(camera.pose)
    cameras.set_intrinsics(data, camera)
    data.clip_start, data.clip_end, data.display_size = distance / 100, distance * 100, distance / 10
    background = data.background_images[0] if data.background_images else data.background_images.new()
    # The image must span the frame's width, which the focal length refers to.
    is_taller = camera.height * render.resolution_x > camera.width * render.resolution_y
    background.image, background.display_depth, background.frame_method = image, "FRONT", "CROP" if is_taller else "FIT"
    data.show_background_images = True
    return camera_object
