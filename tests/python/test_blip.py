"""BLIP against transformers: the trained large model on photographs, and a tiny seeded one on many searches."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from PIL import Image

from harness import PROGRAM, ROOT, pliant
from tiny_blip import save_blip, save_pictures

pytestmark = pytest.mark.full

TRAINED = "Salesforce/blip-image-captioning-large"
PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png"]
SETTINGS = {"--beams": "num_beams", "--min-tokens": "min_new_tokens", "--max-tokens": "max_new_tokens"}


class Oracle:
    def __init__(self, name):
        from transformers import BertTokenizer, BlipForConditionalGeneration, BlipImageProcessor

        self.name = name
        self.model = BlipForConditionalGeneration.from_pretrained(name).eval().requires_grad_(False)
        self.tokenizer = BertTokenizer.from_pretrained(name)
        self.processor = BlipImageProcessor.from_pretrained(name)
        self.embeddings = {}

    def caption(self, path, flags):
        """`generate`, with the vision model's result kept from one search to the next."""
        flags = dict(zip(flags[::2], flags[1::2], strict=True))
        pixels = self.processor(Image.open(path).convert("RGB"), return_tensors="pt")["pixel_values"]
        vision = self.model.vision_model
        if path not in self.embeddings:
            self.embeddings[path] = type(vision).forward(vision, pixels)
        vision.forward = lambda **_: self.embeddings[path]
        prompt = self.tokenizer(flags.pop("--prompt", ""), return_tensors="pt")["input_ids"]
        ids = self.model.generate(pixels, prompt, **{SETTINGS[flag]: int(value) for flag, value in flags.items()})
        return self.tokenizer.decode(ids[0], skip_special_tokens=True)

    def check(self, paths, *flags):
        done = pliant("caption", *paths, "--model", self.name, *flags, "--precision", "fp32", "--json", timeout=900)
        captions = [json.loads(line)["caption"] for line in done.stdout.splitlines()]
        assert captions == [self.caption(path, flags) for path in paths]
        return captions


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return Oracle(save_blip(tmp_path_factory.mktemp("tiny") / "blip"))


@pytest.fixture(scope="module")
def trained():
    return Oracle(TRAINED)


@pytest.mark.parametrize("beams", ["1", "3"])
def test_trained_captions(trained, beams):
    captions = trained.check([files("skimage") / "data" / name for name in PHOTOGRAPHS], "--beams", beams)
    print(*captions, sep="\n")
    assert "cat" in captions[1]


def test_the_trained_tokenizer(trained):
    prompt = "A naïve CAFÉ\u2019s sign:\t«東京 №5», isn't it? 3.5$ un\u00adbelievably \U0001f600 한글 İ " + "z" * 101
    trained.check([files("skimage") / "data" / PHOTOGRAPHS[0]], "--prompt", prompt, "--max-tokens", "2")


@pytest.mark.parametrize("beams", ["1", "2", "3", "7"])
@pytest.mark.parametrize(
    "flags", [[], ["--prompt", "A picture of"], ["--min-tokens", "35", "--max-tokens", "60"], ["--max-tokens", "1"]]
)
def test_searches(tiny, tmp_path, beams, flags):
    tiny.check(save_pictures(tmp_path, 10), "--beams", beams, *flags)


def test_the_captions_that_the_quick_tests_expect(tiny, tmp_path):
    paths = save_pictures(tmp_path, 3)
    for case in json.loads((Path(__file__).parent / "tiny_blip_captions.json").read_text()):
        assert [tiny.caption(path, case["flags"]) for path in paths] == case["captions"]


def test_a_pickled_checkpoint_as_the_base_model_is_published(tiny, tmp_path):
    import torch

    folder = save_blip(tmp_path / "blip")
    (folder / "model.safetensors").unlink()
    torch.save(tiny.model.state_dict(), folder / "pytorch_model.bin")
    Oracle(folder).check(save_pictures(tmp_path, 3), "--beams", "2")


def test_failure_4(tmp_path):
    """BLIP-large's decoder as TensorRT's demo splits it, with the profile that took the text model's width."""
    command = [sys.executable, ROOT / "examples" / "blip_large.py", "--pliant", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    refusal, captioning = done.stdout.split("$ pliant")[1:]
    assert "axis 2" in refusal
    assert "crossattention.self.key" in refusal
    assert "--trt-max-shapes input_ids:[4,40] image_embeds:[4,577,1024]" in refusal
    assert "cat" in captioning.splitlines()[1].split(": ")[1]
