"""Call one engine 10,000 times over 1,000 shapes from four threads, and watch its answers and its memory.

ONNX Runtime gives the right answers. Only numpy, onnx and onnxruntime are needed, and nothing is downloaded.
Example: python bench/soak.py --device cuda
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from soak_networks import NETWORKS, Network

TOLERANCES = {"fp32": 5e-4, "fp16": 1e-2}
# By this share of the calls, every shape has come and the bounded caches are full.
SETTLED = 0.3
MOST_GROWTH = 16e6
MEMORIES = ("resident", "heap", "device")
SHAPES = list(itertools.product((1, 2, 3), [3], range(16, 128), range(16, 64)))


def write_cases(network: Network, count: int, folder: Path) -> list[tuple[int, ...]]:
    """The model, and two sets of inputs and right outputs for each shape. Returns the shapes."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {network.text}')
    for name, shape in network.weights.items():
        terms = np.prod(shape[1:]) if len(shape) == 4 else shape[0]
        values = random.standard_normal(shape) / np.sqrt(terms)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(model, folder / "model.onnx")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    shapes: list[tuple[int, ...]] = [SHAPES[k] for k in random.choice(len(SHAPES), count, replace=False)]
    for (number, shape), take in itertools.product(enumerate(shapes), (0, 1)):
        # Exact in fp16, so that a choice made from an input is the same at any precision.
        x = random.standard_normal(shape).astype(np.float16).astype(np.float32)
        np.savez(folder / f"{number}-{take}-inputs.npz", x=x)
        np.savez(folder / f"{number}-{take}-outputs.npz", **dict(zip(names, session.run(None, {"x": x}), strict=True)))
    return shapes


def watch(command: list[str]) -> list[dict[str, float]]:
    """Prints the program's reports as they come."""
    print(f"{'calls':>8}{'seconds':>9}" + "".join(f"{name + ' MB':>13}" for name in MEMORIES) + f"{'difference':>12}")
    reports = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            report = json.loads(line)
            memories = "".join(f"{report[name] / 1e6:13.1f}" for name in MEMORIES)
            print(f"{report['calls']:8}{report['seconds']:9.1f}{memories}{report['worst']:12.1e}", flush=True)
            reports.append(report)
    return reports if process.returncode == 0 else []


def soak(network: Network, options: argparse.Namespace) -> list[str]:
    """Returns what went wrong."""
    precision = options.precision or ("fp16" if options.device.startswith("cuda") else "fp32")
    with tempfile.TemporaryDirectory() as folder:
        shapes = write_cases(network, options.shapes, Path(folder))
        counts = (options.shapes, options.calls, options.threads)
        reports = watch(
            [str(word) for word in (options.bin / "pliant_soak", folder, options.device, precision, *counts)]
        )
    if not reports:
        return ["the program failed"]
    last, faults = reports[-1], []
    if last["worst"] > TOLERANCES[precision]:
        faults.append(f"the answer at {shapes[int(last['worst_shape'])]} differs by {last['worst']:.1e}")
    settled = [report for report in reports if report["calls"] >= SETTLED * options.calls]
    for name in MEMORIES:
        # The peak, since by the last report some callers have ended and freed their memory.
        if (growth := max(report[name] for report in settled) - settled[0][name]) > MOST_GROWTH:
            faults.append(f"{name} memory grew by {growth / 1e6:.0f} MB after call {settled[0]['calls']}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=f"of {', '.join(NETWORKS)} (default: all)")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda or reference")
    parser.add_argument("--precision", choices=list(TOLERANCES), help="by default fp16 on CUDA and fp32 elsewhere")
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--shapes", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=4, help="callers; each call uses all the cores")
    parser.add_argument(
        "--bin", type=Path, default=Path(__file__).parents[1] / "build" / "bin", help="pliant's programs"
    )
    options = parser.parse_args()
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    if not 1 <= options.shapes <= len(SHAPES):
        parser.error(f"--shapes must be from 1 to {len(SHAPES)}")
    status = 0
    for name in options.networks or NETWORKS:
        print(f"\n{name}", flush=True)
        for fault in soak(NETWORKS[name], options):
            print(f"FAILED: {fault}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
