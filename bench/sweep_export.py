"""Export the sweep's architectures with both of PyTorch's exporters. What the folder already holds is left alone.

Example: python bench/sweep_export.py build/sweep 'timm.*' --jobs 8
"""

import argparse
import multiprocessing
import sys
import traceback
import warnings
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sweep_networks import ARCHITECTURES, Architecture, build, sample_inputs

EXPORTERS = ("torchscript", "dynamo")


def export_options(architecture: Architecture, exporter: str, inputs: dict[str, torch.Tensor]) -> dict[str, Any]:
    free = {
        name: {axis: size for axis, size in enumerate(axes.split()) if not size.isdigit()}
        for name, axes in architecture.inputs.items()
    }
    if exporter == "torchscript":
        return {"dynamo": False, "dynamic_axes": free, "opset_version": 17}
    shapes = torch.export.ShapesCollection()
    for name, tensor in inputs.items():
        shapes[tensor] = dict.fromkeys(free[name], torch.export.Dim.DYNAMIC)
    return {
        "dynamo": True,
        "dynamic_shapes": shapes,
        "external_data": False,
        "verbose": False,
        "optimize": architecture.optimises,
    }


def export(name: str, exporter: str, folder: Path) -> None:
    architecture = ARCHITECTURES[name]
    module = build(architecture)
    inputs = sample_inputs(architecture, 0)
    options = export_options(architecture, exporter, inputs)
    if exporter == "dynamo":
        options["dynamic_shapes"] = options["dynamic_shapes"].dynamic_shapes(module, tuple(inputs.values()))
    for run, tensors in enumerate([inputs, sample_inputs(architecture, 1)]):
        arrays: dict[str, Any] = {key: tensor.numpy() for key, tensor in tensors.items()}
        np.savez(folder / f"{name}.{run}.npz", **arrays)
    partial = folder / f"{name}.{exporter}.partial"
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # The tracer warns of every size that it reads.
        torch.onnx.export(module, tuple(inputs.values()), str(partial), input_names=list(inputs), **options)
    partial.rename(partial.with_suffix(".onnx"))


def try_export(name: str, exporter: str, folder: Path) -> bool:
    try:
        export(name, exporter, folder)
    except Exception:
        print(f"could not export {name} by {exporter}:\n{traceback.format_exc(limit=-3)}", file=sys.stderr, flush=True)
        return False
    print(f"exported {name} by {exporter}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of these names: {', '.join(ARCHITECTURES)}")
    parser.add_argument("--jobs", type=int, default=1, help="models to export at once")
    options = parser.parse_args()
    names = [name for name in ARCHITECTURES if any(fnmatch(name, pattern) for pattern in options.patterns)]
    if not names:
        parser.error(f"no architecture matches; they are {', '.join(ARCHITECTURES)}")

    options.folder.mkdir(parents=True, exist_ok=True)
    wanted = [(name, exporter, options.folder) for name in names for exporter in EXPORTERS]
    jobs = [job for job in wanted if not (options.folder / f"{job[0]}.{job[1]}.onnx").exists()]
    if options.jobs == 1:
        done = [try_export(*job) for job in jobs]
    else:
        with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
            done = pool.starmap(try_export, jobs, chunksize=1)
    return 0 if all(done) else 1


if __name__ == "__main__":
    sys.exit(main())
