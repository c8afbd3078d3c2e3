"""Time sorting, suppression, scans and recurrent layers at the sizes of detectors and text readers.

The peer is ONNX Runtime on the CPU, and PyTorch with torchvision on CUDA. Everything is fp32, and each median is of
whole calls. Example: python bench/routines.py --device cuda
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

RUNS = 30
Arrays = dict[str, np.ndarray]


@dataclass
class Case:
    op: str
    inputs: Arrays
    weights: Arrays
    output_types: Sequence[int]
    # Given the module torch and the inputs on the GPU, returns the call to time.
    in_torch: Callable[..., Callable[[], Any]]
    attributes: dict[str, Any] = field(default_factory=dict)

    def model(self) -> onnx.ModelProto:
        ports = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape) for name, x in self.inputs.items()
        ]
        outputs = [helper.make_tensor_value_info(f"y{k}", kind, None) for k, kind in enumerate(self.output_types)]
        node = helper.make_node(self.op, [*self.inputs, *self.weights], [y.name for y in outputs], **self.attributes)
        weights = [numpy_helper.from_array(value, name) for name, value in self.weights.items()]
        graph = helper.make_graph([node], "routine", ports, outputs, weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def uniform(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).random(shape, np.float32)


def top_k(count: int, k: int) -> Case:
    types = [onnx.TensorProto.FLOAT, onnx.TensorProto.INT64]
    return Case("TopK", {"x": uniform(1, count)}, {"k": np.array([k])}, types, lambda _, x: lambda: x.topk(k))


def suppression(count: int, classes: int, passing: float, most: int) -> Case:
    """Boxes of 20 to 120 pixels in a picture of 608, of whose scores the share `passing` is above the threshold."""
    boxes = uniform(1, count, 4) * np.array([608, 608, 100, 100], np.float32)
    boxes[..., 2:] += boxes[..., :2] + 20
    limits = {
        "most": np.array([most]),
        "iou": np.array([0.5], np.float32),
        "least": np.array([1 - passing], np.float32),
    }

    def in_torch(torch: Any, boxes: Any, scores: Any) -> Callable[[], Any]:
        from torchvision.ops import batched_nms, nms

        def by_class() -> Any:
            labels, numbers = torch.where(scores[0] > 1 - passing)
            return batched_nms(boxes[0, numbers], scores[0, labels, numbers], labels, 0.5)

        return by_class if classes > 1 else lambda: nms(boxes[0], scores[0, 0], 0.5)

    inputs = {"boxes": boxes, "scores": uniform(1, classes, count)}
    return Case("NonMaxSuppression", inputs, limits, [onnx.TensorProto.INT64], in_torch)


def lstm(steps: int, batch: int, units: int) -> Case:
    weights = {name: (uniform(2, 4 * units, units) - 0.5) / 8 for name in "wr"}

    def in_torch(torch: Any, x: Any) -> Callable[[], Any]:
        layer = torch.nn.LSTM(units, units, bidirectional=True).cuda().requires_grad_(False)
        return lambda: layer(x)

    attributes = {"hidden_size": units, "direction": "bidirectional"}
    return Case("LSTM", {"x": uniform(steps, batch, units)}, weights, [onnx.TensorProto.FLOAT], in_torch, attributes)


def running_sum(count: int) -> Case:
    inputs, weights = {"x": uniform(count)}, {"axis": np.array(0)}
    return Case("CumSum", inputs, weights, [onnx.TensorProto.FLOAT], lambda _, x: lambda: x.cumsum(0))


CASES: dict[str, Callable[[], Case]] = {
    "TopK, 1,000 of 200,000": lambda: top_k(200_000, 1000),
    "NMS, 5,000 boxes": lambda: suppression(5000, 1, 1, 5000),
    "NMS, 22,743 boxes by 80 classes, 0.2% pass": lambda: suppression(22_743, 80, 0.002, 200),
    "NMS, 22,743 boxes by 80 classes, all pass": lambda: suppression(22_743, 80, 1, 200),
    "CumSum, 1,000,000": lambda: running_sum(1_000_000),
    "LSTM both ways, 80 steps, 96 units": lambda: lstm(80, 1, 96),
    "LSTM both ways, 80 steps, 256 units": lambda: lstm(80, 1, 256),
    "LSTM both ways, 80 steps, 256 units, batch 32": lambda: lstm(80, 32, 256),
}


def time_pliant(case: Case, program: Path, device: str, folder: Path) -> dict[str, Any]:
    onnx.save(case.model(), folder / "model.onnx")
    command = [str(program), "bench", str(folder / "model.onnx"), "--device", device, "--precision", "fp32"]
    for name, array in case.inputs.items():
        np.save(folder / f"{name}.npy", array)
        command += ["--input", f"{name}={folder / name}.npy"]
    done = subprocess.run([*command, "--runs", str(RUNS), "--steps", "--json"], stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout))


def peer_call(case: Case, device: str) -> Callable[[], Any]:
    if device != "cuda":
        import onnxruntime

        session = onnxruntime.InferenceSession(case.model().SerializeToString(), providers=["CPUExecutionProvider"])
        return lambda: session.run(None, case.inputs)
    import torch

    torch.backends.cudnn.allow_tf32 = False
    call = case.in_torch(torch, *(torch.from_numpy(array).cuda() for array in case.inputs.values()))
    return lambda: (call(), torch.cuda.synchronize())


def median_ms(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(RUNS // 3):
        started = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--bin", type=Path, default=Path(__file__).resolve().parents[1] / "build" / "bin")
    parser.add_argument("--steps", action="store_true", help="show the time of each of pliant's steps")
    options = parser.parse_args()
    print("| Case | pliant, ms | Peer, ms |\n|---|---|---|")
    for name, make in CASES.items():
        case = make()
        with tempfile.TemporaryDirectory() as folder:
            measured = time_pliant(case, options.bin / "pliant", options.device, Path(folder))
        print(
            f"| {name} | {measured['median_ms']:.3f} | {median_ms(peer_call(case, options.device)):.3f} |", flush=True
        )
        for step in measured["steps"] if options.steps else []:
            print(f"    {step['ms']:.4f} {step['description']}")


if __name__ == "__main__":
    main()
