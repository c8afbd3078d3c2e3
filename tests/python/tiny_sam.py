"""A seeded SAM checkpoint for 32-pixel pictures, written without PyTorch."""

import json
import struct

import numpy as np

CONFIG = {
    "model_type": "sam",
    "vision_config": {
        "image_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "window_size": 3,
        "global_attn_indexes": [1],
    },
    "mask_decoder_config": {"num_attention_heads": 2, "num_hidden_layers": 1},
}


def weight_shapes():
    layers = {"vision_encoder.patch_embed.projection": (12, 3, 4, 4)}
    shapes = {
        "vision_encoder.pos_embed": (1, 8, 8, 12),
        "vision_encoder.neck.conv1.weight": (16, 12, 1, 1),
        "vision_encoder.neck.conv2.weight": (16, 16, 3, 3),
        "shared_image_embedding.positional_embedding": (2, 8),
        "mask_decoder.iou_token.weight": (1, 16),
        "mask_decoder.mask_tokens.weight": (4, 16),
    }
    for index, distances in enumerate([5, 15]):
        block = f"vision_encoder.layers.{index}"
        layers |= {f"{block}.{name}": (12,) for name in ["layer_norm1", "layer_norm2"]}
        layers |= {f"{block}.{name}": (12, 12) for name in ["attn.proj", "mlp.lin1", "mlp.lin2"]}
        layers |= {f"{block}.attn.qkv": (36, 12), f"vision_encoder.neck.layer_norm{index + 1}": (16,)}
        shapes |= {f"{block}.attn.rel_pos_{axis}": (distances, 6) for axis in "hw"}
    for name in ["no_mask_embed", "not_a_point_embed", *(f"point_embed.{label}" for label in range(4))]:
        shapes[f"prompt_encoder.{name}.weight"] = (1, 16)
    masks = {
        "conv1": (2, 1, 2, 2),
        "layer_norm1": (2,),
        "conv2": (8, 2, 2, 2),
        "layer_norm2": (8,),
        "conv3": (16, 8, 1, 1),
    }
    layers |= {f"prompt_encoder.mask_embed.{name}": shape for name, shape in masks.items()}

    decoder = {f"transformer.layers.0.layer_norm{index}": (16,) for index in [1, 2, 3, 4]}
    decoder |= {f"transformer.layers.0.mlp.lin{index}": (16, 16) for index in [1, 2]}
    decoder |= {"transformer.layer_norm_final_attn": (16,), "upscale_layer_norm": (8,)}
    decoder |= {"upscale_conv1": (16, 8, 2, 2), "upscale_conv2": (8, 4, 2, 2)}
    attentions = [
        f"layers.0.{name}" for name in ["self_attn", "cross_attn_token_to_image", "cross_attn_image_to_token"]
    ]
    for name in [*attentions, "final_attn_token_to_image"]:
        decoder |= {f"transformer.{name}.{part}_proj": (16, 16) for part in ["q", "k", "v", "out"]}
    for name in ["iou_prediction_head", *(f"output_hypernetworks_mlps.{index}" for index in range(4))]:
        decoder |= {f"{name}.proj_in": (16, 16), f"{name}.layers.0": (16, 16), f"{name}.proj_out": (4, 16)}
    layers |= {f"mask_decoder.{name}": shape for name, shape in decoder.items()}

    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (shape[1] if "upscale_conv" in name else shape[0],)}
    return shapes


def seeded_weights():
    """Multiples of 1/64, which float16 and bfloat16 hold exactly."""
    random = np.random.default_rng(0)

    def draw(name, shape):
        centre, deviation = (1, 0.1) if "norm" in name and "weight" in name else (0, 0.05 if "bias" in name else 0.3)
        return (np.round(random.normal(centre, deviation, shape) * 64) / 64).astype(np.float32)

    return {name: draw(name, shape) for name, shape in weight_shapes().items()}


def safetensors_bytes(weights, dtype="F32"):
    header, data = {}, b""
    for name, array in weights.items():
        stored = {"F32": array, "F16": array.astype("<f2"), "BF16": (array.view("<u4") >> 16).astype("<u2")}[dtype]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + stored.nbytes]}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def checkpoint_files(weights=None, dtype="F32", shards=1):
    """The bytes of each file, by name."""
    weights = weights or seeded_weights()
    files = {"config.json": json.dumps(CONFIG, indent=2).encode()}
    if shards == 1:
        return files | {"model.safetensors": safetensors_bytes(weights, dtype)}
    places = {name: f"model-{index % shards + 1}-of-{shards}.safetensors" for index, name in enumerate(weights)}
    for shard in set(places.values()):
        files[shard] = safetensors_bytes({name: weights[name] for name in weights if places[name] == shard}, dtype)
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}


def save_checkpoint(folder, files=None):
    folder.mkdir()
    for name, content in (files or checkpoint_files()).items():
        (folder / name).write_bytes(content)
    return folder
