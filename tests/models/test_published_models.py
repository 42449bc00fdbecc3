"""Our networks against the authors' own, on the same seeded weights. See seeded.py."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from actr.core.errors import ActrError
from actr.core.progress import discard_progress
from actr.imaging.resampling import resize_square
from actr.models import instantmesh, preprocessing, store, triposr
from actr.models.loading import load_pretrained, select_prefix
from actr.models.sv3d import sampling
from actr.models.sv3d.checkpoint import load_networks, load_original_networks
from actr.models.triplane import Triplane
from actr.predict.slice3d import predict_slices
from support import seeded


def approx_reference(name, key="outputs"):
    return pytest.approx(seeded.read_reference(name)[key], abs=1e-4)


def query_decoders(triplane, *decoders):
    return np.hstack([triplane.query_points(decoder, seeded.POINTS, "", discard_progress) for decoder in decoders])


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def test_triposr_matches_reference_outputs(add_model):
    network = triposr.load_triposr(add_model("triposr"))
    actual = query_decoders(
        network(seeded.generate_image(576), discard_progress), network.decode_sdf, network.decode_colors
    )
    assert actual == approx_reference("triposr")


def test_instantmesh_matches_reference_outputs(add_model):
    network = instantmesh.load_instantmesh(add_model("instantmesh"))
    planes = network(
        np.stack([seeded.generate_image(320, seed)[..., :3] for seed in range(6)]), seeded.CAMERAS, discard_progress
    )
    actual = query_decoders(planes, network.sdf_decoder, network.decode_colors)
    assert actual == approx_reference("instantmesh")


def test_slice3d_matches_reference_outputs(add_model):
    add_model("slice3d")
    assert predict_slices(seeded.generate_image(576))[..., 3::8, 3::8].numpy() == approx_reference("slice3d")


@pytest.fixture(scope="module")
def small_sv3d(tmp_path_factory):
    # The authors' loader ignores unexpected tensors.
    weights = seeded.generate_weights("sv3d") | {"model.diffusion_model.unexpected": torch.ones(1)}
    save_file(weights, path := tmp_path_factory.mktemp("sv3d") / "sv3d_p.safetensors")
    return load_networks(path, torch.float32)


def sample_four_steps(networks, seed=5):
    image = preprocessing.composite_truncated(
        resize_square(seeded.generate_image(576), 64, Image.Resampling.LANCZOS), 1
    )
    angles = np.radians([90 - seeded.ELEVATIONS, seeded.AZIMUTHS])
    return sampling.sample_frames(networks, image, *angles, seed, "", discard_progress, step_count=4)[:20, 3::4, 3::4]


def test_sv3d_matches_reference_frames(small_sv3d):
    assert sample_four_steps(small_sv3d) == approx_reference("sv3d")


def test_sv3d_clip_preprocessing_matches_reference():
    clip_input = sampling.preprocess_for_clip(seeded.generate_image(576)[..., :3])[0, :, 3::8, 3::8]
    assert clip_input.cpu().numpy() == approx_reference("sv3d", "clip_input")


def test_sv3d_diffusers_layout_matches_reference_frames(small_sv3d, tmp_path):
    for name, network in (("unet", small_sv3d.unet), ("vae", small_sv3d.vae), ("image_encoder", small_sv3d.clip)):
        network.save_pretrained(tmp_path / name)
    assert sample_four_steps(load_networks(tmp_path, torch.float32)) == approx_reference("sv3d")


@pytest.mark.parametrize(
    ("name", "build", "millions"),
    [
        ("triposr", lambda weights: [triposr.TripoSr(weights)], 419),
        ("instantmesh", lambda weights: [instantmesh.InstantMesh(select_prefix(weights, "lrm_generator."))], 313),
        ("sv3d", lambda weights: vars(load_original_networks(weights, torch.float16)).values(), 1525 + 84 + 632),
    ],
)
def test_full_size_checkpoint_keys_and_shapes_load(name, build, millions):
    networks = build(
        {key: torch.empty(shape, device="meta") for key, shape in seeded.read_reference(name)["full"].items()}
    )
    assert sum(parameter.numel() for network in networks for parameter in network.parameters()) / 1e6 == pytest.approx(
        millions, abs=1
    )


def test_coarse_to_fine_grid_matches_dense_grid_signs():
    planes = Triplane(torch.randn(3, 4, 6, 6, generator=torch.Generator().manual_seed(0)), ((0, 1), (0, 2), (2, 1)))

    def decode_sdf(features):
        return features.sum(dim=1, keepdim=True) + 2

    dense = planes.query_points(
        decode_sdf, np.indices((65,) * 3).reshape(3, -1).T / 32 - 1, "", discard_progress
    ).reshape((65,) * 3)
    assert 0.05 < (dense < 0).mean() < 0.5
    assert ((planes.evaluate_grid(decode_sdf, 65, 1, discard_progress) < 0) != (dense < 0)).mean() < 1e-4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("backbone.proj_in.bias"), "lacks 'proj_in.bias'"),
        (lambda weights: weights.update(spare=torch.ones(1)), "unknown tensor spare"),
        (lambda weights: weights.update({"backbone.norm.bias": torch.ones(3)}), "norm.bias has the shape"),
        (lambda weights: weights.update(code=print), "another model"),
    ],
)
def test_wrong_weights_are_refused_with_install_hint(add_model, change, cause):
    change(weights := seeded.generate_weights("triposr"))
    torch.save(weights, add_model("triposr"))
    with pytest.raises(ActrError, match=f"{cause}.*Download.*actr models fetch triposr"):
        load_pretrained("triposr", triposr.load_triposr)


def test_truncated_checkpoint_is_reported(add_model):
    path = add_model("instantmesh")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ActrError, match="truncated"):
        load_pretrained("instantmesh", instantmesh.load_instantmesh)


def test_deleted_checkpoint_is_reported(add_model):
    add_model("instantmesh").unlink()
    with pytest.raises(ActrError, match="is gone"):
        store.require_checkpoint("instantmesh")


def test_large_model_is_not_cached(add_model):
    add_model("triposr")
    assert load_pretrained("triposr", triposr.load_triposr) is not load_pretrained("triposr", triposr.load_triposr)
