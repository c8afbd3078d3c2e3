"""The fp16 plan against fp32, with trained weights. With no GPU the CPU runs it, rounding at each store."""

from importlib.resources import files

import numpy as np
import pytest

from harness import pliant_json

pytestmark = pytest.mark.full


def in_both_precisions(command, picture, *words):
    path = files("skimage") / "data" / picture
    return [pliant_json(command, path, *words, "--precision", precision, timeout=900) for precision in ("fp32", "fp16")]


def test_sams_masks_keep_their_pixels():
    """Most of the random boxes frame no object, and their masks are doubtful."""
    from pycocotools import mask as coco

    random = np.random.default_rng(17)
    corners = random.integers(0, 400, (17, 2))
    boxes = np.hstack([corners, corners + random.integers(40, 250, (17, 2))]).tolist()
    boxes += [[20, 15, 365, 511], [278, 342, 505, 511], [355, 0, 470, 285], [127, 219, 592, 736], [235, 6, 431, 115]]
    exact, half = (result["masks"] for result in in_both_precisions("segment", "astronaut.png", "--boxes", boxes))
    overlaps = np.diag(coco.iou([mask["rle"] for mask in half], [mask["rle"] for mask in exact], [0] * len(boxes)))
    print(f"IoU: least {overlaps.min():.4f}, mean {overlaps.mean():.4f}")
    assert overlaps.min() >= 0.99
    assert half != exact


@pytest.mark.parametrize("picture", ["astronaut.png", "coffee.png", "motorcycle_left.png"])
def test_detr_finds_the_same_objects(picture):
    results = in_both_precisions("detect", picture, "--model", "facebook/detr-resnet-50")
    exact, half = (sorted(result["objects"], key=lambda found: (found["label"], found["box"])) for result in results)
    assert [found["label"] for found in half] == [found["label"] for found in exact] != []
    for key, tolerance in [("box", 1), ("score", 0.01)]:
        error = np.abs(np.array([found[key] for found in half]) - [found[key] for found in exact]).max()
        print(f"{len(exact)} objects; {key} is off by {error:.4f}")
        assert error <= tolerance
    assert half != exact
