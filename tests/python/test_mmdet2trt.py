"""pliant.mmdet on a narrow seeded YOLOv3, against the same layers in ONNX Runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import harness
from detections import assert_same_objects, listed, save_blocks
from harness import ROOT, onnxruntime_outputs, torch_if_present
from mmdetection_files import VERSION_2, VERSION_3, pick_boxes, state_dict
from pliant import InputError, ShapeError
from test_yolov3 import FRUIT, NETWORK, bare_network, expected

with torch_if_present():
    import torch

    from pliant.mmdet import create_wrap_detector, inference_detector, init_trt_model, mmdet2trt

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error::UserWarning")]

RANGE = {"min": [1, 3, 64, 64], "opt": [1, 3, 160, 160], "max": [2, 3, 192, 192]}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"state_dict": {name: torch.from_numpy(x) for name, x in state_dict(NETWORK).items()}}, "yolo.pth")
    (tmp_path / "yolo.py").write_text(VERSION_2)


def objects_in(count, boxes, scores, classes):
    return listed(*(output[: int(count)].numpy() for output in (boxes, scores, classes)))


@pytest.mark.parametrize("ranges", [{}, {"opt_shape_param": [list(RANGE.values())]}, {"shape_ranges": {"x": RANGE}}])
def test_the_four_outputs_at_sizes_in_no_range(ranges):
    module = mmdet2trt("yolo.py", "yolo.pth", **ranges)
    pixels = np.random.default_rng(0).random((3, 3, 32, 217), np.float32)
    outputs = module(torch.from_numpy(pixels))
    assert [(output.dtype, output.shape) for output in outputs] == [
        (torch.int32, (3, 1)),
        (torch.float32, (3, 100, 4)),
        (torch.float32, (3, 100)),
        (torch.float32, (3, 100)),
    ]
    (maps,) = onnxruntime_outputs(bare_network(), [{"input": pixels}])
    for row in range(3):
        wanted = listed(*pick_boxes([level[row] for level in maps.values()]))
        assert_same_objects(objects_in(*(output[row] for output in outputs)), wanted)
    with pytest.raises(ShapeError, match="nearest that work: 448, 473"):
        module(torch.zeros(1, 3, 608, 456))


@pytest.mark.parametrize("config", ["yolo.py", VERSION_3], ids=["file", "object"])
def test_inference_detector_after_saving(config):
    pixels = save_blocks("picture.png", 160, 120)
    wanted = [found | {"label": int(found["label"])} for found in expected(pixels, (160, 128))]
    torch.save(mmdet2trt(config, "yolo.pth", "cpu").state_dict(), "saved.pth")

    for outputs in inference_detector(init_trt_model("saved.pth"), ["picture.png", pixels[..., ::-1]], config, "cpu"):
        assert_same_objects(objects_in(*(output[0] for output in outputs)), wanted)
        assert outputs[3].shape == (1, 100)
        assert (outputs[3][0, len(wanted) :] == -1).all()

    detector = create_wrap_detector("saved.pth", config, "cpu")
    assert list(detector.CLASSES) == FRUIT
    result = inference_detector(detector, "picture.png")
    found = result.pred_instances
    assert_same_objects(objects_in(len(found), found.bboxes, found.scores, found.labels), wanted)
    for label, rows in enumerate(result):
        of_class = [item for item in wanted if item["label"] == label]
        assert_same_objects(listed(rows[:, :4], rows[:, 4], np.full(len(rows), label)), of_class)
    assert len(result) == 3


def test_a_range_that_the_model_refuses_is_explained():
    with pytest.warns(UserWarning, match="(?s)the range's opt shape would be refused.*nearest that work: 448, 473"):
        mmdet2trt("yolo.py", "yolo.pth", shape_ranges={"x": RANGE | {"opt": [1, 3, 608, 456]}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"int8_mode": True}, "int8_mode is not supported"),
        ({"enable_mask": True}, "YOLOv3 gives no masks"),
        ({"opt_shape_param": [[1, 3, 608, 608]]}, "a shape range is opt_shape_param="),
        ({"config": VERSION_3 | {"model": {"type": "FasterRCNN"}}}, "(?s)'FasterRCNN'.*end2end.onnx.*tools/deploy.py"),
        ({"checkpoint": "work_dirs/latest"}, "cannot open"),
    ],
)
def test_calls_that_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        mmdet2trt(**{"config": "yolo.py", "checkpoint": "yolo.pth"} | options)


def test_the_command():
    words = ["yolo.py", "yolo.pth", "out.pth", "--fp16", "True", "--save-engine", "--max-workspace-gb", "2"]
    subprocess.run([sys.executable, "-m", "pliant.mmdet", *words], env=harness.PACKAGE_ENV, check=True)
    module = init_trt_model("out.pth")
    assert module.engine.precision == "auto"
    harness.pliant("build", "yolo.pth", "--config", "yolo.py", "-o", "built.pliant")
    assert module.engine.serialize() == Path("out.engine").read_bytes() == Path("built.pliant").read_bytes()


def test_the_example():
    command = [sys.executable, ROOT / "examples" / "yolov3_mmdet2trt.py"]
    printed = subprocess.check_output(command, env=harness.PACKAGE_ENV, text=True)
    assert int(printed.split()[0]) > 0
    assert "[[2, 1], [2, 100, 4], [2, 100], [2, 100]]" in printed
    assert "nearest that work: 448, 473" in printed
