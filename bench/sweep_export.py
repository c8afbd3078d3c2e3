"""Export the sweep's architectures with both of PyTorch's exporters. What the folder already holds is left alone.

Example: python bench/sweep_export.py build/sweep 'timm.*' --jobs 8
"""

import argparse
import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from exporting import export_all, write_onnx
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
    write_onnx(module, inputs, folder / f"{name}.{exporter}.onnx", **options)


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
    exports = {
        f"{name} by {exporter}": partial(export, name, exporter, options.folder)
        for name in names
        for exporter in EXPORTERS
        if not (options.folder / f"{name}.{exporter}.onnx").exists()
    }
    return 0 if export_all(exports, options.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
