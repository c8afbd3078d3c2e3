"""A tiny seeded DETR checkpoint for two classes, made without PyTorch."""

import json

import numpy as np

from tiny_sam import safetensors_bytes

CONFIG = {"model_type": "detr", "id2label": {"0": "cat", "1": "cup"}}
CHANNELS, WIDTH, QUERIES = 4, 16, 3


def weight_shapes():
    backbone = "model.backbone.conv_encoder.model"
    units = {"conv1": ("bn1", 3, 7)}
    for block in (f"layer{stage}.0" for stage in range(1, 5)):
        units |= {f"{block}.conv{index}": (f"{block}.bn{index}", CHANNELS, 3) for index in (1, 2)}
        units[f"{block}.downsample.0"] = (f"{block}.downsample.1", CHANNELS, 1)
    shapes = {"model.query_position_embeddings.weight": (QUERIES, WIDTH)}
    for name, (norm, inputs, side) in units.items():
        shapes[f"{backbone}.{name}.weight"] = (CHANNELS, inputs, side, side)
        parts = ["weight", "bias", "running_mean", "running_var"]
        shapes |= {f"{backbone}.{norm}.{part}": (CHANNELS,) for part in parts}

    layers = {"model.input_projection": (WIDTH, CHANNELS, 1, 1), "model.decoder.layernorm": (WIDTH,)}
    layers |= {"class_labels_classifier": (3, WIDTH), "bbox_predictor.layers.0": (4, WIDTH)}
    for half, attentions in [("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])]:
        layer = f"model.{half}.layers.0"
        linear = ["fc1", "fc2", *(f"{name}.{part}_proj" for name in attentions for part in ["q", "k", "v", "out"])]
        layers |= {f"{layer}.{name}": (WIDTH, WIDTH) for name in linear}
        layers |= {f"{layer}.{name}_layer_norm": (WIDTH,) for name in [*attentions, "final"]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def detr_files():
    """The bytes of each file, by name. Every query finds a cat."""
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(len(shape) == 1 and name.endswith(("weight", "var")), 0.1, shape).astype(np.float32)
        for name, shape in weight_shapes().items()
    }
    weights["class_labels_classifier.bias"][0] = 5
    return {"config.json": json.dumps(CONFIG).encode(), "model.safetensors": safetensors_bytes(weights)}
