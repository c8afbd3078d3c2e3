"""A Hugging Face hub on the loopback interface, with a second server as its file storage."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

MODEL_ID = "someone/tiny-sam"
COMMIT = "c0" * 20


def is_large(name):
    return name.endswith(".safetensors")


def etag(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        name = self.path.rsplit("/", 1)[1]
        stored = self.server is hub.storage
        hub.requests.append(SimpleNamespace(method=self.command, name=name, headers=self.headers, stored=stored))
        if hub.intercept(self, name):
            return
        if stored:
            self.send_stored(hub, hub.files[name])
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401)
        elif not self.path.startswith((f"/{MODEL_ID}/resolve/", "/api/resolve-cache/")):
            self.answer(404, {"X-Error-Code": "RepoNotFound"})
        elif name not in hub.files:
            self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        else:
            self.describe(hub, name, hub.files[name])

    do_HEAD = do_GET

    def describe(self, hub, name, content):
        facts = {"X-Repo-Commit": COMMIT, "X-Linked-ETag": f'"{etag(name, content)}"'}
        if is_large(name):
            self.answer(302, facts | {"X-Linked-Size": len(content), "Location": f"{address(hub.storage)}/{name}"})
        elif self.path.startswith("/api/"):
            self.answer(200, {"X-Repo-Commit": COMMIT, "ETag": f'W/"{etag(name, content)}"'}, content)
        else:
            self.answer(307, facts | {"Location": f"/api/resolve-cache/{name}"})

    def send_stored(self, hub, content):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.takes_ranges else 0
        headers = {"Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self.answer(206 if start else 200, headers, hub.spoil(content[start:]))


def address(server):
    return f"http://{server.server_address[0]}:{server.server_port}"


@contextmanager
def mock_hub(files):
    """Set `spoil` to change the stored bytes on their way out, and `intercept` to answer a request yourself."""
    front, storage = (ThreadingHTTPServer((host, 0), Handler) for host in ["127.0.0.1", "127.0.0.2"])
    hub = SimpleNamespace(files=files, endpoint=address(front), storage=storage, requests=[], token=None)
    hub.takes_ranges, hub.spoil, hub.intercept = True, lambda content: content, lambda handler, name: False
    for server in (front, storage):
        server.hub = hub
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield hub
    finally:
        for server in (front, storage):
            server.shutdown()
            server.server_close()
