"""transformers' masks for a picture, to hold pliant's to."""

from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from harness import pliant_json


def photograph(name):
    return files("skimage") / "data" / name


def segment(path, *words):
    return pliant_json("segment", path, *words, timeout=900)["masks"]


def processor_for(side, **preprocessing):
    from transformers import SamImageProcessorPil, SamProcessor

    frame = {"size": {"longest_edge": side}, "pad_size": {"height": side, "width": side}}
    return SamProcessor(SamImageProcessorPil(**frame, **preprocessing))


def iou(a, b):
    return (a & b).sum() / (a | b).sum() if (a | b).any() else 1.0


def pixels_of(mask):
    from pycocotools import mask as coco

    return coco.decode(mask["rle"]).astype(bool)


class Oracle:
    """`encoder` stands in for the model's own, and sees pictures of `encoder.size` pixels."""

    def __init__(self, model, path, encoder=None, **preprocessing):
        self.model, self.path = model.eval().requires_grad_(False), path
        self.processor = processor_for(model.config.vision_config.image_size, **preprocessing)
        self.picture = Image.open(path).convert("RGB")
        feed = processor_for(encoder.size) if encoder else self.processor
        self.pixels = feed(self.picture, return_tensors="pt")["pixel_values"]
        self.embeddings = (encoder or model.get_image_embeddings)(self.pixels)

    def candidates(self, box=None, points=(), previous=None, ambiguous=False):
        """Coarse logits, logits at the picture's size, and scores."""
        prompt = {}
        if box:
            prompt["input_boxes"] = [[np.clip(box, 0, self.picture.size * 2).astype(float).tolist()]]
        if points:
            prompt["input_points"] = [[[[float(x), float(y)] for x, y, _ in points]]]
            prompt["input_labels"] = [[[label for _, _, label in points]]]
        inputs = self.processor(self.picture, **prompt, return_tensors="pt")
        prompt = {name: inputs[name] if "labels" in name else inputs[name].float() for name in prompt}
        if previous is not None:
            prompt["input_masks"] = previous[None, None]
        outputs = self.model(image_embeddings=self.embeddings, multimask_output=ambiguous, **prompt)
        sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
        logits = self.processor.image_processor.post_process_masks(outputs.pred_masks, *sizes, binarize=False)
        return outputs.pred_masks[0, 0], logits[0][0].numpy(), outputs.iou_scores[0, 0].numpy()

    def check(self, mask, box=None, points=(), previous=None, ambiguous=None):
        if ambiguous is None:
            ambiguous = not box and len(points) == 1 and previous is None
        _, logits, scores = self.candidates(box, points, previous, ambiguous)
        check_mask(mask, logits[scores.argmax()] > 0, scores.max())


def check_mask(mask, wanted, score):
    """Seeded masks may cover most of a picture, so the background must agree too."""
    from pycocotools import mask as coco

    pixels = pixels_of(mask)
    assert wanted.any() and not wanted.all()
    assert min(iou(pixels, wanted), iou(~pixels, ~wanted)) >= 0.99
    assert mask["score"] == pytest.approx(float(score), abs=5e-3)
    assert mask["rle"]["counts"] == coco.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    x, y, width, height = coco.toBbox(mask["rle"])
    assert (mask["area"], mask["box"]) == (pixels.sum(), [x, y, x + width, y + height])
