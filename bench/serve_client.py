"""Starting `pliant serve`, and a client lean enough to measure it."""

import json
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from processes import Child

Arrays = dict[str, NDArray[Any]]
DATATYPES = {"float32": "FP32", "int64": "INT64"}
MODEL = "/v2/models/model"


@contextmanager
def serving(program: Path, model: Path, options: Sequence[object]) -> Iterator[tuple[Child, int]]:
    """The server and its HTTP port. The model's name is "model"."""
    ports = ["--http-port", 0, "--grpc-port", "off", "--metrics-port", "off"]
    with Child("pliant serve", [program, "serve", f"model={model}", *ports, *options, "--json"]) as server:
        yield server, int(server.ask(deadline=time.monotonic() + 300)["http"].rsplit(":", 1)[1])


def post(body: bytes, json_length: int) -> bytes:
    fields = f"Host: localhost\r\nContent-Length: {len(body)}\r\nInference-Header-Content-Length: {json_length}"
    return f"POST {MODEL}/infer HTTP/1.1\r\n{fields}\r\n\r\n".encode() + body


def inference(inputs: Arrays) -> bytes:
    """A whole HTTP request, with binary tensors both ways."""
    entries = [
        {
            "name": name,
            "shape": x.shape,
            "datatype": DATATYPES[x.dtype.name],
            "parameters": {"binary_data_size": x.nbytes},
        }
        for name, x in inputs.items()
    ]
    text = json.dumps({"inputs": entries, "parameters": {"binary_data_output": True}}).encode()
    return post(text + b"".join(x.tobytes() for x in inputs.values()), len(text))


def only_output(body: bytes) -> NDArray[np.float32]:
    document, length = json.JSONDecoder().raw_decode(body.decode("latin-1"))
    [output] = document["outputs"]
    return np.frombuffer(body[length:], np.float32).reshape(output["shape"])


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def ask(self, request: bytes) -> tuple[int, bytes]:
        """The status and the body."""
        self.socket.sendall(request)
        received = self._more()
        while b"\r\n\r\n" not in received:
            received += self._more()
        head, _, body = received.partition(b"\r\n\r\n")
        length = int(head.partition(b"Content-Length: ")[2].partition(b"\r")[0])
        while len(body) < length:
            body += self._more()
        return int(head[9:12]), body

    def statistics(self) -> dict[str, Any]:
        _, body = self.ask(f"GET {MODEL}/stats HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        counts: dict[str, Any] = json.loads(body)["model_stats"][0]
        return counts

    def _more(self) -> bytes:
        received = self.socket.recv(1 << 16)
        if not received:
            raise ConnectionError("the server hung up")
        return received
