"""Two boxes through EfficientViT-SAM give two masks from one decoder call, the same that two calls give.

Each box is a row of its own. On the axis of points, as [1, 4, 2], both would describe one object. There is no profile,
so the same model then takes 17 boxes. Without a checkpoint, the true L0 gets seeded weights, whose masks mean nothing.
It needs the packages in tests/python/requirements-full.txt.
"""

import argparse
import importlib
import json
import shlex
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from pycocotools import mask as coco

ROOT = Path(__file__).resolve().parents[1]
BOXES = [[127, 219, 592, 736], [235, 6, 431, 115]]
LEAST_IOU = 0.999


def save_seeded_l0(path: Path) -> Path:
    sys.path.append(str(ROOT / "tests" / "python"))
    *_, weights = importlib.import_module("sam_models").efficientvit_sam("l0")
    torch.save(weights, path)
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="your efficientvit_sam_*.pt")
    parser.add_argument("--picture", default=files("skimage") / "data" / "hubble_deep_field.jpg")
    parser.add_argument("--pliant", default=ROOT / "build" / "bin" / "pliant")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        model = options.model or save_seeded_l0(Path(folder) / "efficientvit_sam_l0.pt")

        def segment(boxes: list[list[int]]) -> list[dict[str, Any]]:
            words = [str(word) for word in ["segment", options.picture, "--model", model, "--boxes", boxes, "--json"]]
            print("$ pliant", shlex.join(words), flush=True)
            done = subprocess.run([options.pliant, *words, "-v"], stdout=subprocess.PIPE, check=True)
            return [mask["rle"] for mask in json.loads(done.stdout)["masks"]]

        together = segment(BOXES)
        alone = [mask for box in BOXES for mask in segment([box])]
        many = segment([[10 * i, 10 * i, 200 + 10 * i, 150 + 10 * i] for i in range(17)])

    overlaps = coco.iou(together, alone, [False] * len(alone))
    print(f"IoU with the box's own call: {overlaps[0, 0]:.4f} and {overlaps[1, 1]:.4f}")
    print(f"IoU with the other box's: {overlaps[0, 1]:.4f}; 17 boxes gave {len(many)} masks")
    return 0 if overlaps.diagonal().min() >= LEAST_IOU > overlaps[0, 1] else 1


if __name__ == "__main__":
    sys.exit(main())
