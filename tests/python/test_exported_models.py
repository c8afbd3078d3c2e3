"""The benchmark's models at three shapes each, against ONNX Runtime."""

import os
import subprocess
import sys

import pytest

from harness import PROGRAM, ROOT

pytestmark = pytest.mark.full

MODELS = [
    "resnet50",
    "yolov3",
    "efficientvit_l1",
    "detr",
    "sam_decoder",
    "blip_decoder",
    "blip_vision",
    "slimsam_encoder",
    "sam_encoder",
]


def bench(script, *words, device):
    """On the GPU the weights are seeded, and bench/ keeps those exports in a folder of their own."""
    folder = ["--models", os.environ["PLIANT_MODELS"]] if device == "cpu" and "PLIANT_MODELS" in os.environ else []
    command = [sys.executable, ROOT / "bench" / script, *words, "--device", device, "--bin", PROGRAM.parent, *folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("model", MODELS)
def test_one_engine_agrees_at_three_shapes(model, device):
    assert f"accuracy {model}: ok" in bench("accuracy.py", model, device=device)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_the_speed_table_has_pliant_and_both_peers(device):
    assert bench("speed.py", "resnet50_1", "--rounds", "1", device=device).count("| resnet50_1 |") == 3
