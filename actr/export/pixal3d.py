"""An orbit's views in the layout that Pixal3D's multi-view script reads."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from actr.core.arrays import compute_norm
from actr.core.cameras import look_at
from actr.core.geometry.views import View
from actr.core.io import transforms
from actr.core.mesh import Mesh
from actr.imaging.codecs import encode_png

FORMAT_NAME = "pixal3d"


def encode_views(views: Sequence[View], mesh: Mesh) -> dict[str, bytes]:
    """Return the images and the camera file of `views`, by relative path.

    The cameras are rotated so that the first is level on -Y, and scaled so that `mesh` has size 1.
    """
    from actr.imaging.view_selection import aim_view

    centered_views = [aim_view(view, mesh.center, view.camera.fov) for view in views]
    first_camera = centered_views[0].camera
    to_front = look_at(np.zeros(3), float(compute_norm(first_camera.position - mesh.center)), 0, 0) @ np.linalg.inv(
        first_camera.pose
    )
    cameras = [replace(view.camera, pose=to_front @ view.camera.pose) for view in centered_views]
    for camera in cameras:
        camera.pose[:3, 3] /= mesh.size
    names = [f"{index:02d}.png" for index in range(len(views))]
    document = json.loads(transforms.encode_cameras(cameras, [{"file_path": name} for name in names])) | {
        "mesh_scale": 1.0
    }
    files = {name: encode_png(view.image) for name, view in zip(names, centered_views, strict=True)}
    files[transforms.FILE_NAME] = json.dumps(document, indent=1).encode()
    return {f"{FORMAT_NAME}/{name}": data for name, data in files.items()}
