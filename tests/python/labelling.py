"""Running `pliant label`, and asking it what its page asks."""

import http.client
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from urllib.parse import urlencode

from harness import PROGRAM


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Labeller:
    """A server on a free port, for as long as its `with` block lasts."""

    def __init__(self, folder, *words, port=0):
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        command = [PROGRAM, "label", folder, "--device", "cpu", *words, *([] if port is None else ["--port", port])]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=self.errors, text=True)
        address = re.search(r"http://127\.0\.0\.1:(\d+)", self.process.stdout.readline())
        assert address, self.log()
        self.url, self.port = address[0], int(address[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(timeout=60) == 0, self.log()
        self.process.stdout.close()
        self.errors.close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        with open(f"/proc/self/fd/{self.errors.fileno()}", errors="replace") as file:  # noqa: PTH123
            return file.read()

    def call(self, method, path, body=None, headers=None, status=200, **query):
        """With `status=None`, any will do."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            target = f"{path}?{urlencode(query, errors='surrogateescape')}" if query else path
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        finally:
            connection.close()
        assert status in (None, answer.status), answer.body
        return answer

    def read(self, picture):
        return self.call("GET", "/api/labels", picture=picture).json()

    def save(self, picture, shapes, version=None, status=200, **more):
        body = json.dumps({"shapes": shapes, "caption": "", "width": 64, "height": 48} | more)
        version = self.read(picture)["version"] if version is None else version
        return self.call("PUT", "/api/labels", body, status=status, picture=picture, version=version).json()


def shape(label, points, kind="polygon", group=None):
    """As the page sends it."""
    return {"label": label, "type": kind, "points": points, "group": group, "text": "", "rest": ""}


def write_labels(path, shapes, picture, size=(64, 48), **more):
    """A label file, as LabelMe writes it."""
    stored = [
        {"label": s["label"], "points": s["points"], "group_id": s["group"], "shape_type": s["type"], "flags": {}}
        for s in shapes
    ]
    content = {"version": "5.4.1", "flags": {}, "shapes": stored, "imagePath": picture, "imageData": None}
    content |= {"imageHeight": size[1], "imageWidth": size[0]} | more
    path.write_text(json.dumps(content, ensure_ascii=False, indent=2), encoding="utf-8")


def read_labels(path):
    return json.loads(path.read_text(encoding="utf-8"))
