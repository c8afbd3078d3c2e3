"""SAM ViT-B answers two boxes with masks of the picture's size, on the host."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import SamImageProcessor, SamProcessor

from networks import build

BOXES = [[40.0, 60.0, 330.0, 360.0], [235.0, 6.0, 431.0, 115.0]]
FLAGS = ["--boxes", str(BOXES)]
ONE_AT_A_TIME: list[str] = []
TARGET_ON_GPU = 4.0

ALLOWED_SHARE_OF_PIXELS = 0.02


def prepare(checkpoint: Path, device: str, dtype: torch.dtype) -> Callable[[Path], torch.Tensor]:
    with torch.device(device):
        model = build("sam_encoder", seeded=True, attention="sdpa").whole_model
    model.save_pretrained(checkpoint)
    model.to(dtype)
    processor = SamProcessor(SamImageProcessor())

    def segment(path: Path) -> torch.Tensor:
        inputs = processor(Image.open(path).convert("RGB"), input_boxes=[BOXES], return_tensors="pt", device=device)
        pixels, boxes = inputs["pixel_values"].to(device, dtype), inputs["input_boxes"].to(device, dtype)
        logits = model(pixel_values=pixels, input_boxes=boxes, multimask_output=False).pred_masks
        [masks] = processor.post_process_masks(logits, inputs["original_sizes"], inputs["reshaped_input_sizes"])
        return torch.as_tensor(masks[:, 0].cpu())

    return segment


def difference(ours: dict[str, Any], theirs: torch.Tensor) -> str:
    areas = [mask["area"] for mask in ours["masks"]], theirs.sum((1, 2)).tolist()
    alike = all(abs(a - b) <= ALLOWED_SHARE_OF_PIXELS * theirs[0].numel() for a, b in zip(*areas, strict=True))
    return "" if alike else f"pliant's masks have {areas[0]} pixels, and transformers' {areas[1]}"
