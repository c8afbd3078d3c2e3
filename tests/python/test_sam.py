"""SAM against transformers: the trained ViT-B on photographs, and small seeded models of other proportions."""

import json
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import PROGRAM, assert_same, run_sets
from sam_oracle import Oracle, check_mask, iou, photograph, pixels_of, segment

pytestmark = pytest.mark.full

TRAINED = "facebook/sam-vit-base"


@pytest.fixture(scope="module")
def trained():
    from transformers import SamModel

    return SamModel.from_pretrained(TRAINED)


@pytest.fixture(scope="module")
def astronaut(trained):
    return Oracle(trained, photograph("astronaut.png"))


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


@pytest.mark.parametrize(
    ("name", "box"), [("chelsea.png", [20, 0, 400, 299]), ("motorcycle_left.png", [110, 70, 690, 460])]
)
def test_a_box_in_other_photographs(trained, name, box):
    oracle = Oracle(trained, photograph(name))
    [mask] = segment(oracle.path, "--boxes", box)
    oracle.check(mask, box)


def test_a_checkpoint_in_metas_format(astronaut, tmp_path):
    import torch

    from sam_models import meta_state_dict

    torch.save(meta_state_dict(astronaut.model), tmp_path / "sam_vit_b.pth")
    [mask] = segment(astronaut.path, "--boxes", "20,15,365,511", "--model", tmp_path / "sam_vit_b.pth")
    (tmp_path / "sam_vit_b.pth").unlink()
    astronaut.check(mask, [20, 15, 365, 511])


def test_previous_masks(astronaut, tmp_path):
    """One object brings logits, and the other only pixels."""
    coarse, logits, _ = astronaut.candidates([20, 15, 365, 511])
    coarse *= 4  # SAM is unsure of this box, and hardly heeds such faint logits.
    np.save(tmp_path / "logits.npy", coarse.numpy())
    Image.fromarray(logits[0] > 0).save(tmp_path / "pixels.png")
    click = [[150, 350, 1]]
    previous = ["--mask", tmp_path / "logits.npy", "--mask", tmp_path / "pixels.png"]
    exact, rough = segment(astronaut.path, "--points", [click, click], *previous)
    astronaut.check(exact, points=click, previous=coarse[0])
    assert iou(pixels_of(rough), logits[0] > 0) > 0.9
    assert iou(pixels_of(exact), astronaut.candidates(points=click)[1][0] > 0) < 0.8


def test_everything(astronaut):
    import torch
    from torchvision.ops import masks_to_boxes, nms

    centres = (np.arange(6) + 0.5) / 6 * 512
    answers = [astronaut.candidates(points=[[x, y, 1]], ambiguous=True) for y in centres for x in centres]
    logits, scores = (torch.from_numpy(np.concatenate([answer[part] for answer in answers])) for part in (1, 2))
    good = (scores > 0.88) & ((logits > 1).sum((1, 2)) >= 0.95 * (logits > -1).sum((1, 2)))
    pixels, scores = logits[good] > 0, scores[good]
    kept = nms(masks_to_boxes(pixels) + torch.tensor([0, 0, 1, 1]), scores, 0.7)
    assert 5 < len(kept) < good.sum() < len(good)
    masks = segment(astronaut.path, "--everything", "--grid", 6, "--precision", "fp32")
    for mask, index in zip(masks, kept, strict=True):
        check_mask(mask, pixels[index].numpy(), scores[index])


PROPORTIONS = {
    "heads of 14, as in SlimSAM": (256, (3, 3, 14, 7, [1]), {}, {}),
    "heads of 80, as in ViT-H": (320, (4, 2, 80, 14, [3]), {}, {"num_attention_heads": 2, "num_hidden_layers": 3}),
    "no positions or biases": (
        128,
        (2, 4, 8, 4, []),
        {"use_rel_pos": False, "use_abs_pos": False, "qkv_bias": False},
        {"num_multimask_outputs": 2, "iou_head_depth": 4},
    ),
}


@pytest.mark.parametrize("proportions", PROPORTIONS)
def test_other_proportions(proportions, device, tmp_path):
    import torch

    from sam_models import SMALL_DECODER, seeded_sam, vision

    size, blocks, switches, decoder = PROPORTIONS[proportions]
    model = seeded_sam(size, vision(*blocks, **switches), SMALL_DECODER | decoder)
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
    from sam_models import small_sam

    model = small_sam()
    oracle = Oracle(model, photograph("chelsea.png"), image_mean=[0.1, 0.5, 0.9], image_std=[0.5, 0.2, 0.4])
    model.save_pretrained(tmp_path)
    oracle.processor.save_pretrained(tmp_path)
    [mask] = segment(oracle.path, "--boxes", "[30, 40, 300, 250]", "--model", tmp_path, "--precision", "fp32")
    oracle.check(mask, [30, 40, 300, 250])
