"""The caption command, on a tiny seeded BLIP. test_blip.py holds it to transformers."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import TINY_DETECTOR, pliant
from mock_hub import MODEL_ID, mock_hub
from tiny_blip import CONFIG, WORDS, save_blip, save_pictures, seeded_weights
from tiny_sam import save_checkpoint

# What transformers 5.17 writes for the first three pictures; test_blip.py checks that.
EXPECTED = json.loads((Path(__file__).parent / "tiny_blip_captions.json").read_text())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_blip(tmp_path / "blip")
    save_pictures(tmp_path / "photos", 3)
    return tmp_path


def caption(*words, model="blip", device="cpu", **options):
    return pliant("caption", "photos", *words, "--model", model, "--device", device, "--threads", "1", **options)


def captions(*words, **options):
    return [json.loads(line)["caption"] for line in caption(*words, "--json", **options).stdout.splitlines()]


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: " ".join(case["flags"]))
def test_captions_are_those_of_transformers(device, case):
    assert captions(*case["flags"], "--precision", "fp32", device=device) == case["captions"]


@pytest.mark.parametrize("beams", ["1", "3"])
def test_a_batch_gives_what_single_pictures_give(beams):
    done = caption("--beams", beams, "--batch", "2", "-v")
    assert done.stderr.count("encoder call") == 2
    assert done.stdout == caption("--beams", beams, "--batch", "1").stdout


def test_half_precision_starts_as_full_precision_does(device):
    flags = ["--max-tokens", "3", "--precision"]
    assert captions(*flags, "fp16", device=device) == captions(*flags, "fp32", device=device)


def test_an_engine_file_holds_the_tokenizer():
    pliant("build", "blip", "-o", "blip.pliant")
    assert captions("--prompt", "Cafés", model="blip.pliant") == captions("--prompt", "Cafés")


def test_the_vocabulary_however_it_is_saved():
    wanted = captions("--prompt", "cafes.")
    assert wanted[0].startswith("cafes.")
    Path("blip/vocab.txt").write_text("\n".join(WORDS), encoding="utf-8-sig", newline="\r\n")
    assert captions("--prompt", "cafes.") == wanted
    Path("blip/vocab.txt").unlink()
    assert f"no vocabulary: put its tokenizer.json or vocab.txt in {Path.cwd() / 'blip'}" in caption(status=2).stderr
    pliant("build", "blip", "-o", "blip.pliant")
    assert "no vocabulary: build it again" in caption(model="blip.pliant", status=2).stderr
    Path("blip/tokenizer.json").write_text(json.dumps({"model": {"vocab": {w: i for i, w in enumerate(WORDS)}}}))
    assert captions("--prompt", "cafes.") == wanted


def test_a_cache_that_has_the_weights_and_no_vocabulary(monkeypatch):
    for name in ["HF_TOKEN", "HF_HUB_OFFLINE"]:
        monkeypatch.delenv(name, raising=False)
    with mock_hub({path.name: path.read_bytes() for path in Path("blip").iterdir()}) as hub:
        env = {"HF_ENDPOINT": hub.endpoint, "HF_HOME": "home", "HF_HUB_CACHE": "hub", "no_proxy": "127.0.0.1,127.0.0.2"}
        wanted = captions(model=MODEL_ID, env=env)
        [vocabulary] = Path("hub").rglob("vocab.txt")
        vocabulary.unlink()
        message = caption(model=MODEL_ID, env=env | {"HF_HUB_OFFLINE": "1"}, status=2).stderr
        assert f"{vocabulary.parent}, and the hub was not asked, since HF_HUB_OFFLINE is set" in message
        assert captions(model=MODEL_ID, env=env) == wanted == captions()


def test_more_least_tokens_raise_the_most():
    assert captions("--min-tokens", "30") == captions("--min-tokens", "30", "--max-tokens", "30")


def test_sizes_come_from_the_tensors():
    wanted = captions()
    wrong = {"hidden_size": 768, "num_hidden_layers": 12, "encoder_hidden_size": 768, "image_size": 384}
    config = CONFIG | {part: CONFIG[part] | wrong for part in ("vision_config", "text_config")}
    Path("blip/config.json").write_text(json.dumps(config))
    assert captions() == wanted


def test_outputs():
    wanted = captions("--prompt", '"a"', "--coco", "coco.json", "--captions", "texts", "-o", "drawn")
    coco = json.loads(Path("coco.json").read_text())
    assert [(note["image_id"], note["caption"]) for note in coco["annotations"]] == list(enumerate(wanted, 1))
    assert Path("texts/01.txt").read_text() == wanted[1] + "\n"
    assert (np.asarray(Image.open("drawn/02.caption.png")) == 255).all(axis=2).sum() > 20
    assert caption("--prompt", '"a"').stdout.splitlines()[0] == f"photos/00.png: {wanted[0]}"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--beams", "0"], "--beams must be a whole number from 1 to 64"),
        (["--prompt", "caf\udce9"], "--prompt is not UTF-8: its byte 4 is 0xE9"),
        (["--min-tokens", "9", "--max-tokens", "8"], "--min-tokens 9 is more than --max-tokens 8"),
        (["--prompt", "a " * 61], "up to 80 tokens, but the prompt has 61 and 20 more may follow"),
    ],
)
def test_wrong_calls(words, message):
    assert message in caption(*words, status=2).stderr


def test_other_models_are_named(folder):
    assert "needs a BLIP checkpoint" in caption(model=TINY_DETECTOR, status=2).stderr
    assert "sam is a 'sam' model" in caption(model=save_checkpoint(folder / "sam"), status=2).stderr
    Path("blip/config.json").write_text('{"model_type": "blip-2"}')
    assert "describes a 'blip-2' model" in caption(status=2).stderr


KEY = "text_decoder.bert.encoder.layer.1.crossattention.self.key.weight"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"text_encoder.embeddings.weight": np.ones(2)}, ["expected a BLIP that writes captions", "'text_encoder'"]),
        ({KEY: np.ones((32, 32))}, [f"'{KEY}' is 32x32", "32x48"]),
        ({"vision_model.embeddings.position_embedding": np.ones((1, 16, 48))}, ["16 positions", "more than a square"]),
        ({KEY: np.full((32, 48), np.nan)}, ["not finite"]),
    ],
)
def test_weights_that_do_not_fit(folder, changes, words):
    model = save_blip(folder / "other", seeded_weights() | {name: a.astype(np.float32) for name, a in changes.items()})
    message = caption(model=model, status=2).stderr
    assert all(word in message for word in words), message
