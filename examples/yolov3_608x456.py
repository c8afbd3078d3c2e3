"""YOLOv3 takes a picture of 608 rows and 456 columns, which its layers cannot join: python yolov3_608x456.py [MODEL]

MODEL is your .weights file beside its .cfg, or your mmdetection checkpoint. Without it the weights are seeded.
`pliant` must be on the path.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from seeded_yolov3 import SeededYoloV3


def pliant(*words: object, status: int = 0) -> None:
    command = ["pliant", *map(str, words)]
    print("\n$", *command, flush=True)
    if subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode != status:
        sys.exit(1)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    model = sys.argv[1] if len(sys.argv) > 1 else SeededYoloV3().save(folder)
    engine, picture = folder / "yolov3.pliant", folder / "picture.png"
    blocks = np.random.default_rng(0).integers(0, 256, (16, 12, 3), np.uint8)
    Image.fromarray(blocks).resize((456, 608), Image.Resampling.NEAREST).save(picture)

    # There is no profile to write, and NMS is inside the engine.
    pliant("build", model, "-o", engine)
    # The refusal names the node, both sizes, the rule and the nearest widths.
    pliant("check", engine, "--shape", "1x3x608x456", status=1)
    # `detect` pads by itself, and gives boxes in the picture's own pixels.
    pliant("detect", picture, "--model", engine, "--size", 0, "--max-objects", 5, "-v")
