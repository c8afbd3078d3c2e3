"""The segment command and checkpoints, on a tiny seeded SAM."""

import json

import numpy as np
import pytest
from PIL import Image

from harness import TINY_DETECTOR, pliant
from tiny_sam import CONFIG, checkpoint_files, save_checkpoint, seeded_weights

BOXES = "[[12, 21, 59, 43], [23, 6, 43, 11]]"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(tmp_path / "sam")
    for seed, name in enumerate(["a.png", "b.png"]):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8)).save(name)
    return tmp_path


def segment(*words, model="sam", device="reference", **options):
    return pliant("segment", *words, "--model", model, "--device", device, **options)


def masks(*words, **options):
    return json.loads(segment("a.png", *words, "--json", **options).stdout)["masks"]


def test_two_boxes_take_one_call_of_each_graph():
    done = segment("a.png", "--boxes", BOXES, "--json", "-v")
    assert (done.stderr.count("encoder call"), done.stderr.count("decoder call")) == (1, 1)
    result = json.loads(done.stdout)
    assert result["picture"] == "a.png"
    first, second = result["masks"]
    assert list(first) == ["score", "area", "box", "rle"]
    assert first["rle"]["size"] == [48, 64]
    assert first["rle"] != second["rle"]
    assert masks("--boxes", "23,6,43,11")[0]["rle"] == second["rle"]


def test_every_back_end_agrees(device):
    prompts = ["--boxes", json.dumps([[i, i, 40 + i, 30 + i] for i in range(17)]), "--precision", "fp32"]
    for got, wanted in zip(masks(*prompts, device=device), masks(*prompts), strict=True):
        assert got["score"] == pytest.approx(wanted["score"], abs=1e-4)
        assert got["area"] == pytest.approx(wanted["area"], abs=1)


def test_an_overhanging_box_is_clipped():
    assert masks("--boxes", "[[-20, 10, 900, 736]]") == masks("--boxes", "[[0, 10, 64, 48]]")


def test_prompts_from_a_file(folder):
    (folder / "boxes.txt").write_text(BOXES + "\r\n", encoding="utf-16")
    assert masks("--boxes", "@boxes.txt") == masks("--boxes", BOXES)


def test_a_bad_picture_does_not_stop_the_others(folder):
    done = segment("a.png", "gone.png", "b.png", "--points", "9,9", "--json", "-o", "drawn", status=2)
    assert [json.loads(line)["picture"] for line in done.stdout.splitlines()] == ["a.png", "b.png"]
    assert "cannot open gone.png" in done.stderr
    assert sorted(path.name for path in (folder / "drawn").iterdir()) == ["a.masks.png", "b.masks.png"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--boxes"),
        (["--boxes", " "], "is empty"),
        (["--boxes", "[[1, 2, 3]]"], "box 1 needs 4 numbers"),
        (["--boxes", "[[1, 2, 3, 4], [30, 20, 10, 40]]"], "box 2 [30, 20, 10, 40] is inverted"),
        (["--boxes", "[[70, 2, 80, 4]]"], "a.png: box 1 [70, 2, 80, 4] lies wholly outside"),
        (["--boxes", BOXES, "-o", "masks.gif"], ".png"),
        (["--boxes", BOXES, "-o", "nowhere/masks.png"], "no folder nowhere"),
        (["--boxes", BOXES, "-o", "./a.png"], "overwrite"),
        (["b.png", "--boxes", BOXES, "-o", "masks.png"], "must name a folder"),
    ],
)
def test_wrong_calls_are_refused_before_the_model_is_opened(words, message):
    assert message in segment("a.png", *words, model="./absent", status=2).stderr


def test_another_kind_of_model_is_refused():
    assert "not a Segment Anything" in segment("a.png", "--boxes", BOXES, model=TINY_DETECTOR, status=2).stderr


@pytest.mark.parametrize("options", [{"dtype": "F16"}, {"dtype": "BF16"}, {"shards": 3}])
def test_checkpoints_however_they_are_stored(folder, options):
    other = save_checkpoint(folder / "other", checkpoint_files(**options))
    assert masks("--boxes", BOXES, model=other) == masks("--boxes", BOXES)


def test_a_checkpoint_may_be_named_by_any_of_its_files(folder):
    config = folder / "sam" / "config.json"
    wanted = masks("--boxes", BOXES)
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    for model in ["sam/", "sam/config.json", "sam/model.safetensors"]:
        assert masks("--boxes", BOXES, model=model) == wanted


def test_the_decoder_wants_a_label_for_every_point():
    shapes = ["--shape", "point_coords=3x2x2", "--shape", "mask_indices=1", "--shape"]
    pliant("check", "sam", "--graph", "decoder", *shapes, "point_labels=3x2")
    pliant("check", "sam", "--graph", "decoder", *shapes, "point_labels=1x2", status=1)


def config_with(**vision):
    return json.dumps(CONFIG | {"vision_config": CONFIG["vision_config"] | vision}).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "there is no sam/config.json"),
        ("config.json", b'{"model_type": "sam",\n]', "line 2"),
        ("config.json", b"<!doctype html>", "an HTML page"),
        ("config.json", config_with(window_size="3"), "'vision_config.window_size' must be a number"),
        ("config.json", config_with(num_attention_heads=0), "from 1 to"),
        ("config.json", config_with(window_size=4), "layers.0.attn.rel_pos_h' is 5x6"),
        ("config.json", config_with(num_hidden_layers=1), "the weights hold 'vision_encoder.layers.1' too"),
        ("config.json", config_with(num_hidden_layers=3), "layers.2.layer_norm1.weight' is missing"),
        ("model.safetensors", None, "there is no sam/model.safetensors"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("preprocessor_config.json", b'{"image_std": [1, 0, 1]}', "'image_std' must be positive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_checkpoints(folder, name, content, message):
    (folder / "sam" / name).unlink(missing_ok=True)
    if content is not None:
        (folder / "sam" / name).write_bytes(content)
    assert message in segment("a.png", "--boxes", BOXES, status=2).stderr


def test_a_missing_shard_is_named(folder):
    files = checkpoint_files(shards=3)
    del files["model-2-of-3.safetensors"]
    done = segment("a.png", "--boxes", BOXES, model=save_checkpoint(folder / "other", files), status=2)
    assert "model-2-of-3.safetensors is missing" in done.stderr


def test_weights_that_are_not_numbers_give_an_error(folder):
    weights = seeded_weights()
    weights["vision_encoder.pos_embed"][0, 0, 0, 0] = np.nan
    model = save_checkpoint(folder / "other", checkpoint_files(weights))
    assert "not finite" in segment("a.png", "--boxes", BOXES, model=model, status=2).stderr
