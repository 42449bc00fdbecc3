"""Reading checkpoints and loading networks from them strictly: no parameter is ever left at its random value."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from actr.core.errors import ActrError
from actr.core.registry.checkpoints import CHECKPOINTS, get_install_hint
from actr.models import store
from actr.models.device import get_device, summarize_error

Network = TypeVar("Network", bound=nn.Module)
Weights = dict[str, Tensor]
KeyRules = Mapping[str, str | Callable[[re.Match[str]], str] | None]

_cached_networks: dict[tuple[str, torch.dtype], tuple[tuple[str, str], nn.Module]] = {}
"""The small networks, each with its checkpoint's key and its device type, by name and dtype."""


@contextmanager
def report_checkpoint_errors(name: str) -> Iterator[None]:
    """Convert an error while checkpoint `name` is read into an `ActrError` that says how to get the right file."""
    try:
        yield
    except (ActrError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else summarize_error(error)
        raise ActrError(
            f"The file for {name} is truncated, or holds another model: {cause}. {get_install_hint(name)}."
        ) from error


def read_checkpoint(path: Path, state_key: str | None = None) -> Weights:
    """Return memory-mapped tensors. A pickle may hold only tensors, under `state_key` if that is given."""
    if path.suffix == ".safetensors":
        return load_file(path)
    loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    return dict(loaded[state_key] if state_key else loaded)


def select_prefix(weights: Mapping[str, Tensor], prefix: str) -> Weights:
    """Return the tensors whose keys start with `prefix`, without it. Raises `KeyError` if there are none."""
    selected = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
    if not selected:
        raise KeyError(f"{prefix}*")
    return selected


def rename_keys(weights: Mapping[str, Tensor], rules: KeyRules) -> Weights:
    """Apply each {pattern: replacement} of `rules`, in order, to every key. None drops the keys that match."""
    for pattern, replacement in rules.items():
        weights = {
            re.sub(pattern, replacement, key) if replacement is not None else key: value
            for key, value in weights.items()
            if replacement is not None or not re.search(pattern, key)
        }
    return dict(weights)


def count_layers(weights: Mapping[str, Tensor], prefix: str) -> int:
    """Return the number of distinct layer indices that follow `prefix`."""
    return len({key.partition(".")[0] for key in select_prefix(weights, prefix)})


def load_state_strict(
    build: Callable[[], Network],
    weights: Mapping[str, Tensor],
    dtype: torch.dtype = torch.float32,
    ignore_unexpected: bool = False,
) -> Network:
    """Return the frozen network from `build`, on the device of `weights`.

    A missing tensor or a wrong shape is an error, and so is an unexpected tensor unless `ignore_unexpected`.
    """
    with torch.device("meta"):
        network = build()
    expected = network.state_dict()
    if (unexpected := weights.keys() - expected.keys()) and not ignore_unexpected:
        raise ValueError(f"it has the unknown tensor {min(unexpected)}")
    for key in sorted(expected):
        if weights[key].shape != expected[key].shape:
            raise ValueError(f"{key} has the shape {tuple(weights[key].shape)}, not {tuple(expected[key].shape)}")
    converted = {key: weights[key].to(dtype) if weights[key].is_floating_point() else weights[key] for key in expected}
    network.load_state_dict(converted, assign=True)
    return network.eval().requires_grad_(False)


def load_transformers_model(class_name: str, directory: Path) -> nn.Module:
    """Return the frozen `transformers` model in `directory`. A missing tensor raises `KeyError`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = getattr(transformers, class_name).from_pretrained(directory, output_loading_info=True)
    if report["missing_keys"]:
        raise KeyError(min(report["missing_keys"]))
    return model.eval().requires_grad_(False)


def load_pretrained(name: str, load: Callable[[Path], nn.Module], dtype: torch.dtype = torch.float32) -> nn.Module:
    """Return checkpoint `name` on the current device. `load` takes the path of its weights.

    A small network is cached. A large one is freed with its caller's last reference.
    """
    checkpoint, device = store.require_checkpoint(name), get_device()
    # With the device in the key, a fallback to the CPU reads the file again: a failed GPU cannot return its tensors.
    key = checkpoint.key, device.type
    cached_key, network = _cached_networks.get((name, dtype), (None, None))
    if network is None or cached_key != key:
        with report_checkpoint_errors(name):
            network = load(checkpoint.path).to(dtype)
        if not CHECKPOINTS[name].is_large:
            _cached_networks[name, dtype] = key, network
    return network.to(device)


def release_gpu_memory() -> None:
    """Move the cached networks off a CUDA device, and return torch's unused GPU memory to the system."""
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # After a CUDA error, every later call raises it again.
            for _, network in _cached_networks.values():
                network.cpu()
            gc.collect()
            torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()
