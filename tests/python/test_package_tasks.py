"""The Python package's Segmenter, Detector and Captioner, against the commands and Pillow."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import harness
import pliant
from pliant import InputError, Mask
from test_detect import BOX, SCORE, mmdeploy, save_rectangle
from tiny_blip import save_blip, save_pictures
from tiny_sam import save_checkpoint

BOXES = [[12, 21, 59, 43], [23, 6, 43, 11]]
PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    save_checkpoint(folder / "sam")
    Image.fromarray(PIXELS).save(folder / "café.png")
    return folder


@pytest.fixture(scope="module")
def segmenter(folder):
    return pliant.Segmenter(folder / "sam", "cpu", threads=1)


def commands_masks(folder, *words):
    options = ["--model", folder / "sam", "--device", "cpu", "--threads", 1]
    return harness.pliant_json("segment", folder / "café.png", *options, *words)["masks"]


def assert_same_masks(masks, wanted):
    assert wanted
    assert [(m.rle, m.area, list(m.box)) for m in masks] == [(m["rle"], m["area"], m["box"]) for m in wanted]
    assert [mask.score for mask in masks] == pytest.approx([mask["score"] for mask in wanted], abs=1e-4)


def test_a_picture_in_any_form(folder):
    path, image = folder / "café.png", Image.fromarray(PIXELS)
    rgba, column_major = np.asarray(image.convert("RGBA")), np.asfortranarray(PIXELS)
    for source in (path, str(path), path.read_bytes(), image, PIXELS, rgba, column_major):
        np.testing.assert_array_equal(pliant.read_picture(source), PIXELS, strict=True)
    grey = PIXELS[:, :, 0]
    for source in (grey, Image.fromarray(grey), Image.fromarray(grey.astype(np.uint16) * 257)):
        np.testing.assert_array_equal(pliant.read_picture(source), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("picture", "words"),
    [
        (PIXELS / 255, "must be uint8"),
        (PIXELS.transpose(2, 0, 1), "channels seem to come first"),
        (PIXELS[:0], "0"),
        (b"text", "not a JPEG"),
        ("absent.jpg", "absent.jpg"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_picture(segmenter, picture, words):
    with pytest.raises(InputError, match=words):
        segmenter.segment(picture, BOXES)


def test_boxes_and_points_give_the_commands_masks(segmenter, folder):
    encoded = segmenter.encode(PIXELS)
    assert (encoded.width, encoded.height) == (64, 48)
    wanted = commands_masks(folder, "--boxes", json.dumps(BOXES))
    for boxes in (BOXES, np.float32(BOXES), [tuple(box) for box in np.int64(BOXES)], json.dumps(BOXES)):
        assert_same_masks(segmenter.segment(encoded, boxes), wanted)
    points = [[[20, 30], [5, 5, 0]], [[40.5, 10]]]
    assert_same_masks(segmenter.segment(PIXELS, points=points), commands_masks(folder, "--points", json.dumps(points)))
    assert segmenter.segment(encoded, np.zeros((0, 4))) == []


def test_everything(segmenter, folder):
    wanted = commands_masks(folder, "--everything", "--grid", 3, "--min-score", -1, "--min-stability", 0)
    assert_same_masks(segmenter.everything(PIXELS, grid=3, min_score=-1, min_stability=0), wanted)


def test_a_previous_mask(segmenter, folder, tmp_path):
    [first] = segmenter.segment(PIXELS, BOXES[0], keep_logits=True)
    np.save(tmp_path / "logits.npy", first.logits)
    wanted = commands_masks(folder, "--boxes", json.dumps(BOXES[0]), "--mask", tmp_path / "logits.npy")
    assert_same_masks(segmenter.segment(PIXELS, BOXES[0], previous=pickle.loads(pickle.dumps(first))), wanted)
    with pytest.raises(InputError, match="each of the 2 objects"):
        segmenter.segment(PIXELS, BOXES, previous=first)


@pytest.mark.parametrize(
    ("prompts", "words"),
    [
        ({}, "say what to segment"),
        ({"boxes": [[1, 2, 3]]}, "cannot read the boxes"),
        ({"boxes": [[30, 2, 3, 40]]}, "inverted"),
        ({"boxes": [[0, 0, np.nan, 4]]}, "finite"),
        ({"points": [[900, 1]]}, "outside the picture"),
        ({"boxes": BOXES[0], "previous": [PIXELS]}, "pliant.Mask"),
    ],
)
def test_wrong_prompts(segmenter, prompts, words):
    with pytest.raises(InputError, match=words):
        segmenter.segment(PIXELS, **prompts)


def test_a_masks_pixels_and_drawing(tmp_path):
    # Down the columns of 2 rows by 3: one pixel outside, two inside, three outside.
    mask = Mask.from_rle({"size": [2, 3], "counts": b"123"})
    np.testing.assert_array_equal(np.asarray(mask), np.bool_([[0, 1, 0], [1, 0, 0]]), strict=True)
    assert (mask.area, mask.box) == (2, (0, 0, 2, 2))
    black = np.zeros((2, 3, 3), np.uint8)
    pliant.write_picture(tmp_path / "drawn.png", pliant.draw_masks(black, mask))
    assert np.asarray(Image.open(tmp_path / "drawn.png"))[mask.pixels()].any(axis=1).all()
    assert not black.any()
    assert pliant.list_pictures(tmp_path) == [str(tmp_path / "drawn.png")]
    with pytest.raises(InputError, match="cannot have runs"):
        Mask.from_rle({"size": [9, 9], "counts": "123"})


def test_a_detector_finds_the_rectangle(tmp_path):
    model, picture = mmdeploy().save(tmp_path), save_rectangle(tmp_path, (300, 200))
    detector = pliant.Detector(model, "cpu", labels=["a", "b", "red"], threads=1)
    [found] = detector.detect(picture)
    assert (found.label, found.class_id, detector.labels) == ("red", 2, ["a", "b", "red"])
    assert found.box == pytest.approx(BOX, abs=2)
    assert found.score == pytest.approx(SCORE, abs=0.01)
    assert detector.detect(picture, threshold=0.95) == []
    assert pliant.Detector(model, "cpu", labels="coco", threads=1).detect(picture)[0].label == "car"
    with pytest.raises(InputError, match="threshold must be a number from 0 to 1"):
        detector.detect(picture, threshold=50)


def test_captions_are_those_of_transformers(tmp_path):
    save_blip(tmp_path / "blip")
    save_pictures(tmp_path / "photos", 3)
    pictures = pliant.list_pictures(tmp_path / "photos")
    plain, beams, prompted, *_ = json.loads((Path(__file__).parent / "tiny_blip_captions.json").read_text())
    captioner = pliant.Captioner(tmp_path / "blip", "cpu", threads=1)
    assert [captioner.caption(picture) for picture in pictures] == plain["captions"]
    assert captioner.caption_batch(pictures, beams=3) == beams["captions"]
    assert captioner.caption_batch(pictures, "A picture of CAFÉS.", beams=2) == prompted["captions"]
    with pytest.raises(InputError, match="a list of pictures"):
        captioner.caption_batch(pictures[0])
