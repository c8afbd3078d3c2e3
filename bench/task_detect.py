"""DETR-ResNet-50 gives its 10 best objects."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor

OBJECTS = 10
FLAGS = ["--threshold", "0", "--max-objects", str(OBJECTS)]
ONE_AT_A_TIME: list[str] = []
TARGET_ON_GPU = 3.0


def prepare(checkpoint: Path, device: str, dtype: torch.dtype) -> Callable[[Path], list[dict[str, Any]]]:
    model = DetrForObjectDetection(DetrConfig(num_labels=91)).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith("bn3.weight"):  # so that every block adds something, and the sum stays within fp16
            tensor.fill_(0.2)
    processor = DetrImageProcessor()
    model.save_pretrained(checkpoint)
    processor.save_pretrained(checkpoint)
    model.to(device, dtype)

    def detect(path: Path) -> list[dict[str, Any]]:
        picture = Image.open(path).convert("RGB")
        pixels = processor(picture, return_tensors="pt", device=device)["pixel_values"]
        outputs = model(pixel_values=pixels.to(dtype))
        found = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[picture.size[::-1]])[0]
        scores, best = found["scores"].topk(OBJECTS)
        parts = zip(scores.tolist(), found["labels"][best].tolist(), found["boxes"][best].tolist(), strict=True)
        return [{"score": score, "label": model.config.id2label[label], "box": box} for score, label, box in parts]

    return detect


def difference(ours: dict[str, Any], theirs: list[dict[str, Any]]) -> str:
    """Untrained weights leave near ties between queries, so the objects are counted and their best scores compared."""
    if len(ours["objects"]) != len(theirs):
        return f"pliant found {len(ours['objects'])} objects and transformers {len(theirs)}"
    our_score, their_score = ours["objects"][0]["score"], theirs[0]["score"]
    alike = abs(our_score - their_score) <= 0.02 * their_score
    return "" if alike else f"the best score is {our_score} in pliant and {their_score} in transformers"
