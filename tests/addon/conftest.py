import sys

import bpy
import pytest

import blender_addon
from support.addon import FakeWorker, find_object, write_image


@pytest.fixture
def options(scene):
    """The options of an empty scene, with the add-on registered from the source tree."""
    addons = bpy.context.preferences.addons
    addons.new().module = blender_addon.__name__
    blender_addon.register()
    yield scene.actr
    blender_addon.unregister()
    addons.remove(addons[blender_addon.__name__])


@pytest.fixture
def fake_worker(options, monkeypatch):
    worker = FakeWorker()
    bpy.context.preferences.addons[blender_addon.__name__].preferences.python = sys.executable
    monkeypatch.setattr(blender_addon.worker_client, "run_job", worker.run_job)
    return worker


@pytest.fixture
def draft(fake_worker, tmp_path):
    """The selected, textured mesh object of a result named `red`."""
    bpy.ops.actr.reconstruct(filepath=write_image(tmp_path / "red.png"))
    return find_object("mesh")


@pytest.fixture
def cube(options):
    """A selected cube of side 2 at the origin, for orbits that start level."""
    options.elevation_from, options.elevation = "SET", 0
    bpy.ops.mesh.primitive_cube_add()
    return bpy.context.object
