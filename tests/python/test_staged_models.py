"""Real exports whose sizes depend on their inputs' contents, with seeded weights, against ONNX Runtime."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import ROOT, assert_same, onnxruntime_outputs, pliant, pliant_json, run_sets

pytestmark = pytest.mark.full
on_cpu_and_gpu = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)

TOLERANCE = 5e-4  # The benchmark's, for whole networks in fp32.


def patches(height, width):
    colours = np.random.default_rng(height).random((3, height // 16 + 1, width // 16 + 1), np.float32)
    return colours.repeat(16, 1).repeat(16, 2)[:, :height, :width].copy()


def blank(height, width):
    """The mean colour of the training set, which torchvision turns into zeros."""
    return np.broadcast_to(np.float32([0.485, 0.456, 0.406])[:, None, None], (3, height, width)).copy()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return Path(os.environ.get("PLIANT_MODELS") or tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module", params=["faster_rcnn", "mask_rcnn"])
def detector(request, models):
    subprocess.run([sys.executable, ROOT / "bench" / "export_models.py", models, request.param], check=True)
    path = models / f"{request.param}.onnx"
    input_sets = [{"image": image} for image in (patches(120, 160), blank(100, 100), patches(151, 97))]
    return path, input_sets, onnxruntime_outputs(onnx.load(path), input_sets)


@on_cpu_and_gpu
def test_r_cnn_finds_what_onnxruntime_finds(detector, device, tmp_path):
    path, input_sets, wanted = detector
    assert [len(found["boxes"]) > 0 for found in wanted] == [True, False, True]
    _, got = run_sets(path, input_sets, tmp_path, "--device", device, "--precision", "fp32")
    for actual, expected in zip(got, wanted, strict=True):
        assert_same(actual, expected, TOLERANCE)


def test_r_cnn_has_a_contract(detector):
    path, _, _ = detector
    outputs = pliant_json("check", path, "--shape", "3x120x160")["outputs"]
    assert (outputs["boxes"], outputs["labels"], outputs["scores"]) == ([None, 4], [None], [None])
    assert "must be 3" in pliant("check", path, "--shape", "1x120x160", status=1).stdout


def prompts(points, size, has_mask=0):
    random = np.random.default_rng(points)
    return {
        "image_embeddings": random.standard_normal((1, 256, 64, 64), np.float32),
        "point_coords": random.uniform(0, 1024, (1, points, 2)).astype(np.float32),
        "point_labels": random.integers(-1, 4, (1, points)).astype(np.float32),
        "mask_input": random.standard_normal((1, 1, 256, 256), np.float32),
        "has_mask_input": np.float32([has_mask]),
        "orig_im_size": np.float32(size),
    }


def export_sam_decoder(path, single_mask):
    import torch
    from segment_anything.modeling import MaskDecoder, PromptEncoder, TwoWayTransformer
    from segment_anything.utils.onnx import SamOnnxModel
    from torch.nn.functional import interpolate

    class Decoder(SamOnnxModel):
        def mask_postprocessing(self, masks, orig_im_size):
            """The release on PyPI freezes the crop. Meta's repository has since let it follow `orig_im_size`."""
            height, width = self.resize_longest_image_size(orig_im_size, self.img_size)
            cropped = interpolate(masks, (self.img_size, self.img_size), mode="bilinear")[..., :height, :width]
            return interpolate(cropped, tuple(orig_im_size.long()), mode="bilinear")

    torch.manual_seed(0)
    sam = torch.nn.Module()
    sam.image_encoder = torch.nn.Module()
    sam.image_encoder.img_size = 1024
    sam.prompt_encoder = PromptEncoder(256, (64, 64), (1024, 1024), 16)
    sam.mask_decoder = MaskDecoder(transformer_dim=256, transformer=TwoWayTransformer(2, 256, 8, 2048))
    example = prompts(5, (1500, 2250))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Decoder(sam, single_mask).eval(),
            tuple(map(torch.from_numpy, example.values())),
            str(path),
            input_names=list(example),
            output_names=["masks", "iou_predictions", "low_res_masks"],
            dynamic_axes={"point_coords": {1: "num_points"}, "point_labels": {1: "num_points"}},
            opset_version=17,
            dynamo=False,
        )


@on_cpu_and_gpu
@pytest.mark.parametrize("single_mask", [False, True])
def test_sam_decoder_follows_orig_im_size(single_mask, device, models, tmp_path):
    path = models / f"meta_sam_decoder{'_single' if single_mask else ''}.onnx"
    if not path.exists():
        export_sam_decoder(path, single_mask)
    input_sets = [prompts(2, (480, 640)), prompts(5, (333, 250), has_mask=1), prompts(1, (1, 700))]
    _, got = run_sets(path, input_sets, tmp_path, "--device", device, "--precision", "fp32")
    for inputs, actual, expected in zip(input_sets, got, onnxruntime_outputs(onnx.load(path), input_sets), strict=True):
        assert list(actual["masks"].shape[2:]) == list(inputs["orig_im_size"])
        assert_same(actual, expected, TOLERANCE)
