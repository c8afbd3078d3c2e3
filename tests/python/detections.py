"""Running `pliant detect`, and what its tests need to work out the right answers."""

import numpy as np
import pytest
from PIL import Image

from harness import pliant_json


def detect(picture, *words, **options):
    return pliant_json("detect", picture, *words, **options)["objects"]


def save_blocks(path, width, height):
    """A picture of coloured blocks. Returns its pixels."""
    blocks = np.random.default_rng(0).integers(0, 256, (height // 19 + 1, width // 19 + 1, 3), np.uint8)
    pixels = blocks.repeat(19, 0).repeat(19, 1)[:height, :width]
    Image.fromarray(pixels).save(path)
    return pixels


def suppress(boxes, scores, classes, iou, most):
    """The indices that greedy suppression within each class keeps, best first."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        others = np.array([other for other in kept if classes[other] == classes[index]], int)
        sides = np.minimum(boxes[others, 2:], boxes[index, 2:]) - np.maximum(boxes[others, :2], boxes[index, :2])
        shared = sides.clip(0).prod(1)
        if not (shared / (areas[others] + areas[index] - shared) > iou).any():
            kept.append(index)
        if len(kept) == most:
            break
    return np.array(kept, int)


def listed(boxes, scores, classes):
    found = zip(boxes.tolist(), scores.tolist(), classes.astype(int).tolist(), strict=True)
    return [{"label": label, "score": score, "box": box} for box, score, label in found]


def as_objects(boxes, scores, labels, width, height):
    """As `detect` lists them: clipped to the picture, and without those that lie outside it."""
    clipped = np.clip(boxes, 0, [width, height, width, height])
    found = zip(clipped.tolist(), np.asarray(scores).tolist(), labels, strict=True)
    return [{"label": str(label), "score": s, "box": b} for b, s, label in found if b[0] < b[2] and b[1] < b[3]]


def assert_same_objects(got, wanted, pixels=0.1, score=1e-3):
    """Objects whose scores nearly tie may come in either order."""
    assert sorted(found["label"] for found in got) == sorted(found["label"] for found in wanted)
    assert [found["score"] for found in got] == sorted((found["score"] for found in got), reverse=True)
    left = list(got)
    for expected in wanted:
        alike = [found for found in left if found["label"] == expected["label"]]
        match = min(alike, key=lambda found: np.abs(np.subtract(found["box"], expected["box"])).max())
        assert match["box"] == pytest.approx(expected["box"], abs=pixels)
        assert match["score"] == pytest.approx(expected["score"], abs=score)
        left.remove(match)
