"""A tiny seeded BLIP checkpoint, made without PyTorch. Like the large model, its two halves differ in width."""

import json
import string

import numpy as np

from tiny_sam import safetensors_bytes

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "picture", "of", "cafe", "##s", ".", '"']
WORDS += [f"w{letter}" for letter in string.ascii_lowercase]
VISION, TEXT, TOKENS, POSITIONS = 48, 32, 17, 80
CONFIG = {
    "model_type": "blip",
    "vision_config": {
        "hidden_size": VISION,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "image_size": 32,
        "patch_size": 8,
    },
    "text_config": {
        "vocab_size": len(WORDS) + 2,
        "hidden_size": TEXT,
        "intermediate_size": 40,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": POSITIONS,
        "bos_token_id": len(WORDS),
        "sep_token_id": WORDS.index("[SEP]"),
    },
}


def seeded_weights():
    random = np.random.default_rng(0)
    weights = {}

    def add(name, *shape, scale=1.0, centre=0.0):
        weights[name] = random.normal(centre, scale, shape).astype(np.float32)

    def linear(name, inputs, outputs, gain=1.0):
        add(f"{name}.weight", outputs, inputs, scale=gain * inputs**-0.5)
        add(f"{name}.bias", outputs, scale=0.1)

    def norm(name, width):
        add(f"{name}.weight", width, scale=0.1, centre=1)
        add(f"{name}.bias", width, scale=0.1)

    add("vision_model.embeddings.class_embedding", 1, 1, VISION)
    add("vision_model.embeddings.position_embedding", 1, TOKENS, VISION, scale=0.3)
    add("vision_model.embeddings.patch_embedding.weight", VISION, 3, 8, 8, scale=0.1)
    add("vision_model.embeddings.patch_embedding.bias", VISION, scale=0.1)
    norm("vision_model.post_layernorm", VISION)
    add("text_decoder.bert.embeddings.word_embeddings.weight", len(WORDS) + 2, TEXT, scale=0.4)
    add("text_decoder.bert.embeddings.position_embeddings.weight", POSITIONS, TEXT, scale=0.4)
    norm("text_decoder.bert.embeddings.LayerNorm", TEXT)
    for index in range(2):
        layer = f"vision_model.encoder.layers.{index}"
        linear(f"{layer}.self_attn.qkv", VISION, 3 * VISION)
        linear(f"{layer}.self_attn.projection", VISION, VISION)
        linear(f"{layer}.mlp.fc1", VISION, 64)
        linear(f"{layer}.mlp.fc2", 64, VISION)
        norm(f"{layer}.layer_norm1", VISION)
        norm(f"{layer}.layer_norm2", VISION)
        layer = f"text_decoder.bert.encoder.layer.{index}"
        for attention, source in [("attention", TEXT), ("crossattention", VISION)]:
            linear(f"{layer}.{attention}.self.query", TEXT, TEXT, gain=2)
            linear(f"{layer}.{attention}.self.key", source, TEXT)
            linear(f"{layer}.{attention}.self.value", source, TEXT)
            linear(f"{layer}.{attention}.output.dense", TEXT, TEXT)
            norm(f"{layer}.{attention}.output.LayerNorm", TEXT)
        linear(f"{layer}.intermediate.dense", TEXT, 40)
        linear(f"{layer}.output.dense", 40, TEXT)
        norm(f"{layer}.output.LayerNorm", TEXT)
    linear("text_decoder.cls.predictions.transform.dense", TEXT, TEXT)
    norm("text_decoder.cls.predictions.transform.LayerNorm", TEXT)
    bias = np.zeros(len(WORDS) + 2, np.float32)
    bias[[0, 1, 2, 4, -2, -1]] = -30  # every token shows in the caption
    bias[WORDS.index("[SEP]")] = 1.5  # and captions end at unlike lengths
    return weights | {"text_decoder.cls.predictions.bias": bias}


def save_blip(folder, weights=None):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"height": 32, "width": 32}}))
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    (folder / "model.safetensors").write_bytes(safetensors_bytes(weights or seeded_weights()))
    return folder


def save_pictures(folder, count):
    """Of unlike sizes and colours."""
    from PIL import Image

    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{seed:02}.png" for seed in range(count)]
    for seed, path in enumerate(paths):
        coarse = np.random.default_rng(seed).integers(0, 256, (2, 2, 3), np.uint8)
        Image.fromarray(coarse).resize((20 + 13 * (seed % 7), 90 - 11 * (seed % 5)), Image.BICUBIC).save(path)
    return paths
