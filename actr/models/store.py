"""Where each checkpoint is on this machine: registered by the user, or in the hub's cache. Imports no torch."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from platformdirs import user_config_path

from actr.core.errors import ActrError, require_choice
from actr.core.io.atomic import write_atomically
from actr.core.io.hashing import get_code_revision, hash_values
from actr.core.progress import Progress, discard_progress
from actr.core.registry.backends import PREDICTORS
from actr.core.registry.checkpoints import CHECKPOINTS, get_install_hint
from actr.core.runtime.environment import HOME_VARIABLE, get_home_directory
from actr.models.download import download_checkpoint

CUSTOM_WEIGHTS_NAME = "shape.safetensors"
REGISTRY_NAME = "models.json"
_MODEL_SUFFIXES = {".safetensors", ".bin", ".ckpt", ".pt", ".pth", ".json"}
_TRANSFORMERS_WEIGHTS_NAMES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


@dataclass(frozen=True)
class LocalCheckpoint:
    path: Path
    origin: str
    """For a result's provenance, which names no directory of this machine."""
    python: str | None = None
    """The interpreter of a source checkout, which runs in its own process."""

    def _list_files(self) -> list[Path]:
        if self.python:
            return [self.path]
        if self.path.is_dir():
            return sorted(path for path in self.path.rglob("*") if path.suffix in _MODEL_SUFFIXES)
        if self.path.name in _TRANSFORMERS_WEIGHTS_NAMES:  # Its configuration and shards lie beside it.
            return sorted(path for path in self.path.parent.iterdir() if path.suffix in _MODEL_SUFFIXES)
        return [self.path]

    @property
    def key(self) -> str:
        """Changes with any weight or configuration file, by its size and modification time."""
        statuses = ((path, path.stat()) for path in self._list_files() if path.exists())
        return hash_values(self.python, *((str(path), status.st_size, status.st_mtime_ns) for path, status in statuses))


def _find_flatpak_host_directory(variable: str, default_name: str) -> Path | None:
    """Return the host's value of an XDG `variable` inside Flatpak, which points it at a directory of the app's own."""
    if "FLATPAK_ID" not in os.environ:
        return None
    return Path(os.environ.get(f"HOST_{variable}") or Path.home() / default_name)


def _get_registry_path() -> Path:
    if home := os.environ.get(HOME_VARIABLE):
        return Path(home) / REGISTRY_NAME
    host_directory = _find_flatpak_host_directory("XDG_CONFIG_HOME", ".config")
    if host_directory and (host_path := host_directory / "actr" / REGISTRY_NAME).exists():
        return host_path
    return user_config_path("actr", appauthor=False) / REGISTRY_NAME


def read_registry() -> dict[str, LocalCheckpoint]:
    """Return the checkpoints that the user added, by name."""
    if not (registry_path := _get_registry_path()).exists():
        return {}
    try:
        return {
            name: LocalCheckpoint(path := Path(entry["path"]), f"the local {path.name}", entry.get("python"))
            for name, entry in json.loads(registry_path.read_bytes()).items()
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ActrError(f"{registry_path} is damaged. Delete it, and add the models again.") from error


def _write_registry(checkpoints: dict[str, LocalCheckpoint]) -> None:
    entries = {name: {"path": str(entry.path), "python": entry.python} for name, entry in checkpoints.items()}
    write_atomically(_get_registry_path(), json.dumps(entries, indent=1).encode())


def add_model(name: str, path: Path, python: Path | None = None) -> None:
    """Register `path` as `name`. A name that is not in `CHECKPOINTS` is for a directory from `actr train`."""
    if not path.exists():
        raise ActrError(f"{path} does not exist.")
    if name not in CHECKPOINTS:
        if name in PREDICTORS or not re.fullmatch(r"[\w.-]{1,40}", name):
            raise ActrError(f"{name[:40]!r} cannot name a model. Use other letters, digits, dots and dashes.")
        if not (path / CUSTOM_WEIGHTS_NAME).is_file():
            raise ActrError(
                f"{path} is not a directory that `actr train` wrote, and {name} is none of: {', '.join(CHECKPOINTS)}."
            )
    elif package := CHECKPOINTS[name].source_package:
        if not (path / package).is_dir():
            raise ActrError(f"{path} has no directory {package}. Give the directory of a {name} checkout.")
        if python is None or not python.is_file():
            raise ActrError(f"Give with --python the Python executable that {name} runs in, not {python or 'none'}.")
    # Links are not followed: a virtual environment's Python is one, and so is each file in the hub's cache.
    entry = LocalCheckpoint(Path(os.path.abspath(path)), "", os.path.abspath(python) if python else None)
    _write_registry(read_registry() | {name: entry})


def remove_model(name: str) -> None:
    """Unregister `name`. No weights are deleted."""
    checkpoints = read_registry()
    require_choice("added model", name, checkpoints)
    del checkpoints[name]
    _write_registry(checkpoints)


def _find_cached_checkpoint(name: str) -> LocalCheckpoint | None:
    spec = CHECKPOINTS[name]
    if spec.repository is None:
        return None
    from huggingface_hub import try_to_load_from_cache

    host_directory = _find_flatpak_host_directory("XDG_CACHE_HOME", ".cache")
    for cache_directory in (None, host_directory / "huggingface" / "hub") if host_directory else (None,):
        paths = [try_to_load_from_cache(spec.repository, file, cache_directory, spec.revision) for file in spec.files]
        if all(isinstance(path, str) for path in paths):
            return LocalCheckpoint(Path(str(paths[0])), spec.repository)
    return None


def find_checkpoint(name: str) -> LocalCheckpoint | None:
    """Return published checkpoint `name` if it is on this machine. This never uses the network."""
    if (added := read_registry().get(name)) is None:
        return _find_cached_checkpoint(name)
    for file_name in (CHECKPOINTS[name].files[0], *_TRANSFORMERS_WEIGHTS_NAMES):
        if added.python is None and (added.path / file_name).is_file():
            return replace(added, path=added.path / file_name)
    return added if added.path.exists() else None


def fetch_checkpoint(name: str, progress: Progress = discard_progress, token: str = "") -> LocalCheckpoint:
    """Return `name` from the hub's cache, after downloading it if need be. `token` is for a gated model."""
    require_choice("model", name, CHECKPOINTS)
    if (repository := CHECKPOINTS[name].repository) is None:
        raise ActrError(f"{name} is not on a model hub. {get_install_hint(name)}.")
    return _find_cached_checkpoint(name) or LocalCheckpoint(download_checkpoint(name, progress, token), repository)


def require_checkpoint(name: str, progress: Progress = discard_progress) -> LocalCheckpoint:
    """Return published checkpoint `name`. A small one is downloaded; a missing large one raises `ActrError`."""
    if checkpoint := find_checkpoint(name):
        return checkpoint
    if name in read_registry():
        raise ActrError(f"The {name} that was added is gone. Add it again, or run `actr models remove {name}`.")
    if not CHECKPOINTS[name].is_downloaded_on_demand:
        raise ActrError(f"The model {name} is not on the worker's machine. {get_install_hint(name)}.")
    return fetch_checkpoint(name, progress)


def list_custom_models() -> dict[str, LocalCheckpoint]:
    """Return the directories from `actr train` that the user added."""
    return {name: checkpoint for name, checkpoint in read_registry().items() if name not in CHECKPOINTS}


def list_available_models() -> tuple[str, ...]:
    return (*filter(find_checkpoint, CHECKPOINTS), *list_custom_models())


SelfTestStatus = Literal["passed", "trusted"]


def _get_status_path(name: str, checkpoint: LocalCheckpoint, status: SelfTestStatus) -> Path:
    """A pass holds for this code and these weights. The user's trust holds for the weights."""
    key = hash_values(checkpoint.key, get_code_revision() if status == "passed" else "")
    return get_home_directory() / "self-tests" / f"{name}-{key}.{status}"


def has_self_test_status(name: str, checkpoint: LocalCheckpoint, status: SelfTestStatus) -> bool:
    return _get_status_path(name, checkpoint, status).exists()


def record_self_test_pass(name: str, checkpoint: LocalCheckpoint) -> None:
    with suppress(OSError):  # With a read-only home directory, the test runs again next time.
        write_atomically(_get_status_path(name, checkpoint, "passed"), b"")


def trust_model(name: str) -> None:
    """Let jobs use the current weights of `name` without a self-test. Their results say so."""
    require_choice("model", name, CHECKPOINTS)
    write_atomically(_get_status_path(name, require_checkpoint(name), "trusted"), b"")
