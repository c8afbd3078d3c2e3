"""Meta's SAM with seeded weights, for the examples that need one. Its masks mean nothing."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from segment_anything.modeling import ImageEncoderViT, MaskDecoder, PromptEncoder, Sam, TwoWayTransformer
from segment_anything.utils.onnx import SamOnnxModel
from torch import nn

HEADS = 12


def seeded_sam(
    width: int, head_sizes: Sequence[int], encoder: type = ImageEncoderViT, global_blocks: Sequence[int] = (2, 5, 8, 11)
) -> Sam:
    """A block for each of `head_sizes`. ViT-B is 768 wide, with twelve times 64."""
    torch.manual_seed(0)
    image_encoder = encoder(
        embed_dim=width,
        depth=len(head_sizes),
        num_heads=HEADS,
        norm_layer=partial(nn.LayerNorm, eps=1e-6),
        use_rel_pos=True,
        window_size=14,
        global_attn_indexes=global_blocks,
    )
    nn.init.normal_(image_encoder.pos_embed, std=0.1)
    for block, head_size in zip(image_encoder.blocks, head_sizes, strict=True):
        attention, inner = block.attn, HEADS * head_size
        attention.qkv, attention.proj = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        attention.scale = head_size**-0.5
        attention.rel_pos_h = nn.Parameter(torch.randn(len(attention.rel_pos_h), head_size) / 10)
        attention.rel_pos_w = nn.Parameter(torch.randn(len(attention.rel_pos_w), head_size) / 10)
        block.mlp.lin1, block.mlp.lin2 = nn.Linear(width, 4 * inner), nn.Linear(4 * inner, width)
    decoder = MaskDecoder(transformer_dim=256, transformer=TwoWayTransformer(2, 256, num_heads=8, mlp_dim=2048))
    return Sam(image_encoder, PromptEncoder(256, (64, 64), (1024, 1024), mask_in_chans=16), decoder).eval()


class _PictureEncoder(nn.Module):
    """Takes a picture of any size up to 1024 by 1024, channels last, as the encoders that AnyLabeling downloads do."""

    def __init__(self, sam: Sam) -> None:
        super().__init__()
        self.sam = sam

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        return self.sam.image_encoder(self.sam.preprocess(picture.permute(2, 0, 1))[None])


def export_pair(sam: Sam, folder: Path) -> tuple[Path, Path]:
    """The encoder and the decoder as ONNX files. The decoder is Meta's own wrapper."""
    prompts = {
        "image_embeddings": torch.zeros(1, 256, 64, 64),
        "point_coords": torch.zeros(1, 5, 2),
        "point_labels": torch.zeros(1, 5),
        "mask_input": torch.zeros(1, 1, 256, 256),
        "has_mask_input": torch.ones(1),
        "orig_im_size": torch.tensor([684.0, 1024.0]),
    }
    encoder, decoder = folder / "sam.encoder.onnx", folder / "sam.decoder.onnx"
    export = partial(torch.onnx.export, opset_version=17, dynamo=False)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        export(
            _PictureEncoder(sam).eval(),
            (torch.zeros(684, 1024, 3),),
            encoder,
            input_names=["input_image"],
            output_names=["image_embeddings"],
            dynamic_axes={"input_image": {0: "image_height", 1: "image_width"}},
        )
        export(
            SamOnnxModel(sam, return_single_mask=True).eval(),
            tuple(prompts.values()),
            decoder,
            input_names=list(prompts),
            output_names=["masks", "iou_predictions", "low_res_masks"],
            dynamic_axes={"point_coords": {1: "num_points"}, "point_labels": {1: "num_points"}},
        )
    return encoder, decoder
