import bpy
import numpy as np
import pytest

from actr_render import cached_lighting
from actr_render.props import scene_prop
from actr_render.renderer import CyclesRenderer, PilotView
from support import shapes
from support.scenes import add_primitive, create_checker_material, get_principled_inputs

CAMERAS = [shapes.create_camera(elevation, 30, 5, 34, 160) for elevation in (-20, 30)]


@pytest.fixture(autouse=True)
def small_bake(monkeypatch):
    monkeypatch.setattr(cached_lighting, "PROBE_COUNT", 8000)
    monkeypatch.setattr(cached_lighting, "MIN_PIXELS", 0)


def add_ring(**inputs):
    material, _ = create_checker_material()
    for name, value in inputs.items():
        get_principled_inputs(material)[name].default_value = value
    ring = add_primitive("torus", "Ring", minor_radius=0.45)
    ring.data.materials.append(material)
    return ring


@pytest.mark.parametrize("roughness", [0.9, 0.55], ids=["sun by shadow rays", "sun by cycles"])
def test_cached_view_reaches_35_db_against_path_tracing(scene, roughness):
    with scene_prop([add_ring(Roughness=roughness)]) as prop:
        image = cached_lighting.CachedLightRenderer(prop, CAMERAS).render_view(CAMERAS[1], 4)
        reference = CyclesRenderer(prop)
        pair = PilotView(CAMERAS[1], *(reference.render_view(CAMERAS[1], 9, seed) for seed in (1, 2)))
    assert -10 * np.log10(pair.estimate_error(image)) >= 35


def test_pilot_rejects_cached_lighting_for_mirror(scene, monkeypatch):
    monkeypatch.setattr(cached_lighting, "is_supported", lambda prop: True)
    with scene_prop([add_ring(Roughness=0.05, Metallic=1)]) as prop:
        assert cached_lighting.create_cached_renderer(prop, CAMERAS, CyclesRenderer(prop).render_pilot(CAMERAS)) is None


@pytest.mark.parametrize("inputs", [{"Alpha": 0.9}, {"Emission Strength": 1}, {"Coat Weight": 1}, {"Metallic": 1}])
def test_is_supported_rejects_material_beyond_diffuse_and_specular(scene, inputs):
    with scene_prop([add_ring(**inputs)]) as prop:
        assert not cached_lighting.is_supported(prop)


def test_bake_leaves_open_scene_unchanged(scene):
    ring = add_ring()

    def capture_state():
        counts = [len(getattr(bpy.data, name)) for name in ("objects", "meshes", "materials", "scenes", "collections")]
        return counts, bpy.context.scene, bpy.context.object, ring.select_get(), scene.render.engine

    before = capture_state()
    with scene_prop([ring]) as prop:
        cached_lighting.CachedLightRenderer(prop, CAMERAS)
    assert capture_state() == before
