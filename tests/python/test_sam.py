"""SAM against transformers: the trained ViT-B on photographs, and small seeded models of other proportions."""

import json
import re
import subprocess
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import PROGRAM, assert_same, pliant_json, run_sets

pytestmark = pytest.mark.full

TRAINED = "facebook/sam-vit-base"


class Oracle:
    """transformers' answers for one picture."""

    def __init__(self, model, path, **preprocessing):
        from transformers import SamImageProcessorPil, SamProcessor

        self.model, self.path = model.eval().requires_grad_(False), path
        self.processor = SamProcessor(SamImageProcessorPil(**preprocessing))
        self.picture = Image.open(path).convert("RGB")
        self.embeddings = model.get_image_embeddings(self.processor(self.picture, return_tensors="pt")["pixel_values"])

    def answer(self, box=None, points=()):
        prompt = {}
        if box:
            prompt["input_boxes"] = [[np.clip(box, 0, self.picture.size * 2).astype(float).tolist()]]
        if points:
            prompt["input_points"] = [[[[float(x), float(y)] for x, y, _ in points]]]
            prompt["input_labels"] = [[[label for _, _, label in points]]]
        inputs = self.processor(self.picture, **prompt, return_tensors="pt")
        prompt = {name: inputs[name] if "labels" in name else inputs[name].float() for name in prompt}
        outputs = self.model(image_embeddings=self.embeddings, multimask_output=not box and len(points) == 1, **prompt)
        sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
        best = outputs.iou_scores.argmax()
        masks = self.processor.image_processor.post_process_masks(outputs.pred_masks, *sizes)
        return masks[0][0, best].numpy(), float(outputs.iou_scores[0, 0, best])

    def check(self, mask, box=None, points=()):
        from pycocotools import mask as coco

        wanted, score = self.answer(box, points)
        pixels = coco.decode(mask["rle"]).astype(bool)
        assert (pixels & wanted).sum() >= 0.99 * (pixels | wanted).sum(), (box, points)
        assert mask["score"] == pytest.approx(score, abs=5e-3)
        assert mask["rle"]["counts"] == coco.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
        x, y, width, height = coco.toBbox(mask["rle"])
        assert (mask["area"], mask["box"]) == (pixels.sum(), [x, y, x + width, y + height])


def photograph(name):
    return files("skimage") / "data" / name


@pytest.fixture(scope="module")
def trained():
    from transformers import SamModel

    return SamModel.from_pretrained(TRAINED)


@pytest.fixture(scope="module")
def astronaut(trained):
    return Oracle(trained, photograph("astronaut.png"))


def segment(path, *words):
    return pliant_json("segment", path, *words, timeout=900)["masks"]


def random_boxes(count):
    random = np.random.default_rng(count)
    corners = random.integers(0, 400, (count, 2))
    return np.hstack([corners, corners + random.integers(40, 250, (count, 2))]).tolist()


@pytest.mark.parametrize(
    "boxes",
    [
        [[20, 15, 365, 511]],
        [[278, 342, 505, 511], [355, 0, 470, 285]],
        [[127, 219, 592, 736], [235, 6, 431, 115]],
        random_boxes(17),
    ],
    ids=["one", "the demo's two", "two that overhang", "seventeen"],
)
def test_boxes(astronaut, boxes):
    for mask, box in zip(segment(astronaut.path, "--boxes", json.dumps(boxes)), boxes, strict=True):
        astronaut.check(mask, box)


def test_five_hundred_boxes_fit_in_two_gigabytes(astronaut, tmp_path):
    boxes = random_boxes(500)
    command = [PROGRAM, "segment", astronaut.path, "--boxes", json.dumps(boxes), "--json", "--device", "cpu"]
    with (tmp_path / "masks.json").open("w") as output, subprocess.Popen(command, stdout=output) as process:
        peak = peak_bytes(process)
    assert process.returncode == 0
    assert 375e6 < peak < 2e9
    masks = json.loads((tmp_path / "masks.json").read_text())["masks"]
    assert len(masks) == len(boxes)
    for index in [*range(0, 500, 13), 499]:
        astronaut.check(masks[index], boxes[index])


def peak_bytes(process):
    """Read from /proc while it runs: a child's rusage starts from the size of its parent, which holds PyTorch."""
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *(1024 * int(size) for size in re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.05)
    return peak


def test_clicks_on_a_wide_jpeg(trained):
    oracle = Oracle(trained, photograph("rocket.jpg"))
    objects = [[[322, 250, 1]], [[322, 250, 1], [322, 150, 1]], [[200, 330, 1], [322, 250, 0], [100, 50, 0]]]
    for mask, points in zip(segment(oracle.path, "--points", json.dumps(objects)), objects, strict=True):
        oracle.check(mask, points=points)


def test_boxes_with_clicks_on_a_large_tall_picture(trained, tmp_path):
    Image.open(photograph("coffee.png")).crop((150, 0, 450, 400)).resize((1501, 2003)).save(tmp_path / "cup.png")
    oracle = Oracle(trained, tmp_path / "cup.png")
    boxes, objects = [[100, 80, 1320, 1540], [860, 320, 1400, 1650]], [[[700, 700, 0]], []]
    masks = segment(oracle.path, "--boxes", json.dumps(boxes), "--points", json.dumps(objects))
    for mask, box, points in zip(masks, boxes, objects, strict=True):
        oracle.check(mask, box, points)


def seeded_sam(size, vision, decoder):
    import torch
    from transformers import SamConfig, SamModel

    torch.manual_seed(0)
    model = SamModel(
        SamConfig(
            vision_config={"image_size": size, "output_channels": 64, "num_pos_feats": 32, **vision},
            prompt_encoder_config={"image_size": size, "hidden_size": 64},
            mask_decoder_config={"hidden_size": 64, "mlp_dim": 96, "iou_head_hidden_dim": 24, **decoder},
        )
    ).requires_grad_(False)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.normal_(name.endswith("weight"), 0.1)
        else:
            weight.normal_(
                0, 1 if "embed" in name and weight.ndim == 2 else weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1
            )
    return model.eval()


def vision(depth, heads, head_size, window, global_blocks, **more):
    sizes = {"num_hidden_layers": depth, "num_attention_heads": heads, "hidden_size": heads * head_size}
    return {**sizes, "mlp_dim": 58, "window_size": window, "global_attn_indexes": global_blocks, **more}


PROPORTIONS = {
    "heads of 14, as in SlimSAM": (256, vision(3, 3, 14, 7, [1]), {}),
    "heads of 80, as in ViT-H": (320, vision(4, 2, 80, 14, [3]), {"num_attention_heads": 2, "num_hidden_layers": 3}),
    "no positions or biases": (
        128,
        vision(2, 4, 8, 4, [], use_rel_pos=False, use_abs_pos=False, qkv_bias=False),
        {"num_multimask_outputs": 2, "iou_head_depth": 4},
    ),
}


@pytest.mark.parametrize("proportions", PROPORTIONS)
def test_other_proportions(proportions, device, tmp_path):
    import torch

    size = PROPORTIONS[proportions][0]
    model = seeded_sam(*PROPORTIONS[proportions])
    model.save_pretrained(tmp_path / "sam", max_shard_size="300KB")
    options = ["--device", device, "--precision", "fp32"]

    pixels = torch.randn(2, 3, size, size)
    embeddings = model.get_image_embeddings(pixels)
    _, [got] = run_sets(tmp_path / "sam", [{"pixel_values": pixels.numpy()}], tmp_path, "--graph", "encoder", *options)
    assert_same(got, {"image_embeddings": embeddings.numpy()}, 1e-4)

    corners = torch.rand(5, 2, 2) * size
    wanted = model(image_embeddings=embeddings[:1], input_boxes=corners.reshape(1, 5, 4))
    inputs = {"image_embeddings": embeddings[:1].numpy(), "point_coords": corners.numpy()}
    inputs["point_labels"] = np.tile(np.float32([2, 3]), (5, 1))
    inputs["mask_indices"] = np.arange(wanted.iou_scores.shape[-1]) + 1
    _, [got] = run_sets(tmp_path / "sam", [inputs], tmp_path, "--graph", "decoder", *options)
    assert_same(
        got, {"low_res_masks": wanted.pred_masks[0].numpy(), "iou_predictions": wanted.iou_scores[0].numpy()}, 1e-4
    )


def test_a_checkpoints_own_preprocessing_is_used(tmp_path):
    size, *proportions = next(iter(PROPORTIONS.values()))
    model = seeded_sam(size, *proportions)
    frame = {"size": {"longest_edge": size}, "pad_size": {"height": size, "width": size}}
    oracle = Oracle(model, photograph("chelsea.png"), image_mean=[0.1, 0.5, 0.9], image_std=[0.5, 0.2, 0.4], **frame)
    model.save_pretrained(tmp_path)
    oracle.processor.save_pretrained(tmp_path)
    [mask] = segment(oracle.path, "--boxes", "[30, 40, 300, 250]", "--model", tmp_path, "--precision", "fp32")
    oracle.check(mask, [30, 40, 300, 250])
