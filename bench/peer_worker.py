"""A peer behind the workers' protocol, which bench/README.md describes.

Usage: peer_worker.py onnxruntime|openvino FILE.onnx THREADS
       peer_worker.py compiled|frozen|eager|dynamic MODEL DEVICE PRECISION seeded|trained
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, Protocol

from cases import Arrays, load_arrays, save_arrays


class Peer(Protocol):
    load_seconds: float

    def run(self, inputs: Arrays) -> Arrays:
        """Gets ready for these inputs, and returns their outputs."""

    def once(self) -> float:
        """Runs the latest inputs again, and returns the milliseconds taken."""


class OnnxPeer:
    """ONNX Runtime or OpenVINO, in fp32 on the CPU."""

    def __init__(self, name: str, path: str, threads: str) -> None:
        self._inputs: Arrays = {}
        if name == "onnxruntime":
            self._load_onnxruntime(path, int(threads))
        else:
            self._load_openvino(path, int(threads))

    def _load_onnxruntime(self, path: str, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        start = time.perf_counter()
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.load_seconds = time.perf_counter() - start
        names = [output.name for output in session.get_outputs()]
        self._call = lambda: dict(zip(names, session.run(None, self._inputs), strict=True))

    def _load_openvino(self, path: str, threads: int) -> None:
        # Importing OpenVINO reports to Intel, unless this module is missing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        start = time.perf_counter()
        model = openvino.Core().compile_model(path, "CPU", options)
        self.load_seconds = time.perf_counter() - start
        self._call = lambda: {name: array for port, array in model(self._inputs).items() for name in port.names}

    def run(self, inputs: Arrays) -> Arrays:
        self._inputs = inputs
        return self._call()

    def once(self) -> float:
        start = time.perf_counter()
        self._call()
        return 1e3 * (time.perf_counter() - start)


def open_peer(name: str, *arguments: str) -> Peer:
    if name in ("onnxruntime", "openvino"):
        return OnnxPeer(name, *arguments)
    from torch_peer import TorchPeer

    return TorchPeer(name, *arguments)


def answer(peer: Any, verb: str, first: str, second: str = "") -> dict[str, Any]:
    if verb == "run":
        save_arrays(Path(second), peer.run(load_arrays(Path(first))))
        return {}
    if verb == "stream":
        return {"ms": peer.stream(load_arrays(Path(first)))}
    times: list[float] = []
    end = time.perf_counter() + float(second)
    while len(times) < int(first) or time.perf_counter() < end:
        times.append(peer.once())
    return {"ms": times}


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for a reply.
    peer = open_peer(*sys.argv[1:])
    print(json.dumps({"load_s": peer.load_seconds}), file=replies, flush=True)
    for request in sys.stdin:
        print(json.dumps(answer(peer, *request.rstrip("\n").split("\t"))), file=replies, flush=True)


if __name__ == "__main__":
    main()
