"""BLIP-large, whose picture tokens are 1024 wide while its text model is 768 wide.

A TensorRT profile that takes the width from the text model fits BLIP-base, and fails on the large one. This exports the
decoder and shows what `pliant check` says of that profile. Then it captions a photograph with no profile at all.
It needs the packages in tests/python/requirements-full.txt, and downloads 1.9 GB.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import torch
from transformers import BlipForConditionalGeneration

MODEL = "Salesforce/blip-image-captioning-large"
PROFILE = """
    --trt-min-shapes input_ids:[1,1] image_embeds:[1,577,768]
    --trt-opt-shapes input_ids:[1,20] image_embeds:[1,577,768]
    --trt-max-shapes input_ids:[4,40] image_embeds:[4,577,768]
"""


class Decoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.text = BlipForConditionalGeneration.from_pretrained(MODEL).text_decoder

    def forward(self, input_ids: torch.Tensor, image_embeds: torch.Tensor) -> torch.Tensor:
        return self.text(input_ids=input_ids, encoder_hidden_states=image_embeds, use_cache=False).logits


def export_decoder(path: Path) -> None:
    torch.onnx.export(
        Decoder().eval(),
        (torch.ones(2, 5, dtype=torch.int64), torch.zeros(2, 577, 1024)),
        path,
        input_names=["input_ids", "image_embeds"],
        output_names=["logits"],
        dynamic_axes={"input_ids": {0: "batch", 1: "tokens"}, "image_embeds": {0: "batch", 2: "width"}},
        opset_version=17,
        do_constant_folding=False,  # so that the weights keep their names
        dynamo=False,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="by default, scikit-image's cat")
    parser.add_argument("--pliant", default=Path(__file__).resolve().parents[1] / "build" / "bin" / "pliant")
    options = parser.parse_args()

    def pliant(*words: object) -> int:
        print("$ pliant", shlex.join(map(str, words)), flush=True)
        return subprocess.run([options.pliant, *map(str, words)], check=False).returncode

    with tempfile.TemporaryDirectory() as folder:
        decoder = Path(folder) / "decoder.onnx"
        export_decoder(decoder)
        if pliant("check", decoder, *PROFILE.split()) != 1:
            sys.exit("the profile should have been refused")
    return pliant("caption", options.picture or files("skimage") / "data" / "chelsea.png", "--model", MODEL)


if __name__ == "__main__":
    sys.exit(main())
