"""A mock of huggingface.co's file endpoint, on the loopback address."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, authorization = self.server, self.headers.get("Authorization")
        hub.requests.append((self.path, authorization))
        status, headers = hub.refusal or (200, {})
        if hub.token and authorization != f"Bearer {hub.token}":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        revision, _, file_name = self.path.partition("/resolve/")[2].partition("/")
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT if revision == "main" else revision)
        self.send_header("ETag", hashlib.sha256(file_name.encode()).hexdigest())
        self.send_header("Content-Length", str(len(hub.content)))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub():
    """Yield a server whose every file is `content`. `token` gates it, and `refusal` is a (status, headers) pair."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        hub.content, hub.token, hub.refusal, hub.requests = bytes(1000), None, None, []
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
