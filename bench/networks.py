"""The benchmark's networks as PyTorch modules.

ResNet-50, SAM, DETR and BLIP take their trained weights from the hub unless they are asked for seeded ones. The others
always have their true architecture with seeded weights. Each network imports its own library, which takes seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from yolov3 import YoloV3

ANY_PICTURE = {0: "batch", 2: "height", 3: "width"}
ANY_BATCH = {0: "batch"}
# The last norm of a residual branch. At full strength an untrained network amplifies rounding errors.
BRANCH_ENDS = ("bn3.weight", "conv2.norm.weight", "point_conv.norm.weight", "proj.norm.weight")


@dataclass(frozen=True)
class Recipe:
    seeded: bool
    attention: str = "eager"
    """How transformers spells attention: "eager" exports as plain operators, and "sdpa" is PyTorch's fastest."""


@dataclass
class Network:
    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: list[str]
    free_axes: dict[str, dict[int, str]]
    whole_model: Any = None
    """The transformers model that `module` is a part of, where pliant can load its checkpoint."""


class Call(nn.Module):
    """A model with another forward function."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.model, *inputs)


def first_output(model: nn.Module) -> nn.Module:
    return Call(model, lambda model, x: model(x)[0])


def picture(height: int, width: int) -> Tensor:
    return torch.randn(1, 3, height, width)


def keep_variance(model: nn.Module) -> nn.Module:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, a=1.0)
    return model


def sam(recipe: Recipe, **vision: int) -> Any:
    from transformers import SamConfig, SamModel

    if not recipe.seeded:
        return SamModel.from_pretrained("facebook/sam-vit-base", attn_implementation=recipe.attention)
    vision_config = {"initializer_range": 0.02, **vision}
    return SamModel(SamConfig(vision_config=vision_config, attn_implementation=recipe.attention))


def encoder_of(model: Any) -> Network:
    inputs = {"pixel_values": picture(1024, 1024)}
    return Network(first_output(model.vision_encoder), inputs, ["image_embeddings"], {"pixel_values": ANY_BATCH})


def resnet50(recipe: Recipe) -> Network:
    import timm

    options = {"zero_init_last": False} if recipe.seeded else {"pretrained": True}
    model = timm.create_model("resnet50.a1_in1k", **options)
    return Network(model, {"input": picture(224, 224)}, ["logits"], {"input": ANY_PICTURE})


def sam_encoder(recipe: Recipe) -> Network:
    model = sam(recipe)
    network = encoder_of(model)
    network.whole_model = model
    return network


def slimsam_encoder(recipe: Recipe) -> Network:
    return encoder_of(sam(recipe, hidden_size=168, mlp_dim=696))


def sam_decoder(recipe: Recipe) -> Network:
    def decode(model: nn.Module, embeddings: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        result = model(image_embeddings=embeddings, input_boxes=boxes, multimask_output=False)
        return result.pred_masks, result.iou_scores

    module = Call(sam(recipe), decode)
    inputs = {"image_embeddings": torch.randn(1, 256, 64, 64), "input_boxes": torch.rand(1, 3, 4) * 1000}
    return Network(module, inputs, ["pred_masks", "iou_scores"], {"input_boxes": {1: "boxes"}})


def yolov3(_: Recipe) -> Network:
    return Network(keep_variance(YoloV3()), {"input": picture(608, 608)}, ["p5", "p4", "p3"], {"input": ANY_PICTURE})


def efficientvit_l1(_: Recipe) -> Network:
    import timm

    module = Call(keep_variance(timm.create_model("efficientvit_l1")), lambda model, x: model.forward_features(x))
    return Network(module, {"input": picture(512, 512)}, ["features"], {"input": ANY_PICTURE})


def classifier(name: str) -> Network:
    import timm

    model = timm.create_model(name)
    for key, value in model.state_dict().items():
        if key.endswith(".gamma"):  # ConvNeXt starts each branch at a millionth, which would hide its errors.
            value.fill_(0.2)
    return Network(model, {"input": picture(224, 224)}, ["logits"], {"input": ANY_BATCH})


def vit_b16(_: Recipe) -> Network:
    return classifier("vit_base_patch16_224")


def swin_t(_: Recipe) -> Network:
    return classifier("swin_tiny_patch4_window7_224")


def convnext_t(_: Recipe) -> Network:
    return classifier("convnext_tiny")


def detr(recipe: Recipe) -> Network:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    def detect(model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        result = model(pixel_values=x)
        return result.logits, result.pred_boxes

    if recipe.seeded:
        backbone = ResNetConfig(out_features=["stage4"])
        attention = {"": recipe.attention, "backbone_config": "eager"}  # ResNet refuses "sdpa".
        config = DetrConfig(backbone_config=backbone, num_labels=91, attn_implementation=attention)
        model = DetrForObjectDetection(config)
    else:
        model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", attn_implementation=recipe.attention)
    inputs = {"pixel_values": picture(480, 640)}
    return Network(Call(model, detect), inputs, ["logits", "pred_boxes"], {"pixel_values": ANY_PICTURE})


def trained_blip() -> Any:
    from transformers import BlipForConditionalGeneration

    return BlipForConditionalGeneration.from_pretrained("Salesforce/blip-image-captioning-large")


def blip_vision(recipe: Recipe) -> Network:
    from transformers import BlipVisionConfig, BlipVisionModel

    config = BlipVisionConfig(
        hidden_size=1024,
        intermediate_size=4096,
        num_hidden_layers=24,
        num_attention_heads=16,
        image_size=384,
        initializer_range=0.02,
    )
    module = first_output(BlipVisionModel(config) if recipe.seeded else trained_blip().vision_model)
    return Network(module, {"pixel_values": picture(384, 384)}, ["image_embeds"], {"pixel_values": ANY_BATCH})


def blip_decoder(recipe: Recipe) -> Network:
    from transformers import BlipTextConfig, BlipTextLMHeadModel

    def logits(model: nn.Module, ids: Tensor, embeds: Tensor) -> Tensor:
        return model(input_ids=ids, encoder_hidden_states=embeds, use_cache=False).logits

    config = BlipTextConfig(encoder_hidden_size=1024, num_attention_heads=12)
    module = Call(BlipTextLMHeadModel(config) if recipe.seeded else trained_blip().text_decoder, logits)
    inputs = {"input_ids": torch.randint(1000, 9000, (2, 5)), "image_embeds": torch.randn(2, 577, 1024)}
    axes = {"input_ids": {0: "batch", 1: "tokens"}, "image_embeds": {0: "batch", 1: "patches", 2: "width"}}
    return Network(module, inputs, ["logits"], axes)


def r_cnn(make: Callable[..., nn.Module], outputs: list[str]) -> Network:
    def detect(model: nn.Module, x: Tensor) -> tuple[Tensor, ...]:
        found = model([x])[0]
        return tuple(found[name] for name in outputs)

    model = make(weights=None, weights_backbone=None, min_size=320, max_size=512)
    # Untrained heads score everything alike. These spread the scores, so that some boxes pass the threshold, as in use.
    keep_variance(model.rpn)
    model.rpn.head.bbox_pred.weight *= 0.2
    model.roi_heads.box_predictor.cls_score.weight *= 4
    inputs = {"image": torch.rand(3, 320, 416)}
    return Network(Call(model, detect), inputs, outputs, {"image": {1: "height", 2: "width"}})


def faster_rcnn(_: Recipe) -> Network:
    from torchvision.models.detection import fasterrcnn_resnet50_fpn

    return r_cnn(fasterrcnn_resnet50_fpn, ["boxes", "labels", "scores"])


def mask_rcnn(_: Recipe) -> Network:
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    return r_cnn(maskrcnn_resnet50_fpn, ["boxes", "labels", "scores", "masks"])


TRAINED = (resnet50, sam_encoder, sam_decoder, detr, blip_vision, blip_decoder)
ALWAYS_SEEDED = (slimsam_encoder, yolov3, efficientvit_l1, vit_b16, swin_t, convnext_t, faster_rcnn, mask_rcnn)
MAKERS = {make.__name__: make for make in (*TRAINED, *ALWAYS_SEEDED)}


def enliven(network: Network) -> None:
    """Gives untrained weights a trained model's scale, so that comparing outputs means something."""
    for name, value in network.module.state_dict().items():
        if name.endswith("positional_embedding"):  # SAM's Fourier features
            value.normal_()
        elif name.endswith(BRANCH_ENDS):
            value.fill_(0.2)
        elif value.is_floating_point() and not value.any():
            value.normal_(std=0.02)

    def fit_variance(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        norm.running_var.copy_(inputs[0].square().mean((0, 2, 3)) + 1e-2)

    norms = [module for module in network.module.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(fit_variance) for norm in norms]
    if hooks:
        network.module(*network.inputs.values())
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def build(name: str, seeded: bool, attention: str = "eager") -> Network:
    """The same weights on every call."""
    make = MAKERS[name]
    recipe = Recipe(seeded or make in ALWAYS_SEEDED, attention)
    torch.manual_seed(0)
    network = make(recipe)
    network.module.eval()
    if recipe.seeded:
        enliven(network)
    return network
