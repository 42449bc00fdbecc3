import socket
import time

import pytest
from filelock import FileLock
from huggingface_hub import constants

from actr.core.errors import ActrError, Cancelled
from actr.core.registry.checkpoints import CHECKPOINTS
from actr.models import store
from actr.models.download import remove_partial_downloads
from support.hub import serve_hub


def set_endpoint(monkeypatch, url):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 250)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
    with serve_hub() as server:
        set_endpoint(monkeypatch, server.url)
        yield server


def test_download_reports_fraction_of_bytes(hub):
    fractions = []
    checkpoint = store.fetch_checkpoint("triposr", lambda _, fraction: fractions.append(fraction))
    assert fractions == [0, 0.25, 0.5, 0.75, 1]
    assert checkpoint == store.find_checkpoint("triposr")
    assert checkpoint.path.read_bytes() == hub.content


def test_download_requests_pinned_revision(hub):
    store.fetch_checkpoint("dinov2")
    assert {path.split("/")[4] for path, _ in hub.requests} == {CHECKPOINTS["dinov2"].revision}
    assert store.find_checkpoint("dinov2")


def test_cancelled_download_leaves_no_data(tmp_path):
    def cancel_halfway(stage, fraction):
        if fraction >= 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        store.fetch_checkpoint("triposr", cancel_halfway)
    assert not list(tmp_path.glob("*/blobs/*"))


def test_partial_files_are_removed_unless_their_download_is_running(tmp_path):
    (blobs := tmp_path / "models--stabilityai--TripoSR" / "blobs").mkdir(parents=True)
    for name in ("killed.0a1b2c3d.incomplete", "running.0a1b2c3d.incomplete", "complete"):
        (blobs / name).touch()
    with FileLock(tmp_path / ".locks" / blobs.parent.name / "running.lock"):
        remove_partial_downloads()
    assert {path.name for path in blobs.iterdir()} == {"running.0a1b2c3d.incomplete", "complete"}


def test_gated_model_needs_token(hub):
    hub.token = "hf_right"
    with pytest.raises(ActrError, match="Accept its terms") as error:
        store.fetch_checkpoint("sv3d", token="hf_wrong")
    assert "hf_wrong" not in str(error.value)
    assert store.fetch_checkpoint("sv3d", token="hf_right").path.exists()


@pytest.mark.parametrize(("status", "cause"), [(401, "wrong or expired"), (403, "fine-grained"), (503, "HTTP 503")])
def test_http_refusal_names_its_cause(hub, status, cause):
    hub.refusal = status, {}
    with pytest.raises(ActrError, match=cause):
        store.fetch_checkpoint("triposr")


def test_unreachable_hub_fails_without_retries(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed_server:
        set_endpoint(monkeypatch, f"http://127.0.0.1:{closed_server.getsockname()[1]}")
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail(f"waited {seconds} s to retry"))
    with pytest.raises(ActrError, match="cannot be reached"):
        store.require_checkpoint("dinov2")


def test_offline_mode_sends_no_request(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ActrError, match="allow online access"):
        store.require_checkpoint("dinov2")
    assert not hub.requests


def test_flatpak_finds_checkpoint_in_host_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "host" / "huggingface" / "hub"))
    expected = store.fetch_checkpoint("triposr")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "sandbox"))
    assert store.find_checkpoint("triposr") is None
    monkeypatch.setenv("FLATPAK_ID", "org.blender.Blender")
    monkeypatch.setenv("HOST_XDG_CACHE_HOME", str(tmp_path / "host"))
    assert store.find_checkpoint("triposr") == expected
