import numpy as np
import pytest
import trimesh

from actr.train.data.procedural import GENERATOR_PROBABILITIES


@pytest.mark.parametrize("build_prop", GENERATOR_PROBABILITIES, ids=lambda function: function.__name__)
def test_procedural_props_have_outward_normals(build_prop):
    for seed in range(5):
        mesh = build_prop(np.random.default_rng(seed))
        assert trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume > 0
