"""SlimSAM and EfficientViT-SAM at their true sizes, with seeded weights, in their publishers' file formats."""

import json
import re
import subprocess
import sys

import pytest

from harness import PROGRAM, ROOT, assert_same, pliant, run_sets
from sam_oracle import Oracle, photograph

pytestmark = pytest.mark.full

BOXES = [[127, 219, 592, 736], [235, 6, 431, 115]]


@pytest.fixture(scope="module")
def models():
    import sam_models

    return sam_models


@pytest.fixture
def checkpoint(tmp_path):
    """Removed at once, since pytest keeps its folders and these files are large."""
    yield tmp_path / "model.pth"
    (tmp_path / "model.pth").unlink(missing_ok=True)


def check_boxes(oracle, checkpoint):
    done = pliant("segment", oracle.path, "--boxes", BOXES, "--model", checkpoint, "--precision", "fp32", "--json")
    assert "warning" not in done.stderr
    for mask, box in zip(json.loads(done.stdout)["masks"], BOXES, strict=True):
        oracle.check(mask, box)


def slimsam(models, width, mlp_width):
    return models.with_epsilon(models.seeded_sam(1024, {"hidden_size": width, "mlp_dim": mlp_width}, {}, 256), 1e-5)


@pytest.mark.parametrize(("width", "mlp_width"), [(168, 696), (384, 1536)], ids=["77", "50"])
def test_uniform_slimsam(models, checkpoint, width, mlp_width):
    import torch

    sam = slimsam(models, width, mlp_width)
    torch.save(models.meta_state_dict(sam), checkpoint)
    check_boxes(Oracle(sam, photograph("coffee.png")), checkpoint)


def test_globally_pruned_slimsam(models, checkpoint):
    head_sizes = [25, 33, 14, 9, 17, 25, 40, 12, 21, 8, 33, 16]
    sam = models.pruned_globally(slimsam(models, 168, 696), head_sizes, range(301, 901, 50))
    models.save_as_slimsam_module(sam, checkpoint)
    check_boxes(Oracle(sam, photograph("coffee.png")), checkpoint)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_small_pickled_module_on_every_back_end(models, checkpoint, tmp_path, device, zipped):
    import torch

    sam = models.pruned_globally(models.small_sam(), [25, 33, 14], [37, 64, 21])
    with pytest.warns(UserWarning) if not zipped else torch.no_grad():  # the legacy format wants the classes' source
        models.save_as_slimsam_module(sam, checkpoint, _use_new_zipfile_serialization=zipped)
    pixels = torch.randn(1, 3, 256, 256)
    options = ["--graph", "encoder", "--device", device, "--precision", "fp32"]
    _, [got] = run_sets(checkpoint, [{"pixel_values": pixels.numpy()}], tmp_path, *options)
    assert_same(got, {"image_embeddings": sam.get_image_embeddings(pixels).numpy()}, 1e-4)


PUBLISHED_COUNTS = {
    "l0": (34_792_784, 409),
    "l1": (47_650_128, 515),
    "l2": (61_328_592, 645),
    "xl0": (116_957_904, 455),
    "xl1": (203_346_128, 701),
}


@pytest.mark.parametrize("name", PUBLISHED_COUNTS)
def test_efficientvit(models, checkpoint, name):
    import torch

    encoder, sam, weights = models.efficientvit_sam(name)
    parameters = [weight for key, weight in weights.items() if not re.search("running_|num_batches|gaussian", key)]
    assert (sum(weight.numel() for weight in parameters), len(weights)) == PUBLISHED_COUNTS[name]
    torch.save({"state_dict": weights} if name == "l1" else weights, checkpoint)
    check_boxes(Oracle(sam, photograph("coffee.png"), encoder), checkpoint)


def test_efficientvit_with_timms_backbone(models, checkpoint, tmp_path):
    import timm
    import torch

    encoder, _, weights = models.efficientvit_sam("l0")
    torch.save(weights, checkpoint)
    theirs = timm.create_model("efficientvit_l1", depths=(1, 1, 1, 4, 4)).eval().requires_grad_(False)
    for module in theirs.modules():
        if hasattr(module, "eps"):
            module.eps = 1e-6 if isinstance(module, torch.nn.BatchNorm2d) else 1e-15
    backbone = torch.nn.Sequential(theirs.stem, *theirs.stages)
    backbone.load_state_dict(dict(zip(backbone.state_dict(), encoder.backbone.state_dict().values(), strict=True)))
    encoder.backbone.stages = backbone

    pixels = torch.randn(1, 3, 512, 512)
    options = ["--graph", "encoder", "--precision", "fp32"]
    _, [got] = run_sets(checkpoint, [{"pixel_values": pixels.numpy()}], tmp_path, *options)
    assert_same(got, {"image_embeddings": encoder(pixels).numpy()}, 1e-4)


def test_two_boxes_through_efficientvit_give_what_two_calls_give():
    """The example fails unless they do."""
    command = [sys.executable, ROOT / "examples" / "two_boxes.py", "--pliant", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"decoder call: (\d+) objects", done.stderr) == ["2", "1", "1", "17"]
