"""What the benchmark runs: the shapes of each model, their inputs, and how two sets of outputs are compared."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shapes = dict[str, tuple[int, ...]]
Arrays = dict[str, NDArray[Any]]

SAM_CHECKPOINT = "sam_checkpoint"
"""The folder, beside the exports, that holds the checkpoint behind a seeded sam_encoder.onnx."""

EXACT = "exact:"
"""A peer that rounds to fp16 gives its model's fp32 outputs too, under names that start with this."""

TOLERANCES = {"fp32": 5e-4, "fp16": 1e-2}
"""The largest error allowed in an output, as a fraction of its largest value."""


@dataclass(frozen=True)
class Case:
    model: str
    shapes: Shapes


def pictures(name: str, *sizes: tuple[int, int, int]) -> list[Shapes]:
    return [{name: (batch, 3, height, width)} for batch, height, width in sizes]


def batches(side: int) -> list[Shapes]:
    return pictures("pixel_values", *((batch, side, side) for batch in (1, 3, 2)))


def boxes(count: int) -> Shapes:
    return {"image_embeddings": (1, 256, 64, 64), "input_boxes": (1, count, 4)}


def captions(batch: int, tokens: int, patches: int) -> Shapes:
    return {"input_ids": (batch, tokens), "image_embeds": (batch, patches, 1024)}


TIMED = {
    "resnet50_1": Case("resnet50", {"input": (1, 3, 224, 224)}),
    "resnet50_32": Case("resnet50", {"input": (32, 3, 224, 224)}),
    "yolov3_1": Case("yolov3", {"input": (1, 3, 608, 608)}),
    "yolov3_8": Case("yolov3", {"input": (8, 3, 608, 608)}),
    "sam_b_1": Case("sam_encoder", {"pixel_values": (1, 3, 1024, 1024)}),
    "slimsam_1": Case("slimsam_encoder", {"pixel_values": (1, 3, 1024, 1024)}),
    "sam_decoder_1": Case("sam_decoder", boxes(1)),
    "sam_decoder_2": Case("sam_decoder", boxes(2)),
    "sam_decoder_64": Case("sam_decoder", boxes(64)),
    "efficientvit_l1_1": Case("efficientvit_l1", {"input": (1, 3, 512, 512)}),
    "faster_rcnn_1": Case("faster_rcnn", {"image": (3, 480, 640)}),
    "detr_1": Case("detr", {"pixel_values": (1, 3, 480, 640)}),
    "blip_large_vision_1": Case("blip_vision", {"pixel_values": (1, 3, 384, 384)}),
    "vit_b16_1": Case("vit_b16", {"input": (1, 3, 224, 224)}),
    "swin_t_1": Case("swin_t", {"input": (1, 3, 224, 224)}),
    "convnext_t_1": Case("convnext_t", {"input": (1, 3, 224, 224)}),
}
ON_THE_GPU = [name for name in TIMED if name not in ("sam_decoder_2", "faster_rcnn_1")]
ON_THE_CPU = [
    "resnet50_1",
    "yolov3_1",
    "sam_b_1",
    "slimsam_1",
    "sam_decoder_2",
    "efficientvit_l1_1",
    "faster_rcnn_1",
    "detr_1",
    "blip_large_vision_1",
]

CHECKED = {
    "sam_encoder": batches(1024),
    "blip_vision": batches(384),
    "slimsam_encoder": batches(1024),
    "resnet50": pictures("input", (1, 224, 224), (3, 161, 287), (2, 64, 33)),
    "yolov3": pictures("input", (1, 608, 608), (1, 320, 473), (2, 96, 160)),
    "efficientvit_l1": pictures("input", (1, 512, 512), (1, 225, 351), (2, 128, 96)),
    "detr": pictures("pixel_values", (1, 480, 640), (1, 333, 250), (2, 128, 161)),
    "sam_decoder": [boxes(1), boxes(17), boxes(2)],
    "blip_decoder": [captions(2, 5, 577), captions(1, 1, 577), captions(3, 19, 101)],
}
"""Three shapes of each model, for the accuracy check."""


def make_inputs(shapes: Shapes, seed: int = 0) -> Arrays:
    """Inputs in the ranges that the models were exported with."""
    random = np.random.default_rng(seed)

    def make(name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if name == "input_ids":
            return random.integers(1000, 9000, shape)
        if name == "input_boxes":  # Whole pixels, which a peer's cast to fp16 leaves exact.
            return random.integers(0, 1000, shape).astype(np.float32)
        if name == "image":  # Patches of colour, which give a detector something to tell apart.
            patches = random.random((3, shape[1] // 16 + 1, shape[2] // 16 + 1), np.float32)
            return patches.repeat(16, 1).repeat(16, 2)[:, : shape[1], : shape[2]].copy()
        return random.standard_normal(shape, np.float32)

    return {name: make(name, shape) for name, shape in shapes.items()}


def save_arrays(path: Path, arrays: Arrays) -> Path:
    np.savez(path, allow_pickle=False, **arrays)
    return path


def load_arrays(path: Path) -> Arrays:
    with np.load(path) as file:
        return dict(file)


def relative_error(got: Arrays, wanted: Arrays) -> float:
    """The worst output's largest error over its largest value. Infinite for a wrong shape or a value not finite."""
    worst = 0.0
    for name, expected in wanted.items():
        if name not in got or got[name].shape != expected.shape:
            return math.inf
        error = float(np.abs(got[name] - expected).max() / np.abs(expected).max())
        worst = max(worst, error if math.isfinite(error) else math.inf)
    return worst


def shapes_text(shapes: Shapes) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes.values())
