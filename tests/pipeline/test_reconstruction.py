import pytest

from actr import api
from actr.core.errors import FitError
from actr.core.jobs import Settings
from actr.core.orbits import Limits, build_paper_candidates
from actr.core.registry.backends import GENERATORS, BackendSpec
from actr.generate import draft
from actr.imaging.codecs import encode_png
from actr.reconstruct import visual_hull
from support import shapes
from support.captures import PROP, render_orbit, render_turn


def raise_memory_error(*_):
    raise MemoryError


def test_reconstruct_resumes_from_cached_generated_views(monkeypatch, tmp_path):
    orbits = []

    def render_true_views(image, shape, orbit, seed, progress):
        orbits.append(orbit)
        return render_orbit(PROP, orbit.elevations, 160)

    monkeypatch.setattr(draft, "render_true_views", render_true_views, raising=False)
    spec = BackendSpec("true views", "", "actr.generate.draft:render_true_views", orbit_family="paper")
    monkeypatch.setitem(GENERATORS, "true", spec)
    (tmp_path / "prop.png").write_bytes(encode_png(render_turn([0], 15, 256)[0].image))
    settings = Settings(15, generator="true", reconstructor="hull", faces=3000, texture_size=256)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(visual_hull, "reconstruct_surface", raise_memory_error)
        api.reconstruct(tmp_path / "prop.png", tmp_path / "out", settings)
    result = api.reconstruct(tmp_path / "prop.png", tmp_path / "out", settings)
    assert (len(orbits), result.is_draft, dict(result.made_by)["views"]) == (1, False, "true views")
    assert orbits[0].elevations.tolist() in build_paper_candidates(15, Limits()).tolist()
    assert result.mesh.bounds == pytest.approx(PROP.bounds, abs=0.12)
    assert dict(result.metrics)["silhouette_iou"] > 0.95


def test_reconstruct_writes_no_mesh_for_surface_that_contradicts_views(monkeypatch, tmp_path):
    monkeypatch.setattr(visual_hull, "reconstruct_surface", lambda *_: shapes.join_parts(shapes.build_box()))
    directory = shapes.write_views(tmp_path / "views", render_turn(range(0, 360, 40)))
    with pytest.raises(FitError, match="hull reconstructor failed"):
        api.reconstruct(directory, tmp_path / "out", Settings(reconstructor="hull"))
    assert not (tmp_path / "out" / "mesh.glb").exists()
