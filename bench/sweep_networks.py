"""The sweep's architectures: each library's own code, made narrow and shallow so that it exports in seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision.models as vision
import transformers
from torch import nn

Sizes = dict[str, tuple[int, int]]
PICTURE = {"pixel_values": "n 3 h w"}
TOKENS = {"input_ids": "n t", "attention_mask": "n t"}
VOCABULARY = 99
BATCH: Sizes = {"n": (2, 3)}
ANY_PICTURE: Sizes = {**BATCH, "h": (64, 97), "w": (96, 75)}
WHOLE_PATCHES: Sizes = {**BATCH, "h": (64, 128), "w": (96, 64)}
ANY_TEXT: Sizes = {**BATCH, "t": (7, 19)}


@dataclass
class Architecture:
    make: Callable[[], nn.Module]
    inputs: dict[str, str]
    """The axes of each input. A letter is a free size."""
    sizes: Sizes
    """Each free size's value in the export, and in the second run."""
    optimises: bool = True
    """Whether the dynamo exporter may run its optimiser, which fails on some graphs."""


class Tensors(nn.Module):
    """Takes inputs by position, and returns the fields of a transformers output that are named."""

    def __init__(self, model: nn.Module, inputs: list[str], fields: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.fields = model, inputs, fields

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, inputs, strict=True)))
        return tuple(result[field] for field in self.fields)


class LastFlow(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.raft = vision.optical_flow.raft_small()

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> Any:
        return self.raft(first, second, num_flow_updates=1)[-1]


def of_timm(name: str, side: int = 0, **options: Any) -> Architecture:
    """With a `side`, the architecture takes pictures of that size alone."""
    inputs = {"pixel_values": f"n 3 {side} {side}"} if side else PICTURE

    def make() -> nn.Module:  # Wrapped, or the tracer would turn the default arguments of `forward` into tensors.
        return nn.Sequential(timm.create_model(name, num_classes=10, **options))

    return Architecture(make, inputs, BATCH if side else ANY_PICTURE)


def of_transformers(model: str, inputs: dict[str, str], sizes: Sizes, fields: str, **options: Any) -> Architecture:
    def make() -> nn.Module:
        kind = getattr(transformers, model)
        settings = {name: value() if callable(value) else value for name, value in options.items()}
        return Tensors(kind(kind.config_class(**settings)), list(inputs), fields.split())

    return Architecture(make, inputs, sizes)


def small_resnet(*stages: str) -> Callable[[], Any]:
    return lambda: transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4, layer_type="basic", out_features=list(stages)
    )


def small_swin(block: Any, merging: Any) -> nn.Module:
    model: nn.Module = vision.SwinTransformer(
        [4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=10, block=block, downsample_layer=merging
    )
    return model


def small_video_resnet() -> nn.Module:
    parts = vision.video.resnet
    model: nn.Module = parts.VideoResNet(parts.BasicBlock, [parts.Conv2Plus1D] * 4, [1] * 4, parts.R2Plus1dStem, 10)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(128, 10)
    return model


def small_deeplab() -> nn.Module:
    backbone = nn.Sequential(*list(vision.mobilenet_v2(width_mult=0.25).features)[:5])
    features = vision._utils.IntermediateLayerGetter(backbone, {"4": "out"})
    head = nn.Sequential(vision.segmentation.deeplabv3.ASPP(8, [2, 4], 16), nn.Conv2d(16, 5, 1))
    return Tensors(vision.segmentation.DeepLabV3(features, head), ["x"], ["out"])


def small_regnet() -> nn.Module:
    blocks = vision.regnet.BlockParams([1, 1, 1], [16, 32, 48], [8] * 3, [1.0] * 3, [2] * 3, se_ratio=0.25)
    model: nn.Module = vision.RegNet(blocks, num_classes=10)
    return model


def small_efficientnet() -> nn.Module:
    parts = timm.models._efficientnet_builder
    blocks = parts.decode_arch_def([["ir_r2_k5_s2_e4_c16_se0.25"]])
    model: nn.Module = timm.models.EfficientNet(blocks, 10, 32, stem_size=8, pad_type="same", act_layer=nn.SiLU)
    return model


def small_gmlp() -> nn.Module:
    parts = {"block_layer": timm.models.mlp_mixer.SpatialGatingBlock, "mlp_layer": timm.layers.GatedMlp}
    model: nn.Module = timm.models.MlpMixer(10, 64, num_blocks=2, embed_dim=32, mlp_ratio=2, **parts)
    return model


SWIN = vision.swin_transformer
TORCHVISION = {
    "squeezenet": Architecture(lambda: vision.squeezenet1_1(num_classes=10), PICTURE, ANY_PICTURE),
    "densenet": Architecture(lambda: vision.DenseNet(8, (2, 2, 2), 16, num_classes=10), PICTURE, ANY_PICTURE),
    "shufflenet": Architecture(lambda: vision.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], 10), PICTURE, ANY_PICTURE),
    "mobilenet_v3": Architecture(
        lambda: vision.mobilenet_v3_small(num_classes=10, width_mult=0.35), PICTURE, ANY_PICTURE
    ),
    "regnet": Architecture(small_regnet, PICTURE, ANY_PICTURE),
    "swin_v2": Architecture(
        lambda: small_swin(SWIN.SwinTransformerBlockV2, SWIN.PatchMergingV2), {"x": "n 3 56 72"}, BATCH
    ),
    "deeplab_v3": Architecture(small_deeplab, PICTURE, ANY_PICTURE),
    "r2plus1d": Architecture(
        small_video_resnet, {"clip": "n 3 t h w"}, {**BATCH, "t": (4, 5), "h": (24, 17), "w": (32, 20)}
    ),
    "raft": Architecture(LastFlow, {"first": "n 3 128 136", "second": "n 3 128 136"}, {"n": (2, 1)}, optimises=False),
}

FOUR = (1, 1, 1, 1)
WIDTHS = (16, 32, 48, 64)
TIMM = {
    "convnext_v2": of_timm("convnextv2_atto", depths=FOUR, dims=WIDTHS),
    "efficientnet_same_padding": Architecture(small_efficientnet, PICTURE, ANY_PICTURE),
    "nfnet": of_timm("test_nfnet"),
    "resnest": of_timm("resnest14d", channels=WIDTHS, stem_width=8),
    "vit": of_timm("vit_tiny_patch16_224", side=64, img_size=64, depth=2, embed_dim=48),
    "eva02": of_timm("eva02_tiny_patch14_224", side=56, img_size=56, depth=2, embed_dim=48),
    "beit": of_timm("beit_base_patch16_224", side=64, img_size=64, depth=2, embed_dim=48, num_heads=3),
    "gmlp": Architecture(small_gmlp, {"pixel_values": "n 3 64 64"}, BATCH),
    "poolformer": Architecture(lambda: timm.models.MetaFormer(3, 10, depths=FOUR, dims=WIDTHS), PICTURE, ANY_PICTURE),
    "pvt_v2": of_timm("pvt_v2_b0", depths=FOUR, embed_dims=WIDTHS, num_heads=(1, 2, 3, 4)),
    "xcit": of_timm("xcit_nano_12_p16_224", depth=1, embed_dim=32),
    "edgenext": of_timm("edgenext_xx_small", depths=(1, 2, 1, 1), dims=(16, 32, 48, 64)),
    "efficientvit": of_timm("efficientvit_b0", depths=(1, 1, 1, 1, 1), head_widths=(32, 32)),
    "focalnet": Architecture(lambda: timm.models.FocalNet(3, 10, embed_dim=16, depths=(1, 1)), PICTURE, ANY_PICTURE),
    "davit": of_timm("davit_tiny", side=64, depths=(1, 1), embed_dims=(16, 32), num_heads=(2, 4)),
    "levit": of_timm("levit_128s", side=96, img_size=96, embed_dim=(32, 48), num_heads=(2, 3), depth=(1, 1)),
}

LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
TEXT = {**LAYERS, "vocab_size": VOCABULARY}
DETECTOR = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "num_queries": 10,
}
HIDDEN = "last_hidden_state"
TRANSFORMERS = {
    "bert": of_transformers("BertModel", TOKENS, ANY_TEXT, f"{HIDDEN} pooler_output", **TEXT),
    "deberta_v2": of_transformers(
        "DebertaV2Model",
        TOKENS,
        ANY_TEXT,
        HIDDEN,
        **TEXT,
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["p2c", "c2p"],
    ),
    "llama": of_transformers(
        "LlamaForCausalLM", TOKENS, ANY_TEXT, "logits", **TEXT, num_key_value_heads=2, use_cache=False
    ),
    "t5_encoder": of_transformers(
        "T5EncoderModel",
        TOKENS,
        ANY_TEXT,
        HIDDEN,
        vocab_size=VOCABULARY,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=2,
        num_heads=4,
    ),
    "clip_text": of_transformers(
        "CLIPTextModel", TOKENS, ANY_TEXT, f"{HIDDEN} pooler_output", **TEXT, eos_token_id=2, bos_token_id=0
    ),
    "dinov2": of_transformers("Dinov2Model", PICTURE, WHOLE_PATCHES, HIDDEN, **LAYERS, image_size=80, patch_size=16),
    "segformer": of_transformers(
        "SegformerForSemanticSegmentation",
        PICTURE,
        ANY_PICTURE,
        "logits",
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[16, 32],
        sr_ratios=[4, 2],
        decoder_hidden_size=16,
    ),
    "swin": of_transformers(
        "SwinModel",
        {"pixel_values": "n 3 72 88"},
        BATCH,
        HIDDEN,
        embed_dim=16,
        depths=[2, 2],
        num_heads=[2, 4],
        window_size=4,
    ),
    "detr": of_transformers(
        "DetrForObjectDetection",
        PICTURE,
        ANY_PICTURE,
        "logits pred_boxes",
        **DETECTOR,
        backbone_config=small_resnet("stage4"),
    ),
    "deformable_detr": of_transformers(
        "DeformableDetrModel",
        {"pixel_values": "n 3 64 96"},
        BATCH,
        HIDDEN,
        **DETECTOR,
        backbone_config=small_resnet("stage3", "stage4"),
        num_feature_levels=2,
    ),
    "wav2vec2": of_transformers(
        "Wav2Vec2Model",
        {"input_values": "n t"},
        {**BATCH, "t": (400, 731)},
        HIDDEN,
        **LAYERS,
        conv_dim=[16, 16],
        conv_stride=[5, 2],
        conv_kernel=[10, 3],
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
    ),
    "depth_anything": of_transformers(
        "DepthAnythingForDepthEstimation",
        PICTURE,
        {**BATCH, "h": (56, 84), "w": (70, 42)},
        "predicted_depth",
        backbone_config=lambda: transformers.Dinov2Config(
            **LAYERS, image_size=56, out_indices=[1, 2], reshape_hidden_states=False
        ),
        reassemble_hidden_size=32,
        reassemble_factors=[4, 0.5],
        neck_hidden_sizes=[8, 16],
        fusion_hidden_size=16,
        head_hidden_size=8,
    ),
}

ARCHITECTURES = {
    f"{library}.{name}": architecture
    for library, group in {"torchvision": TORCHVISION, "timm": TIMM, "transformers": TRANSFORMERS}.items()
    for name, architecture in group.items()
}


def sample_inputs(architecture: Architecture, run: int) -> dict[str, torch.Tensor]:
    inputs = {}
    for name, axes in architecture.inputs.items():
        shape = [int(axis) if axis.isdigit() else architecture.sizes[axis][run] for axis in axes.split()]
        if name == "attention_mask":
            inputs[name] = torch.ones(shape, dtype=torch.int64)
            inputs[name][0, -2:] = 0
        else:
            inputs[name] = torch.randint(VOCABULARY, shape) if name == "input_ids" else torch.randn(shape)
    return inputs


@torch.no_grad()
def build(architecture: Architecture) -> nn.Module:
    """As initialised, many branches are scaled by 0 and signals fade, which would hide a fault. So both are mended."""
    torch.manual_seed(0)
    module = architecture.make().eval()
    for parameter in module.parameters():
        if parameter.ndim < 2 or not parameter.any():
            parameter += 0.2 * torch.randn_like(parameter)
        else:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
    for part in module.modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm):
            part.train()
            part.momentum = 0.5
    module(*sample_inputs(architecture, 0).values())
    return module.eval()
