"""The segment command and checkpoints, on a tiny seeded SAM."""

import json
import shutil

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from harness import TINY_DETECTOR, make_model, pliant, port, save_model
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


def test_a_pattern_to_keep_in_fp32_may_be_meant_for_either_half():
    narrow = ["--boxes", BOXES, "--precision", "fp16"]
    for pattern in ["/vision_encoder/*", "/mask_decoder/*"]:
        assert masks(*narrow, "--keep-fp32", pattern) != masks(*narrow)
    assert "matches the name of no node" in segment("a.png", *narrow, "--keep-fp32", "/absent", status=2).stderr


def test_an_overhanging_box_is_clipped():
    assert masks("--boxes", "[[-20, 10, 900, 736]]") == masks("--boxes", "[[0, 10, 64, 48]]")


def test_prompts_from_a_file(folder):
    (folder / "boxes.txt").write_text(BOXES + "\r\n", encoding="utf-16")
    assert masks("--boxes", "@boxes.txt") == masks("--boxes", BOXES)


def test_a_previous_mask_from_a_picture_or_from_json(folder):
    pixels = np.zeros((48, 64), np.uint8)
    pixels[:, 16:32] = 1
    Image.fromarray(pixels).save("mask.png")
    (folder / "mask.json").write_text(json.dumps({"masks": [{"rle": {"size": [48, 64], "counts": "Ph0Ph0P`1"}}]}))
    plain, *improved = (
        masks("--boxes", "16,0,32,48", *more) for more in ([], ["--mask", "mask.png"], ["--mask", "mask.json"])
    )
    assert plain != improved[0] == improved[1] == masks("--mask", "mask.png")


def painted(inside, outside, dtype=np.uint8):
    pixels = np.full((48, 64, np.size(inside)), outside, dtype)
    pixels[8:40, 16:32] = inside
    return pixels.squeeze()


def cut_out():
    pixels = painted([0, 0, 0, 255], 0)
    pixels[..., :3] = np.random.default_rng(0).integers(0, 180, (48, 64, 3))
    return pixels


def with_a_clear_margin():
    pixels = painted([255] * 4, [0, 0, 0, 255])
    pixels[:2] = 0
    return pixels


MASK_PICTURES = {
    "white with alpha.png": painted([255] * 4, [255, 255, 255, 0]),
    "white with alpha.webp": painted([255] * 4, [255, 255, 255, 0]),
    "black with alpha.png": painted([0, 0, 0, 255], 0),
    "grey with alpha.png": painted([90, 255], [90, 0]),
    "cut out.png": cut_out(),
    "all opaque.png": painted([255] * 4, [0, 0, 0, 255]),
    "all opaque.bmp": painted([255] * 4, [0, 0, 0, 255]),
    "clear margin.png": with_a_clear_margin(),
    "ones in 16 bits.png": painted(1, 0, np.uint16),
    "white in 16 bits.png": painted(65535, 200, np.uint16),
}


@pytest.mark.parametrize("name", MASK_PICTURES)
def test_a_mask_however_it_is_painted(name):
    Image.fromarray(painted(255, 0)).save("plain.png")
    Image.fromarray(MASK_PICTURES[name]).save(name, lossless=True)
    assert masks("--mask", name) == masks("--mask", "plain.png")


def test_an_empty_mask_is_called_so():
    Image.new("L", (64, 48)).save("black.png")
    assert "the previous mask of object 1 is empty" in segment("a.png", "--mask", "black.png", status=2).stderr
    assert "the mask black.png is empty" in segment("a.png", "--mask", "black.png", "--points", "9,9").stderr


def test_prompts_that_look_normalised():
    assert "the boxes look normalised" in segment("a.png", "--boxes", "[[0.1, 0.1, 0.8, 0.9]]").stderr
    assert "the points look normalised" in segment("a.png", "--points", "0.5,0.5").stderr
    assert segment("a.png", "--boxes", "[[0, 0, 1, 1], [0, 0, 9, 9]]", "--points", "[[[0, 0]], []]").stderr == ""


def test_lists_of_numbers_as_numpy_and_pytorch_print_them():
    wanted = masks("--boxes", "10,10,40,30")
    for text in [
        repr([np.float32(10), np.float64(10), np.int64(40), np.uint8(30)]),
        "[(np.int32(10), array(10.), 40, 30)]",
        "[tensor(10., device='cuda:0'), tensor(10.), tensor(40), tensor(30.)]",
        "tensor([[10., 10., 40., 30.]], grad_fn=<MulBackward0>)",
        "numpy.array([10, 10, 40, 30], dtype=np.float32)",
    ]:
        assert masks("--boxes", text) == wanted
    assert "expected a number at 'np.sqrt" in segment("a.png", "--boxes", "[np.sqrt(9), 1, 9, 9]", status=2).stderr


def test_everything_is_filtered_by_score_area_and_overlap():
    every = ["--everything", "--grid", "3", "--min-stability", "0"]
    found = masks(*every, "--max-overlap", "1", "--min-score=-1")
    scores = [mask["score"] for mask in found]
    assert scores == sorted(scores, reverse=True)
    assert masks("--points", "32,24")[0] in found
    limit, least = (scores[4] + scores[5]) / 2, sorted(mask["area"] for mask in found)[4]
    assert masks(*every, "--max-overlap", "1", f"--min-score={limit}") == found[:5]
    large = masks(*every, "--max-overlap", "1", "--min-score=-1", "--min-area", least)
    assert large == [mask for mask in found if mask["area"] >= least] != found
    assert masks(*every, "--max-overlap", "0", "--min-score=-1") == found[:1]


def toy_pair(folder, channels=4):
    """An encoder for 32-pixel pictures, and a decoder whose only mask is the first channel of what that makes."""
    folder.mkdir(exist_ok=True)
    convolution = helper.make_node("Conv", ["x", "w"], ["features"], strides=[16, 16])
    weights = {"w": np.full((4, 3, 16, 16), 0.01, np.float32)}
    encoder = make_model([convolution], [port("x", [1, 3, 32, 32])], [port("features", None)], weights)
    nodes = [
        helper.make_node("Gather", ["image_embeddings", "first"], ["masks"], axis=1),
        helper.make_node("ReduceMax", ["point_coords"], ["largest"], axes=[2], keepdims=0),
        helper.make_node("Mul", ["largest", "point_labels"], ["weighted"]),
        helper.make_node("ReduceMax", ["weighted"], ["iou_predictions"], axes=[1]),
    ]
    inputs = [
        port("image_embeddings", [1, channels, 2, 2]),
        port("point_coords", [1, "n", 2]),
        port("point_labels", [1, "n"]),
    ]
    decoder = make_model(nodes, inputs, [port("masks", None), port("iou_predictions", None)], {"first": [0]})
    return save_model(encoder, folder / "z.onnx"), save_model(decoder, folder / "y.onnx")


def test_an_onnx_pair_however_it_is_named(folder):
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[:, 32:] = 255
    Image.fromarray(picture).save("a.png")
    encoder, decoder = toy_pair(folder / "pair")
    [mask] = masks("--points", "20,6", "--decoder", decoder, model=encoder)
    assert (mask["score"], mask["box"][1:]) == (10, [0, 64, 64])
    assert 28 < mask["box"][0] < 34
    assert masks("--points", "20,6", model="pair") == [mask]
    (folder / "pair" / "config.yaml").write_text("encoder_model_path: z.onnx\ndecoder_model_path: C:\\models\\y.onnx\n")
    assert masks("--points", "20,6", model=shutil.make_archive("packed", "zip", folder, "pair")) == [mask]
    decoder.unlink()
    done = segment("a.png", "--points", "20,6", model=shutil.make_archive("packed", "zip", folder, "pair"), status=2)
    assert "packed.zip/config.yaml names the file" in done.stderr


def test_halves_that_do_not_fit(folder):
    encoder, decoder = toy_pair(folder, channels=8)

    def complaint(first, second):
        return segment("a.png", "--points", "20,6", "--decoder", second, model=first, status=2).stderr

    assert f"{decoder} expects 'image_embeddings' (1x8x2x2), but {encoder} gives 'features' (1x4x2x2)" in complaint(
        encoder, decoder
    )
    assert "gives 'image_embeddings' (1x16x8x8)" in complaint("sam", decoder)
    assert "expected the inputs 'image_embeddings', 'point_coords'" in complaint(decoder, encoder)
    assert "expected one input of Nx3xSxS or HxWx3, but found 'image_embeddings'" in complaint(decoder, decoder)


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
        (["--points", "[[70, 2]]"], "[70, 2] of object 1 lies outside the picture, which is 64 wide and 48 high"),
        (["--boxes", BOXES, "--everything"], "choose one way"),
        (["--boxes", BOXES, "--grid", "4"], "--grid has a meaning only with --everything"),
        (["--everything", "--grid", "0"], "from 1 to 256"),
        (["--boxes", BOXES, "--mask", "b.png"], "for each of the 2 objects, but --mask gives 1"),
        (["--boxes", BOXES, "--mask", "sam/config.json"], "expected a line of 'pliant segment --json'"),
        (["--boxes", BOXES, "-o", "masks.gif"], ".png"),
        (["--boxes", BOXES, "-o", "nowhere/masks.png"], "no folder nowhere"),
        (["--boxes", BOXES, "-o", "./a.png"], "overwrite"),
        (["--mask", "b.png", "-o", "./b.png"], "would replace the mask b.png"),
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


def test_sizes_come_from_the_weights_and_not_from_the_config(folder):
    wanted = masks("--boxes", BOXES)
    wrong = config_with(
        image_size=64, window_size=4, num_attention_heads=3, num_hidden_layers=1, global_attn_indexes=[]
    )
    (folder / "sam" / "config.json").write_bytes(wrong)
    assert masks("--boxes", BOXES) == wanted


def test_weights_that_are_no_part_of_sam_are_pointed_out(folder):
    more = checkpoint_files(seeded_weights() | {"mask_decoder.hf_token.weight": np.zeros(3, np.float32)})
    done = segment("a.png", "--boxes", BOXES, model=save_checkpoint(folder / "hq", more))
    assert "left out, such as 'mask_decoder.hf_token.weight'" in done.stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "there is no sam/config.json"),
        ("config.json", b'{"model_type": "sam",\n]', "line 2"),
        ("config.json", b"<!doctype html>", "an HTML page"),
        ("config.json", config_with(layer_norm_eps="3"), "'vision_config.layer_norm_eps' must be a number"),
        ("config.json", config_with(use_rel_pos=False, num_attention_heads=0), "from 1 to"),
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
