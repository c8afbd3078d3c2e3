"""Write YOLOv3 with seeded weights, in darknet's format: python seeded_yolov3.py FOLDER

The network is the true one. Its weights are untrained, so the boxes that it finds mean nothing.
"""

import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

ANCHORS = [(10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326)]


@dataclass
class Convolution:
    name: str
    """As mmdetection calls it."""
    weight: Floats
    bias: Floats
    norm: list[Floats]
    """The batch norm's scale, mean and variance. Empty in a head."""


class SeededYoloV3:
    def __init__(self, classes: int = 80, width: int = 32, depths: tuple[int, ...] = (1, 2, 8, 8, 4)) -> None:
        self.classes = classes
        self.random = np.random.default_rng(0)
        self.sections: list[str] = []
        self.convolutions: list[Convolution] = []
        self.channels = 3

        self.convolve("backbone.conv1", width, 3, gain=2)
        stages = []
        for stage, depth in enumerate(depths, 1):
            name, channels = f"backbone.conv_res_block{stage}", width << stage
            self.convolve(f"{name}.conv", channels, 3, stride=2)
            for block in range(depth):
                self.convolve(f"{name}.res{block}.conv1", channels // 2, 1)
                self.convolve(f"{name}.res{block}.conv2", channels, 3, gain=0.2)
                self.add("shortcut", **{"from": -3}, activation="linear")
            stages.append((len(self.sections) - 1, channels))
        for level in range(3):
            self.add_level(level, *stages[-1 - level])

    def add_level(self, level: int, stage_end: int, channels: int) -> None:
        if level > 0:
            self.add("route", layers=-4)
            self.channels = channels
            self.convolve(f"neck.conv{level}", channels // 2, 1)
            self.add("upsample", stride=2)
            self.add("route", layers=f"-1, {stage_end}")
            self.channels += channels
        for index in range(1, 6):
            self.convolve(f"neck.detect{level + 1}.conv{index}", *((channels // 2, 1) if index % 2 else (channels, 3)))
        self.convolve(f"bbox_head.convs_bridge.{level}", channels, 3)
        self.predict(f"bbox_head.convs_pred.{level}")
        mask = ",".join(str(6 - 3 * level + anchor) for anchor in range(3))
        self.add("yolo", mask=mask, anchors=",  ".join(f"{w},{h}" for w, h in ANCHORS), classes=self.classes, num=9)

    def add(self, kind: str, **settings: object) -> None:
        self.sections.append(f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in settings.items()))

    def normal(self, shape: tuple[int, ...], deviation: float, mean: float = 0) -> Floats:
        return self.random.standard_normal(shape, np.float32) * np.float32(deviation) + np.float32(mean)

    def kernels(self, filters: int, size: int) -> Floats:
        """They keep the variance of what passes through, and have no mean, so that the picture still counts."""
        weight = self.normal((filters, self.channels, size, size), (2 / self.channels) ** 0.5 / size)
        return weight - weight.mean(axis=(1, 2, 3), keepdims=True, dtype=np.float32)

    def convolve(self, name: str, filters: int, size: int, stride: int = 1, gain: float = 1.15) -> None:
        self.add(
            "convolutional", batch_normalize=1, filters=filters, size=size, stride=stride, pad=1, activation="leaky"
        )
        norm = [self.normal((filters,), spread, mean) for mean, spread in ((gain, gain / 10), (0, 0.02), (1, 0.1))]
        self.convolutions.append(Convolution(name, self.kernels(filters, size), self.normal((filters,), 0.02), norm))
        self.channels = filters

    def predict(self, name: str) -> None:
        """Boxes stay near their anchors' sizes, and few of them are likely."""
        filters = 3 * (5 + self.classes)
        self.add("convolutional", filters=filters, size=1, stride=1, pad=1, activation="linear")
        gains = np.tile(np.array([2, 2, 0.4, 0.4, 3] + [3] * self.classes, np.float32), 3)
        bias = np.tile(np.array([0, 0, 0, 0, -3] + [-1] * self.classes, np.float32), 3)
        self.convolutions.append(Convolution(name, self.kernels(filters, 1) * gains[:, None, None, None], bias, []))

    def cfg(self, side: int = 608) -> str:
        return "\n".join([f"[net]\nwidth={side}\nheight={side}\nchannels=3\n", *self.sections])

    def weights(self) -> bytes:
        parts = [part for layer in self.convolutions for part in (layer.bias, *layer.norm, layer.weight)]
        return struct.pack("<3iq", 0, 2, 0, 0) + b"".join(part.tobytes() for part in parts)

    def save(self, folder: Path, side: int = 608) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "yolov3.cfg").write_text(self.cfg(side))
        (folder / "yolov3.weights").write_bytes(self.weights())
        return folder / "yolov3.weights"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(f"wrote {SeededYoloV3().save(Path(sys.argv[1]))}")
