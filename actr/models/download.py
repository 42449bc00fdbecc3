"""Downloading a checkpoint into huggingface_hub's cache, with progress, cancellation and specific errors."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from actr.core.errors import ActrError
from actr.core.progress import Progress
from actr.core.registry.checkpoints import CHECKPOINTS

CONNECT_TIMEOUT_SECONDS = 3
_TOKEN_ADVICE = "Enter a token with read access in the add-on's preferences, or set HF_TOKEN"


class _ProgressBar:
    """The part of tqdm's interface that huggingface_hub calls, forwarded to a `Progress` callback."""

    def __init__(self, stage: str, total_bytes: int, progress: Progress) -> None:
        self._stage, self._total_bytes, self._progress = stage, max(total_bytes, 1), progress
        self._byte_count = 0
        self.callback_error: Exception | None = None

    def __call__(self, **options: Any) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, byte_count: int) -> None:
        self._byte_count += byte_count
        try:
            self._progress(self._stage, min(self._byte_count / self._total_bytes, 1))
        except Exception as error:
            self.callback_error = error
            raise


def remove_partial_downloads() -> None:
    """Delete the temporary files that killed downloads of our checkpoints left. The library never reuses them."""
    from huggingface_hub import constants

    cache_directory = Path(constants.HF_HUB_CACHE)
    for repository in filter(None, (spec.repository for spec in CHECKPOINTS.values())):
        directory_name = f"models--{repository.replace('/', '--')}"
        for path in (cache_directory / directory_name / "blobs").glob("*.*.incomplete"):
            # A running download holds this lock, and acquiring it then raises TimeoutError.
            lock_path = cache_directory / ".locks" / directory_name / f"{path.name.partition('.')[0]}.lock"
            with suppress(OSError), FileLock(lock_path, timeout=0):
                path.unlink()


def _describe_failure(name: str, error: Exception) -> str:
    from huggingface_hub import constants
    from huggingface_hub.errors import GatedRepoError, OfflineModeIsEnabled

    repository, status = CHECKPOINTS[name].repository, getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, GatedRepoError):
        return f"it is gated. Accept its terms at https://huggingface.co/{repository}. {_TOKEN_ADVICE}"
    if status == 401:
        return f"the access token is missing, wrong or expired (HTTP 401). {_TOKEN_ADVICE}"
    if status == 403:
        return (
            "access was refused (HTTP 403). A fine-grained token needs the permission to read public gated "
            "repositories; a proxy may also refuse it"
        )
    if status:
        return f"the server answered HTTP {status}. Try again later"
    if isinstance(error, OfflineModeIsEnabled):
        return "downloads are turned off. In Blender allow online access; in a shell unset HF_HUB_OFFLINE"
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError):
        return f"{error.filename or constants.HF_HUB_CACHE}: {error.strerror}"
    return f"huggingface.co cannot be reached ({type(error).__name__}). Check the connection"


def download_checkpoint(name: str, progress: Progress, token: str = "") -> Path:
    """Download the files of checkpoint `name`, and return the path of its weights.

    token: a huggingface.co access token, which is not stored. If empty, that of HF_TOKEN or `hf auth login` is used.
    """
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url

    spec = CHECKPOINTS[name]
    assert spec.repository is not None
    if not re.fullmatch(r"[!-~]*", token):
        raise ActrError("The access token has spaces or characters other than ASCII. Copy it again.")
    # Xet transfers run in native threads, where a progress callback cannot cancel them.
    constants.HF_HUB_DISABLE_XET = True
    remove_partial_downloads()
    stage, bar = f"Downloading {name} ({spec.size})", None
    progress(stage, 0)
    try:
        # Unlike the download, this request is not retried, so a missing connection is reported at once.
        timeouts: Any = (CONNECT_TIMEOUT_SECONDS, constants.HF_HUB_ETAG_TIMEOUT)
        url = hf_hub_url(spec.repository, spec.files[0], revision=spec.revision)
        bar = _ProgressBar(stage, get_hf_file_metadata(url, token or None, timeouts).size or 0, progress)
        options: dict[str, Any] = {"revision": spec.revision, "token": token or None, "tqdm_class": bar}
        paths = [hf_hub_download(spec.repository, file_name, **options) for file_name in spec.files]
    except Exception as error:
        if bar and error is bar.callback_error:
            raise
        raise ActrError(
            f"The model {name} ({spec.repository}) could not be downloaded: {_describe_failure(name, error)}. "
            f"A local copy can be used with `actr models add {name} PATH`."
        ) from error
    return Path(paths[0])
