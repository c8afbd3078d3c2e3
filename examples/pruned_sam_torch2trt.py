"""A SAM whose blocks were pruned to unlike widths goes through torch2trt. Only the import is pliant's.

Its training `forward` fails in plain PyTorch, and the error says so. With the inference `forward` and a mask of 256
pixels it converts, is saved, and is loaded and compared with PyTorch in a new process. The weights are seeded.
It needs the packages in tests/python/requirements-full.txt.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from segment_anything.modeling import ImageEncoderViT

from pliant.torch import ModuleError, TRTModule, torch2trt
from seeded_sam import seeded_sam

HEAD_SIZES = [25, 33, 14, 18, 21, 14, 27, 16, 12, 30, 14, 9]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 2e-2 if DEVICE == "cuda" else 1e-4  # of the largest value; a GPU runs in fp16


class DistillingEncoder(ImageEncoderViT):
    """As SlimSAM's encoder in training, it gathers the windowed blocks' queries, keys and values for a loss."""

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        kept: list[torch.Tensor] = []
        windowed = [block.attn.qkv for block in self.blocks if block.window_size]
        hooks = [qkv.register_forward_hook(lambda _, __, y: kept.append(torch.cat(y.chunk(3, -1)))) for qkv in windowed]
        embeddings = super().forward(x)
        for hook in hooks:
            hook.remove()
        return embeddings, torch.cat(kept, dim=0)


def batched_input(mask_side: int = 256, width: int = 1024, points: int = 5) -> list[dict[str, Any]]:
    generator = torch.Generator().manual_seed(width)
    tensors = {
        "image": torch.rand(3, 1024, width, generator=generator) * 255,
        "point_coords": torch.rand(1, points, 2, generator=generator) * width,
        "point_labels": torch.arange(points)[None] % 2,
        "boxes": torch.tensor([[127.0, 219.0, 592.0, 736.0]]),
        "mask_inputs": torch.randn(1, 1, mask_side, mask_side, generator=generator),
    }
    return [{"original_size": (600, 800)} | {name: tensor.to(DEVICE) for name, tensor in tensors.items()}]


def show_failure(title: str, model: torch.nn.Module) -> None:
    print(f"\n{title}:", flush=True)
    try:
        torch2trt(model, [batched_input(mask_side=1024), False], fp16_mode=True)
    except ModuleError as error:
        print(error)
    else:
        sys.exit("it should have failed")


def convert(quick: bool, folder: Path) -> None:
    blocks: dict[str, Any] = (
        {"head_sizes": HEAD_SIZES[:3], "global_blocks": []} if quick else {"head_sizes": HEAD_SIZES}
    )
    show_failure("With the training forward", seeded_sam(168, encoder=DistillingEncoder, **blocks).to(DEVICE))
    model = seeded_sam(168, **blocks).to(DEVICE)
    show_failure("With the inference forward and a mask of 1024 pixels", model)

    print("\nWith the inference forward and a mask of 256 pixels:", flush=True)
    model_trt = torch2trt(model, [batched_input(), False], fp16_mode=True)
    torch.save(model_trt.state_dict(), folder / "sam_trt.pth")

    # No range was given, and yet a narrower picture with fewer points works too.
    calls = [batched_input(), batched_input(width=768, points=2)]
    torch.save([(call, model(call, False)) for call in calls], folder / "expected.pth")


def load_and_compare(folder: Path) -> bool:
    model_trt = TRTModule()
    model_trt.load_state_dict(torch.load(folder / "sam_trt.pth"))
    matches = True
    for call, (wanted,) in torch.load(folder / "expected.pth"):
        (got,) = model_trt(call, False)
        errors = {
            name: float((got[name] - wanted[name]).abs().max() / wanted[name].abs().max())
            for name in ("low_res_logits", "iou_predictions")
        }
        errors["masks"] = float((got["masks"] != wanted["masks"]).float().mean())
        listed = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
        print(f"picture {list(call[0]['image'].shape)}, errors against PyTorch on {DEVICE}: {listed}")
        matches &= all(error < TOLERANCE for error in errors.values())
    return matches


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="three windowed blocks; all twelve take minutes on a CPU")
    parser.add_argument("--load", type=Path, help="the second step alone: a folder that the first step filled")
    options = parser.parse_args()
    if options.load:
        return 0 if load_and_compare(options.load) else 1
    with tempfile.TemporaryDirectory() as folder:
        convert(options.quick, Path(folder))
        return subprocess.run([sys.executable, __file__, "--load", folder], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
