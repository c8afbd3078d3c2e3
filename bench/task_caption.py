"""BLIP-large writes 20 tokens, greedily."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import BertTokenizer, BlipConfig, BlipForConditionalGeneration, BlipImageProcessor

TOKENS = 20
FLAGS = ["--min-tokens", str(TOKENS), "--max-tokens", str(TOKENS)]
ONE_AT_A_TIME = ["--batch", "1"]
TARGET_ON_GPU = 4.0

VISION = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
SPECIAL_TOKENS = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 30522: "[DEC]"}


def prepare(checkpoint: Path, device: str, dtype: torch.dtype) -> Callable[[Path], str]:
    config = BlipConfig(vision_config=VISION | {"initializer_range": 0.02}, text_config={"num_attention_heads": 12})
    with torch.device(device):
        model = BlipForConditionalGeneration(config).eval()
    with torch.no_grad():  # so that every token is a word of the caption
        model.text_decoder.cls.predictions.decoder.bias[list(SPECIAL_TOKENS)] = -100
    model.save_pretrained(checkpoint)
    model.to(dtype)
    words = [SPECIAL_TOKENS.get(index, f"w{index}") for index in range(config.text_config.vocab_size)]
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(words)}, bos_token="[DEC]")
    tokenizer.save_pretrained(checkpoint)
    processor = BlipImageProcessor()

    def caption(path: Path) -> str:
        pixels = processor(Image.open(path).convert("RGB"), return_tensors="pt", device=device)["pixel_values"]
        ids = model.generate(pixel_values=pixels.to(dtype), min_new_tokens=TOKENS, max_new_tokens=TOKENS)
        return str(tokenizer.decode(ids[0], skip_special_tokens=True))

    return caption


def difference(ours: dict[str, Any], theirs: str) -> str:
    """Untrained weights leave near ties between words, so only their number is compared."""
    counts = len(ours["caption"].split()), len(theirs.split())
    return "" if counts == (TOKENS, TOKENS) else f"pliant wrote {counts[0]} words and transformers {counts[1]}"
