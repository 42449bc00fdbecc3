"""Small models that run through the real loaders, for tests of the whole route."""

import sys

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, UNetSpatioTemporalConditionModel
from PIL import Image
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from actr.models import store
from support import seeded, shapes

TRELLIS_SOURCE = """
import json, pathlib, time, types, urllib.request
import numpy as np
HERE = pathlib.Path(__file__).parent
class Tensor(np.ndarray):
    detach = cpu = numpy = lambda self: self
class TrellisImageTo3DPipeline:
    from_pretrained = classmethod(lambda cls, name: cls())
    def cuda(self): pass
    def run(self, image, seed, formats): return self.run_multi_image([image], seed, formats, None)
    def run_multi_image(self, images, seed, formats, mode):
        (HERE / "call.json").write_text(json.dumps([[image.mode for image in images], seed, mode]))
        if seed == 1: raise RuntimeError("no CUDA here")
        if seed == 3: urllib.request.urlopen((HERE / "url").read_text())
        time.sleep(600 * (seed == 2))
        arrays = {key: array.view(Tensor) for key, array in np.load(HERE / "mesh.npz").items()}
        return {"mesh": [types.SimpleNamespace(**arrays, vertex_attrs=None)]}
"""


def write_trellis_checkout(checkout, mesh):
    (directory := checkout / "trellis" / "pipelines").mkdir(parents=True)
    (directory / "__init__.py").write_text(TRELLIS_SOURCE)
    np.savez(directory / "mesh.npz", vertices=mesh.vertices, faces=mesh.faces)
    return directory


def draw_red_ball(side):
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    inside = np.clip((0.78 - np.hypot(x, y)) * side / 2 + 0.5, 0, 1)
    return np.dstack([0.7 - 0.2 * y, 0.2 + 0 * y, 0.15 + 0 * y, inside])


def write_sv3d(directory):
    """Random weights in the diffusers layout, but the decoder is fitted to draw one ball whatever it is given."""
    torch.manual_seed(0)
    UNetSpatioTemporalConditionModel(
        sample_size=4,
        down_block_types=["CrossAttnDownBlockSpatioTemporal"],
        up_block_types=["CrossAttnUpBlockSpatioTemporal"],
        block_out_channels=[32],
        num_attention_heads=[1],
        layers_per_block=1,
        cross_attention_dim=8,
        projection_class_embeddings_input_dim=1280,
    ).save_pretrained(directory / "unet")
    clip = CLIPVisionConfig(
        hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1, projection_dim=8
    )
    CLIPVisionModelWithProjection(clip).save_pretrained(directory / "image_encoder")
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 6,
        up_block_types=["UpDecoderBlock2D"] * 6,
        block_out_channels=[4, 4, 8, 8, 8, 8],
        layers_per_block=1,
        norm_num_groups=1,
    )
    vae.post_quant_conv.weight.requires_grad_(False).zero_()
    ball = torch.from_numpy(draw_red_ball(128)).float().permute(2, 0, 1)
    expected, optimizer = 2 * (ball[:3] * ball[3] + 1 - ball[3]) - 1, torch.optim.Adam(vae.decoder.parameters(), 0.004)
    with torch.enable_grad():
        for _ in range(150):
            drawn = vae.decode(torch.zeros(1, 4, 4, 4)).sample[0]
            optimizer.zero_grad()
            torch.where(
                (expected == 1) & (drawn > 1.1), 0, drawn - expected - 0.1 * (expected == 1)
            ).square().mean().backward()
            optimizer.step()
    vae.save_pretrained(directory / "vae")


def add_all(directory):
    """Registers them under directory/home, and writes the ball that the small SV3D draws."""
    Image.fromarray((draw_red_ball(256) * 255).astype(np.uint8)).save(directory / "ball.png")
    write_sv3d(directory / "sv3d")
    write_trellis_checkout(directory / "checkout", shapes.join_parts(shapes.build_ball(0.5, subdivisions=3)))
    torch.save({"state_dict": seeded.generate_weights("instantmesh")}, directory / "instantmesh.ckpt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTR_HOME", str(directory / "home"))
        store.add_model("sv3d", directory / "sv3d")
        store.add_model("instantmesh", directory / "instantmesh.ckpt")
        store.add_model("trellis", directory / "checkout", directory / sys.executable)
        for name in ("sv3d", "instantmesh", "trellis"):
            store.trust_model(name)
