"""Starting `pliant serve` on free loopback ports, asking it over HTTP, and small models to serve."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import numpy as np
import onnx.parser
from onnx import numpy_helper

from harness import PROGRAM, assert_same, onnxruntime_outputs, save_model

FREE_PORTS = ["--http-port", 0, "--grpc-port", 0, "--metrics-port", 0]
LENGTH = "Inference-Header-Content-Length"
KINDS = {"f": "FP", "i": "INT", "u": "UINT"}
DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{KINDS[dtype.kind]}{8 * dtype.itemsize}": dtype
    for dtype in map(np.dtype, "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split())
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body[: int(self.headers.get(LENGTH, len(self.body)))])

    def error(self, status=400):
        assert self.status == status, self.body
        return self.json()["error"]

    def outputs(self):
        assert self.status == 200, self.body
        arrays, offset = {}, int(self.headers.get(LENGTH, 0))
        for output in self.json()["outputs"]:
            dtype = DTYPES[output["datatype"]]
            if "data" in output:
                array = np.array(output["data"], dtype)
            else:
                size = output["parameters"]["binary_data_size"]
                array, offset = np.frombuffer(self.body[offset : offset + size], dtype), offset + size
            arrays[output["name"]] = array.reshape(output["shape"])
        return arrays


def encode(inputs, binary=True, **fields):
    """The body and the headers of an inference."""
    entries = [{"name": name, "shape": x.shape, "datatype": DATATYPES[x.dtype]} for name, x in inputs.items()]
    for entry, x in zip(entries, inputs.values(), strict=True):
        entry |= {"parameters": {"binary_data_size": x.nbytes}} if binary else {"data": x.ravel().tolist()}
    text = json.dumps({"inputs": entries, "parameters": {"binary_data_output": binary}} | fields).encode()
    return (text + b"".join(x.tobytes() for x in inputs.values()), {LENGTH: str(len(text))}) if binary else (text, {})


class Server:
    """A context manager. On leaving it, the server must stop cleanly."""

    def __init__(self, *words, env=None):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until the exit)
        command = [str(word) for word in (PROGRAM, "serve", *words, *FREE_PORTS, "--precision", "fp32", "--json")]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log, env=os.environ | (env or {}))
        line = self.process.stdout.readline()
        assert line, self.log()
        self.url, self.grpc, self.metrics_url = json.loads(line).values()
        self.port = urlsplit(self.url).port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process, self._log:
            self.process.terminate()
            try:
                assert self.process.wait(30) == 0, self.log()
            finally:
                self.process.kill()

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def request(self, method, path, body=None, headers=None, port=None):
        connection = http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=60)
        try:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=b"", headers=None):
        return self.request("POST", path, body, headers)

    def infer(self, model, inputs, binary=True, **fields):
        return self.post(f"/v2/models/{quote(model)}/infer", *encode(inputs, binary, **fields))

    def infer_at_once(self, model, input_sets):
        with ThreadPoolExecutor(len(input_sets)) as pool:
            return list(pool.map(lambda inputs: self.infer(model, inputs), input_sets))

    def statistics(self, model):
        return self.get(f"/v2/models/{model}/stats").json()["model_stats"][-1]

    def metrics(self, headers=None):
        return self.request("GET", "/metrics", None, headers, urlsplit(self.metrics_url).port)

    def index(self):
        return {entry["name"]: entry for entry in self.post("/v2/repository/index").json()}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parsed(text, **weights):
    """A model from a graph in ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> graph {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def scaling(factor=2):
    return parsed("(float[n, 3] x) => (float[n, 3] y) { y = Mul(x, factor) }", factor=np.float32(factor))


def look_up():
    """An index above 9 is a fault that only a run finds."""
    return parsed("(int64[n, k] at) => (float[n, k, 3] y) { y = Gather(table, at) }", table=normal(10, 3))


def add_model(repository, name, model, config=None, version=1):
    (repository / name / str(version)).mkdir(parents=True, exist_ok=True)
    if config is not None:
        (repository / name / "config.pbtxt").write_bytes(config.encode())
    return save_model(model, repository / name / str(version) / "model.onnx")


def assert_all_right(model, input_sets, replies):
    for reply, wanted in zip(replies, onnxruntime_outputs(model, input_sets), strict=True):
        assert_same(reply.outputs(), wanted)
