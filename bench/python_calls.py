"""Measure what a call from Python adds to a run, on models that have almost nothing to compute.

Example: python bench/python_calls.py
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

BUILD = Path(__file__).resolve().parent.parent / "build"
sys.path.insert(0, str(BUILD / "python"))

import pliant  # noqa: E402

MOST_MICROSECONDS = 20
CALLS = 20_000
# Inputs and outputs: those of a classifier, a detector and SAM's decoder.
PORTS = ((1, 1), (1, 4), (6, 3))


def save_model(path: Path, inputs: int, outputs: int) -> Path:
    def ports(prefix: str, count: int) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(f"{prefix}{i}", TensorProto.FLOAT, [1, 2, 2, 2]) for i in range(count)]

    nodes = [helper.make_node("Sum", [f"x{i}" for i in range(inputs)], ["sum"])]
    nodes += [helper.make_node("LeakyRelu", ["sum"], [f"y{i}"], alpha=i / 8) for i in range(outputs)]
    graph = helper.make_graph(nodes, "tiny", ports("x", inputs), ports("y", outputs))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def native_microseconds(model: Path, device: str) -> float:
    """From C++, into outputs that exist already. So allocating them counts against Python."""
    command = [BUILD / "bin" / "pliant", "bench", model, "--device", device, "--threads", "1", "--json"]
    return 1000 * json.loads(subprocess.check_output([str(word) for word in command]))["median_ms"]


def python_microseconds(engine: pliant.Engine, inputs: dict[str, Any]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter_ns()
        engine.run(inputs)
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1000


def tensor_makers(device: str) -> dict[str, Callable[[], Any]]:
    makers: dict[str, Callable[[], Any]] = {}
    if device == "cpu":
        makers["NumPy"] = lambda: np.ones((1, 2, 2, 2), np.float32)
    if device != "cpu" or importlib.util.find_spec("torch"):
        import torch

        makers["PyTorch"] = lambda: torch.ones(1, 2, 2, 2, device=device)
    return makers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    device = parser.parse_args().device
    print("| Inputs | Outputs | Tensors | C++, µs | Python, µs | Added, µs |\n|---|---|---|---|---|---|")
    added = []
    with tempfile.TemporaryDirectory() as scratch:
        for inputs, outputs in PORTS:
            model = save_model(Path(scratch, f"{inputs}_{outputs}.onnx"), inputs, outputs)
            native, engine = native_microseconds(model, device), pliant.Engine(model, device, threads=1)
            for kind, make in tensor_makers(device).items():
                whole = python_microseconds(engine, {port.name: make() for port in engine.inputs})
                added.append(whole - native)
                print(f"| {inputs} | {outputs} | {kind} | {native:.1f} | {whole:.1f} | {added[-1]:.1f} |")
    return 0 if max(added) < MOST_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
