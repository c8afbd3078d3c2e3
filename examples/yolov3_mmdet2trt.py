"""mmdetection's YOLOv3 goes through mmdet2trt and inference_detector with no shape range. Only the import is pliant's.

Without a config and a checkpoint, the true network gets seeded weights, whose boxes mean nothing. It needs PyTorch.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from pliant import ShapeError
from pliant.mmdet import inference_detector, init_trt_model, mmdet2trt
from seeded_yolov3 import SeededYoloV3


def save_seeded(folder: Path) -> tuple[Path, Path]:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "python"))
    files = importlib.import_module("mmdetection_files")
    weights = {name: torch.from_numpy(array) for name, array in files.state_dict(SeededYoloV3(classes=3)).items()}
    torch.save({"state_dict": weights}, folder / "yolov3.pth")
    (folder / "yolov3.py").write_text(files.VERSION_2.replace("2 * 80", "608"), encoding="utf-8")
    return folder / "yolov3.py", folder / "yolov3.pth"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs=2, metavar=("CONFIG", "CHECKPOINT"), help="your own")
    parser.add_argument("--picture", help="by default, coloured blocks in 608 rows and 456 columns")
    options = parser.parse_args()
    blocks = np.random.default_rng(0).integers(0, 256, (16, 12, 3), np.uint8)
    picture = options.picture or blocks.repeat(38, 0).repeat(38, 1)

    with tempfile.TemporaryDirectory() as folder:
        config, checkpoint = options.files or save_seeded(Path(folder))
        trt_model = mmdet2trt(config, checkpoint, fp16_mode=True)
        torch.save(trt_model.state_dict(), f"{folder}/yolov3_trt.pth")
        trt_model = init_trt_model(f"{folder}/yolov3_trt.pth")

    count, boxes, scores, classes = inference_detector(trt_model, picture, config)
    print(f"{int(count)} objects; the best is of class {int(classes[0, 0])}, scores {scores[0, 0]:.3f}, and lies at")
    print([round(edge, 1) for edge in boxes[0, 0].tolist()])

    # The module itself takes every size that the layers can join, and explains the others.
    print("at 2x3x320x480:", [list(output.shape) for output in trt_model(torch.rand(2, 3, 320, 480))])
    try:
        trt_model(torch.rand(1, 3, 608, 456))
    except ShapeError as error:
        print(error)


if __name__ == "__main__":
    main()
