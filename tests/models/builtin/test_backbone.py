import numpy as np
import pytest
import torch

from actr.models import store
from actr.models.builtin import backbone
from actr.models.loading import load_transformers_model
from actr.models.preprocessing import preprocess_images


@pytest.mark.parametrize("size", [224, 392])
def test_dinov2_matches_transformers(size):
    images = preprocess_images(np.random.default_rng(0).integers(0, 256, (1, size, size, 3), np.uint8))
    reference = load_transformers_model("Dinov2Model", store.require_checkpoint("dinov2").path.parent)
    expected, network = reference(images, output_hidden_states=True), backbone.load_dinov2()
    torch.testing.assert_close(network(images), expected.last_hidden_state, atol=2e-3, rtol=1e-3)
    hidden_states = list(network.iter_hidden_states(images))
    torch.testing.assert_close(hidden_states[4], expected.hidden_states[5], atol=1e-3, rtol=1e-3)
