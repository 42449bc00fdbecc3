import os
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from actr.batch.process_pool import ServiceProcess
from actr.core.errors import ActrError

SERVICE_SOURCE = """
import os, threading

def handle_request(request):
    if request == "crash":
        os._exit(7)
    if request == "hang":
        threading.Event().wait()
    if request == "fail":
        raise KeyError("name")
    return os.getpid()
"""


@pytest.fixture
def service(tmp_path, monkeypatch):
    (tmp_path / "fake_service.py").write_text(SERVICE_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(ServiceProcess("fake_service", "Fake")) as process:
        yield process


def test_send_request_reports_exception_and_keeps_process(service):
    pid = service.send_request("pid", int)
    with pytest.raises(ActrError, match="KeyError"):
        service.send_request("fail", int)
    assert service.send_request("pid", int) == pid != os.getpid()


@pytest.mark.parametrize(
    ("command", "timeout", "message"), [("crash", None, "Fake crashed"), ("hang", 0.2, "Fake timed out after 0.2 s")]
)
def test_send_request_replaces_process_after_crash_or_timeout(service, command, timeout, message):
    pid = service.send_request("pid", int)
    with pytest.raises(ActrError, match=message):
        service.send_request(command, int, timeout)
    assert not psutil.pid_exists(pid)
    assert service.send_request("pid", int) != pid


def test_unguarded_script_runs_once_and_working_directory_is_not_imported(tmp_path):
    (tmp_path / "fake_service.py").write_text(SERVICE_SOURCE)
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "random.py").write_text("raise SystemExit('imported')")
    (tmp_path / "script.py").write_text(
        "from actr.batch.process_pool import ServiceProcess\n"
        "print('started', flush=True)\n"
        "service = ServiceProcess('fake_service', 'Fake')\n"
        "service.send_request('pid', int)\n"
        "service.close()\n"
    )
    command = [sys.executable, tmp_path / "script.py"]
    result = subprocess.run(command, cwd=tmp_path / "assets", capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("started\n", "")


def test_blender_service_loads_bpy_before_embreex():
    # On Windows, bpy cannot load once embreex's embree4.dll has.
    script = "import sys, actr.batch.blender_service; print('bpy' in sys.modules, 'embreex' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split()[:2] == ["True", "False"]
