"""Hold each export in a folder that sweep_export.py filled to ONNX Runtime, at two shapes on one engine.

Example: python bench/sweep.py build/sweep --device cpu
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2}


def wanted_outputs(model: Path, inputs: list[Path]) -> list[dict[str, np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, dict(np.load(path))), strict=True)) for path in inputs]


def difference(got: np.ndarray, wanted: np.ndarray) -> float:
    """The largest error over the largest value."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        raise ValueError(f"an output is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}")
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def judge(model: Path, options: argparse.Namespace) -> tuple[bool, str]:
    architecture = model.stem.rpartition(".")[0]
    inputs = [model.with_name(f"{architecture}.{run}.npz") for run in (0, 1)]
    flags = ["--device", options.device, "--precision", options.precision]
    try:
        wanted = wanted_outputs(model, inputs)
    except Exception as error:
        return False, f"ONNX Runtime fails: {error}"
    with tempfile.TemporaryDirectory() as folder:
        command = [options.bin / "pliant", "run", model, *inputs, "-o", folder, *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            return False, f"pliant exits {done.returncode}: {done.stderr.strip()}"
        got = [dict(np.load(Path(folder) / path.name)) for path in inputs]
    try:
        worst = np.max(
            [difference(own[name], peer[name]) for own, peer in zip(got, wanted, strict=True) for name in peer]
        )
    except ValueError as error:
        return False, str(error)
    return bool(worst <= TOLERANCES[options.precision]), f"differs by {worst:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'timm.*' or '*.dynamo'")
    parser.add_argument("--bin", type=Path, default=Path(__file__).resolve().parents[1] / "build" / "bin")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--jobs", type=int, default=1, help="models to run at once")
    options = parser.parse_args()
    found = sorted(options.folder.glob("*.onnx"))
    models = [model for model in found if any(fnmatch(model.stem, pattern) for pattern in options.patterns)]
    if not models:
        parser.error(f"{options.folder} holds no such export; bench/sweep_export.py makes them")

    agreed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for model, (agrees, remark) in zip(models, pool.map(lambda model: judge(model, options), models), strict=True):
            print(f"{'ok  ' if agrees else 'FAIL'} {model.stem}: {remark}", flush=True)
            agreed += agrees
    print(f"{agreed} of {len(models)} exports agree")
    return 0 if agreed == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())
