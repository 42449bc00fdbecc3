import numpy as np
import pytest

from actr.predict.difference import compute_difference_maps
from support import shapes


@pytest.mark.parametrize(("encoder", "grid_size"), [("dinov2", 16), ("vgg16", 7)])
def test_difference_maps_are_zero_for_identical_image_and_outside_slice(encoder, grid_size):
    image = shapes.render_patterned_views(
        shapes.join_parts(shapes.build_ball()), [shapes.create_camera(0, 0, fov=30, size=224)]
    )[0].image
    corner = np.zeros_like(image)
    corner[:60, -60:] = 255
    same, other = compute_difference_maps(image, np.stack([image, corner]), encoder)
    assert same.shape == (grid_size, grid_size)
    assert same.max() < 1e-4
    assert other[0, -1] > 0.2
    assert not other[grid_size // 2 + 1 :].any()
    assert not other[:, : grid_size // 2 - 1].any()


def test_clip_difference_uses_last_hidden_state_before_norm(tmp_path, add_model):
    """On a small CLIP with random weights, saved as OpenAI's is."""
    import torch
    from transformers import CLIPConfig, CLIPModel

    from actr.models import store

    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    clip = CLIPModel(CLIPConfig(text_config=small, vision_config=small)).eval()
    clip.config.save_pretrained(tmp_path)
    torch.save(clip.state_dict(), tmp_path / "pytorch_model.bin")
    store.add_model("clip", tmp_path)
    pair = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 4), np.uint8) | np.uint8([0, 0, 0, 255])
    values = (pair[..., :3] / 255 - [0.48145466, 0.4578275, 0.40821073]) / [0.26862954, 0.26130258, 0.27577711]
    with torch.no_grad():
        states = clip.vision_model(torch.tensor(values).float().permute(0, 3, 1, 2), output_hidden_states=True)
    expected = 1 - torch.cosine_similarity(*states.hidden_states[-1][:, 1:], dim=-1).reshape(7, 7)
    assert compute_difference_maps(pair[0], pair[1:], "clip")[0] == pytest.approx(expected.numpy(), abs=1e-5)
