"""A real Triton server with pliant's backend, on a loopback port, and a client of its HTTP protocol."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np

from harness import PROGRAM, ROOT

DEPS = Path(os.environ.get("PLIANT_DEPS_DIR", ROOT / "build" / "deps"))
SERVER = Path(os.environ.get("PLIANT_TRITON", DEPS / "triton" / "pytriton" / "tritonserver" / "bin" / "tritonserver"))
TYPES = {"BOOL": "bool", "UINT8": "uint8", "INT32": "int32", "INT64": "int64", "FP16": "float16", "FP32": "float32"}


class RefusedError(Exception):
    pass


class Triton:
    def __init__(self, port, log):
        self.port, self.log = port, log

    def call(self, route, body=None, headers=None):
        """The answer's JSON, and the bytes after it. Raises RefusedError, with the status first, for any but 200."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", f"/v2/{route}", body, headers or {})
            response = connection.getresponse()
            content = response.read()
        length = int(response.headers.get("Inference-Header-Content-Length", len(content)))
        answer = json.loads(content[:length] or "{}")
        if response.status != 200:
            raise RefusedError(f"{response.status}: {answer.get('error')}")
        return answer, content[length:]

    def infer(self, model, inputs, outputs=()):
        names = {numpy: triton for triton, numpy in TYPES.items()}
        request = {"parameters": {"binary_data_output": True}, "inputs": []}
        for name, array in inputs.items():
            entry = {"name": name, "shape": array.shape, "datatype": names[array.dtype.name]}
            request["inputs"].append(entry | {"parameters": {"binary_data_size": array.nbytes}})
        if outputs:
            request["outputs"] = [{"name": name, "parameters": {"binary_data": True}} for name in outputs]
        head = json.dumps(request).encode()
        body = head + b"".join(array.tobytes() for array in inputs.values())
        answer, rest = self.call(f"models/{model}/infer", body, {"Inference-Header-Content-Length": len(head)})
        results = {}
        for entry in answer["outputs"]:
            size = entry["parameters"]["binary_data_size"]
            results[entry["name"]] = np.frombuffer(rest[:size], TYPES[entry["datatype"]]).reshape(entry["shape"])
            rest = rest[size:]
        return results

    def is_live(self):
        """The server logs its start a moment before it listens, so only asking can tell."""
        try:
            self.call("health/live")
        except (ConnectionError, RefusedError):
            return False
        return True

    def load(self, model):
        self.call(f"repository/models/{model}/load", b"{}")

    def statistics(self, model):
        return self.call(f"models/{model}/stats")[0]["model_stats"][0]


@contextlib.contextmanager
def running(folder, *options):
    """Serves `folder`/models. On leaving, the server must stop cleanly."""
    (folder / "models").mkdir(exist_ok=True)
    (folder / "backends").mkdir()
    (folder / "backends" / "pliant").symlink_to(PROGRAM.parents[1] / "lib")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        triton = Triton(spare.getsockname()[1], folder / "triton.log")
    command = [SERVER, f"--model-repository={folder}/models", f"--backend-directory={folder}/backends", *options]
    command += ["--http-address=127.0.0.1", f"--http-port={triton.port}", "--allow-grpc=false", "--allow-metrics=false"]
    command += ["--model-control-mode=explicit", "--http-thread-count=16"]
    with triton.log.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 60
            while not triton.is_live():
                assert server.poll() is None and time.monotonic() < deadline, triton.log.read_text()
                time.sleep(0.05)
            yield triton
            server.terminate()
            assert server.wait(60) == 0, triton.log.read_text()
        finally:
            server.kill()
