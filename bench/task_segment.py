"""SAM ViT-B answers two boxes with masks of the picture's size, on the host."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.nn import functional
from transformers import SamConfig, SamImageProcessor, SamModel, SamProcessor

BOXES = [[40.0, 60.0, 330.0, 360.0], [235.0, 6.0, 431.0, 115.0]]
FLAGS = ["--boxes", str(BOXES)]
ONE_AT_A_TIME: list[str] = []
TARGET_ON_GPU = 4.0

ALLOWED_SHARE_OF_PIXELS = 0.02


@torch.no_grad()
def seeded_sam() -> Any:
    """Its masks are blobs, as objects are. Plain random weights give speckle, with far more runs to write."""
    model: Any = SamModel(SamConfig(vision_config={"initializer_range": 0.02})).eval()
    model.shared_image_embedding.positional_embedding.normal_()  # a trained model's scale, which fp16 can follow
    positions = model.vision_encoder.pos_embed
    smooth = functional.interpolate(torch.randn(1, positions.shape[3], 5, 5), positions.shape[1:3], mode="bicubic")
    positions.copy_(30 * smooth.movedim(1, 3))
    for upscaling in (model.mask_decoder.upscale_conv1, model.mask_decoder.upscale_conv2):
        upscaling.weight.copy_(upscaling.weight[..., :1, :1].clone())
    return model


def prepare(checkpoint: Path, device: str, dtype: torch.dtype) -> Callable[[Path], torch.Tensor]:
    with torch.device(device):
        model = seeded_sam()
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
