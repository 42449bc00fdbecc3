import bpy
import numpy as np
import pytest

from actr_render.data import cameras


def test_sample_camera_animation_keeps_current_frame(scene):
    from bpy_extras.object_utils import world_to_camera_view
    from mathutils import Vector

    bpy.ops.object.camera_add(location=(0, -5, 0), rotation=(1.5, 0, 0))
    camera, point = bpy.context.object, (0.4, 0.1, 0.3)
    camera.data.shift_x, camera.data.shift_y, scene.render.resolution_x, scene.render.resolution_y = (
        0.1,
        -0.05,
        300,
        600,
    )
    for frame in (1, 3):
        camera.location.x = frame / 4
        camera.keyframe_insert("location", frame=frame)
    x, y, _ = scene.frame_set(3) or world_to_camera_view(scene, camera, Vector(point))
    scene.frame_set(2)
    camera.hide_viewport = True
    first, last = cameras.sample_camera_animation(scene, camera, [1, 3], (300, 600))
    assert (scene.frame_current, camera.location.x, first.position[0]) == pytest.approx((2, 0.5, 0.25))
    assert last.project_points(np.array(point))[0] == pytest.approx([300 * x, 600 * (1 - y)], abs=0.01)
