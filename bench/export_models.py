"""Export the benchmark's models to ONNX, as their users do. Models that the folder already holds are left alone.

Example: python bench/export_models.py build/models resnet50 yolov3 --seeded
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import torch

import networks
from cases import SAM_CHECKPOINT
from exporting import export_all, write_onnx


@torch.no_grad()
def export(name: str, folder: Path, seeded: bool) -> None:
    network = networks.build(name, seeded)
    if seeded and network.whole_model is not None:
        network.whole_model.save_pretrained(folder / SAM_CHECKPOINT)
    options = {"output_names": network.outputs, "dynamic_axes": network.free_axes, "opset_version": 17, "dynamo": False}
    write_onnx(network.module, network.inputs, folder / f"{name}.onnx", **options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(networks.MAKERS)}")
    parser.add_argument("--seeded", action="store_true", help="seeded weights for all, which needs no network")
    parser.add_argument("--jobs", type=int, default=1, help="models to export at once")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in networks.MAKERS]:
        parser.error(f"no model is named {unknown[0]}; the models are {', '.join(networks.MAKERS)}")

    options.folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in options.names or networks.MAKERS if not (options.folder / f"{name}.onnx").exists()]
    exports = {name: partial(export, name, options.folder, options.seeded) for name in missing}
    return 0 if export_all(exports, options.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
