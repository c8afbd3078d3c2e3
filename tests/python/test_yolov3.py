"""A narrow seeded YOLOv3 in darknet's and mmdetection's files, against the same layers in ONNX Runtime."""

import copy
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from detections import as_objects, assert_same_objects, detect, listed, save_blocks
from harness import PROGRAM, ROOT, make_model, onnxruntime_outputs, pliant, pliant_json, port, run_sets, save_model
from mmdetection_files import VERSION_2, VERSION_3, pick_boxes, state_dict
from seeded_yolov3 import SeededYoloV3
from tiny_sam import safetensors_bytes, seeded_weights

FRUIT = ["apple", "pêche", "passion fruit"]
FP32 = ["--precision", "fp32"]
NETWORK = SeededYoloV3(classes=3, width=4, depths=(1, 1, 2, 1, 1))


def bare_network():
    """NETWORK up to its three maps."""
    weights, nodes = state_dict(NETWORK) | {"twice": np.float32([1, 1, 2, 2])}, []

    def node(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def unit(x, name, stride=1):
        padding = weights[f"{name}.conv.weight"].shape[-1] // 2
        x = node("Conv", x, f"{name}.conv.weight", strides=[stride] * 2, pads=[padding] * 4)
        norm = [f"{name}.bn.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return node("LeakyRelu", node("BatchNormalization", x, *norm), alpha=0.1)

    stages = [unit("input", "backbone.conv1")]
    for stage, depth in enumerate((1, 1, 2, 1, 1), 1):
        x = unit(stages[-1], f"backbone.conv_res_block{stage}.conv", 2)
        for name in (f"backbone.conv_res_block{stage}.res{block}" for block in range(depth)):
            x = node("Add", x, unit(unit(x, f"{name}.conv1"), f"{name}.conv2"))
        stages.append(x)
    maps = []
    for level in range(3):
        if level > 0:
            x = node("Concat", node("Resize", unit(x, f"neck.conv{level}"), "", "twice"), stages[-1 - level], axis=1)
        for index in range(1, 6):
            x = unit(x, f"neck.detect{level + 1}.conv{index}")
        head = [f"bbox_head.convs_pred.{level}.{part}" for part in ("weight", "bias")]
        maps.append(port(node("Conv", unit(x, f"bbox_head.convs_bridge.{level}"), *head), None))
    return make_model(nodes, [port("input", ["batch", 3, "height", "width"])], maps, weights)


def expected(pixels, canvas, corner=(0, 0), grey=0.0, labels="012", **selection):
    """The objects of a picture that is only padded, to `canvas` (width, height), with its top left at `corner`."""
    (height, width, _), (left, top) = pixels.shape, corner
    batch = np.full((1, 3, canvas[1], canvas[0]), np.reshape(grey, (-1, 1, 1)), np.float32)
    batch[0, :, top : top + height, left : left + width] = pixels.transpose(2, 0, 1) / np.float32(255)
    maps = [level[0] for level in onnxruntime_outputs(bare_network(), [{"input": batch}])[0].values()]
    boxes, scores, classes = pick_boxes(maps, **selection)
    objects = as_objects(boxes - [left, top, left, top], scores, [labels[i] for i in classes], width, height)
    assert len(objects) >= 3
    return objects


@pytest.fixture
def darknet(tmp_path):
    return NETWORK.save(tmp_path, side=160)


@pytest.fixture
def checkpoint(tmp_path):
    (tmp_path / "yolo.safetensors").write_bytes(safetensors_bytes(state_dict(NETWORK)))
    return tmp_path / "yolo.safetensors"


@pytest.fixture
def picture(tmp_path):
    save_blocks(tmp_path / "picture.png", 160, 120)
    return tmp_path / "picture.png"


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    """What the configs of mmdetection_files give for `picture`."""
    pixels = save_blocks(tmp_path_factory.mktemp("fruit") / "picture.png", 160, 120)
    return expected(pixels, (160, 128), labels=FRUIT, threshold=0.3)


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def test_darknet_centres_the_picture_on_grey(darknet, tmp_path, device):
    pixels = save_blocks(tmp_path / "a.png", 160, 120)
    found = detect(tmp_path / "a.png", "--model", darknet, "--threshold", 0.2, "--device", device, *FP32)
    assert_same_objects(found, expected(pixels, (160, 160), (0, 20), 0.5, least_class=0, threshold=0.2, most=999))


@pytest.mark.parametrize("form", ["darknet", "mmdetection", "onnx"])
def test_a_picture_of_608_by_456_is_padded(form, darknet, checkpoint, tmp_path):
    pixels = save_blocks(tmp_path / "a.png", 456, 608)
    model, wanted = {
        "darknet": ([darknet], {"canvas": (473, 608), "corner": (8, 0), "grey": 0.5, "candidates": 4096}),
        "mmdetection": ([checkpoint], {"canvas": (480, 608)}),
        "onnx": ([save_model(bare_network(), tmp_path / "bare.onnx")], {"canvas": (473, 608), "candidates": None}),
    }[form]
    size = ["--size", 0] if form == "darknet" else []
    found = detect(tmp_path / "a.png", "--model", *model, *size, "--threshold", 0.3, "--max-objects", 40, *FP32)
    assert_same_objects(found, expected(pixels, threshold=0.3, most=40, **wanted))


def test_the_example_explains_the_width_and_then_detects(darknet):
    path = {"PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, ROOT / "examples" / "yolov3_608x456.py", darknet]
    printed = subprocess.run(command, env=os.environ | path, check=True, capture_output=True, text=True).stdout
    for words in ("width 456", "Concat", "30 and 29", "448, 473", "padded to 473x608", "5 objects"):
        assert words in printed
    assert "width 456: 400 'input' cannot be 1x3x608x456" in printed
    assert "width 473: 200" in printed


def test_limits_may_be_looser_than_the_config(checkpoint, tmp_path):
    pixels = save_blocks(tmp_path / "a.png", 160, 120)
    limits = ["--threshold", 0.01, "--iou", 0.8, "--max-objects", 150]
    found = detect(tmp_path / "a.png", "--model", checkpoint, "--size", 160, *limits, *FP32)
    assert_same_objects(found, expected(pixels, (160, 128), threshold=0.01, iou=0.8, most=150))
    assert len(found) > 100


def test_an_engine_has_the_four_outputs_of_mmdet2trt(checkpoint, picture, fruit, tmp_path, device):
    engine = tmp_path / "yolo.pliant"
    pliant("build", checkpoint, "--config", write(tmp_path / "yolo.py", VERSION_2), "-o", engine)
    (tmp_path / "yolo.py").unlink()
    assert_same_objects(detect(picture, "--model", engine, "--device", device, *FP32), fruit)

    random = np.random.default_rng(0)
    # The last has fewer boxes than nms_pre.
    sets = [{"input": random.random(shape, np.float32)} for shape in [(2, 3, 128, 153), (1, 3, 32, 32)]]
    _, results = run_sets(engine, sets, tmp_path, "--device", device, *FP32)
    for got, maps in zip(results, onnxruntime_outputs(bare_network(), sets), strict=True):
        batch = len(got["boxes"])
        assert {name: (array.dtype.name, array.shape) for name, array in got.items()} == {
            "num_detections": ("int32", (batch, 1)),
            "boxes": ("float32", (batch, 100, 4)),
            "scores": ("float32", (batch, 100)),
            "classes": ("float32", (batch, 100)),
        }
        for row in range(batch):
            boxes, scores, classes = pick_boxes([level[row] for level in maps.values()])
            count = got["num_detections"][row, 0]
            assert (got["classes"][row, count:] == -1).all()
            found = listed(*(got[name][row, :count] for name in ("boxes", "scores", "classes")))
            assert_same_objects(found, listed(boxes, scores, classes), pixels=0.05, score=1e-4)


CHILD = "_base_ = ['../base/wide.py', '../base/runtime.py']\n"
CONFIGS = {
    "as JSON": ("yolo.json", json.dumps(VERSION_3)),
    "as version 3": ("yolo.py", "\n".join(f"{key} = {value!r}" for key, value in VERSION_3.items())),
    "from Notepad": ("yolo.py", ("\ufeff" + VERSION_2.replace("\n", "\r\n")).encode("utf-16-le")),
    "with Python that does not matter": (
        "yolo.py",
        f'"""Fruit."""\nimport os.path as osp\n{VERSION_2}work_dir = osp.join("a", f"{{side}}")\na = [i for i in x]',
    ),
    "with a base": ("yolo.py", CHILD + "model = dict(bbox_head=dict(featmap_strides=[32, 16, 8]))"),
    "changing its base": ("yolo.py", CHILD + "_base_.model.bbox_head['featmap_strides'][0] = 32"),
    "deleting from its base": (
        "yolo.py",
        CHILD + "model = dict(bbox_head=dict(_delete_=True, num_classes={{_base_.model.bbox_head.num_classes}}))",
    ),
}


@pytest.mark.parametrize(("name", "text"), CONFIGS.values(), ids=CONFIGS)
def test_configs_that_mean_the_same(checkpoint, picture, fruit, tmp_path, name, text):
    write(tmp_path / "base" / "wide.py", VERSION_2.replace("featmap_strides=[32,", "featmap_strides=[64,"))
    config = write(tmp_path / "mine" / name, text)
    assert_same_objects(detect(picture, "--model", checkpoint, "--config", config, *FP32), fruit)


def version_3(pipeline=(), **preprocessor):
    config = copy.deepcopy(VERSION_3)
    config["model"]["data_preprocessor"] |= preprocessor
    config["test_dataloader"]["dataset"]["pipeline"] += pipeline
    return "\n".join(f"{key} = {value!r}" for key, value in config.items())


def padded_with(value):
    return VERSION_2.replace("size_divisor=32", f"size_divisor=32, pad_val={value}")


PADDINGS = {
    "pad_value, which is not normalised": (version_3(pad_value=2), 2),
    "after Normalize": (padded_with("dict(img=(1, 2, 3))"), [1, 2, 3]),
    "a lone number in version 2": (padded_with(2), [2, 0, 0]),
    "a lone number in version 3": (version_3([{"type": "Pad", "size_divisor": 32, "pad_val": 255}]), 1),
    "blue first": (version_3([{"type": "Pad", "size": [160, 128], "pad_val": {"img": [255, 51, 0]}}]), [0, 0.2, 1]),
}


@pytest.mark.parametrize(("text", "fill"), PADDINGS.values(), ids=PADDINGS)
def test_the_padding_is_the_configs(checkpoint, tmp_path, text, fill):
    pixels = save_blocks(tmp_path / "a.png", 160, 100)
    config = write(tmp_path / "yolo.py", text)
    done = pliant("detect", tmp_path / "a.png", "--model", checkpoint, "--config", config, "--json", *FP32)
    wanted = expected(pixels, (160, 128), grey=fill, labels=FRUIT, threshold=0.3)
    assert_same_objects(json.loads(done.stdout)["objects"], wanted)
    assert done.stderr == ""


def test_resizing_to_the_nearest_pixel(checkpoint, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    noise[::2, ::2] = save_blocks(tmp_path / "a.png", 160, 120)
    Image.fromarray(noise).save(tmp_path / "a.png")
    config = write(
        tmp_path / "yolo.py", VERSION_2.replace("keep_ratio=True", "keep_ratio=True, interpolation='nearest'")
    )
    wanted = expected(noise[::2, ::2], (160, 128), labels=FRUIT, threshold=0.3)
    doubled = [found | {"box": [2 * side for side in found["box"]]} for found in wanted]
    assert_same_objects(detect(tmp_path / "a.png", "--model", checkpoint, "--config", config, *FP32), doubled)


def test_suppression_across_classes(checkpoint, tmp_path, device):
    pixels = save_blocks(tmp_path / "a.png", 160, 120)
    config = write(tmp_path / "yolo.py", VERSION_2.replace("iou_thr=.45", "iou_thr=.45, class_agnostic=True"))
    config.write_text(config.read_text().replace("max_per_img=100", "max_per_img=1000"))
    pliant("build", checkpoint, "--config", config, "-o", tmp_path / "yolo.pliant")
    options = {"canvas": (160, 128), "labels": FRUIT, "threshold": 0.1, "most": 1000}
    wanted = expected(pixels, **options, class_agnostic=True)
    assert len(wanted) < len(expected(pixels, **options))
    found = detect(tmp_path / "a.png", "--model", tmp_path / "yolo.pliant", "--threshold", 0.1, *FP32)
    assert_same_objects(found, wanted)

    sets = [{"input": np.random.default_rng(0).random((1, 3, 64, 96), np.float32)}]
    _, [got] = run_sets(tmp_path / "yolo.pliant", sets, tmp_path, "--device", device, *FP32)
    maps = [level[0] for level in onnxruntime_outputs(bare_network(), sets)[0].values()]
    count = got["num_detections"][0, 0]
    assert (got["classes"].dtype, got["classes"][0, count:].tolist()) == (np.float32, [-1] * (1000 - count))
    found = listed(*(got[name][0, :count] for name in ("boxes", "scores", "classes")))
    assert_same_objects(found, listed(*pick_boxes(maps, most=1000, class_agnostic=True)), pixels=0.05, score=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_2.replace("flip=False", "flip=True"), "MultiScaleFlipAug has flip=true"),
        (VERSION_2.replace("keep_ratio=True", "keep_ratio=True, interpolation='area'"), "interpolation='area'"),
        (VERSION_2.replace("keep_ratio=True", "keep_ratio=True, ratio_range=(1, 2)"), "Resize has ratio_range=[1,2]"),
        (VERSION_2.replace("size_divisor=32", "size_divisor=32, padding_mode='edge'"), 'padding_mode="edge"'),
        (VERSION_2.replace("nms_pre", "min_bbox_size=8, nms_pre"), "test_cfg has min_bbox_size=8"),
        (VERSION_2.replace("iou_thr", "offset=1, iou_thr"), "nms has offset=1"),
        (version_3([{"type": "mmdet.RandomFlip", "prob": 1.0}]), "RandomFlip has prob=1"),
        (version_3([{"type": "Pad", "size": [170, 170], "pad_val": 114}]), "pads twice"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_settings_that_are_not_followed_are_named(checkpoint, picture, tmp_path, text, message):
    done = pliant("detect", picture, "--model", checkpoint, "--config", write(tmp_path / "yolo.py", text))
    [warning] = done.stderr.splitlines()
    assert message in warning


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        (VERSION_2.replace("2 * 80", "int(os.environ['SIDE'])"), ["line 3 of", "without running Python", ".dump("]),
        (VERSION_2 + "for step in test_pipeline:\n    step.clear()", ["line 28 of", "Config.fromfile("]),
        (VERSION_2 + "norm['mean'] = [1, 1, 1]", ["line 28 of", "as JSON"]),
        ("_base_ = 'mmdet::yolo/stock.py'\nmodel = dict(bbox_head=dict())", ["'mmdet::yolo/stock.py'", "as JSON"]),
        ("_base_ = 'yolo.py'", ["names itself"]),
        (VERSION_2.replace("8]))", "8])"), ["line 4: '(' is never closed"]),
        (VERSION_2.replace("'YOLOV3'", "'FasterRCNN'"), ["expected mmdetection's YOLOv3", "has 'FasterRCNN'"]),
        (VERSION_2.replace("'Darknet'", "'MobileNetV2'"), ["'Darknet'", "has 'MobileNetV2'"]),
        (VERSION_2.replace("(116, 90), ", ""), ["anchors", "(5 + classes) filters"]),
        (VERSION_2.replace("'Collect'", "'CenterCrop'"), ["the step 'CenterCrop'"]),
        ("a = [0]\n" + "a = a + a\n" * 60, ["too large for a config"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_configs_that_are_refused(checkpoint, picture, tmp_path, text, messages):
    done = pliant("detect", picture, "--model", checkpoint, "--config", write(tmp_path / "yolo.py", text), status=2)
    for message in messages:
        assert message in done.stderr


def test_weights_of_another_architecture(tmp_path):
    other = write(tmp_path / "sam.safetensors", safetensors_bytes(seeded_weights()))
    done = pliant("build", other, "--config", write(tmp_path / "a.py", VERSION_2), "-o", tmp_path / "a", status=2)
    assert "expected the weights of mmdetection's YOLOv3" in done.stderr
    assert "such as 'vision_encoder." in done.stderr


def test_darknet_files_as_people_have_them(darknet, picture, tmp_path):
    wanted = detect(picture, "--model", darknet, "--threshold", 0.2)
    typed = "\ufeff# mine\r\n" + NETWORK.cfg(160).replace("=", " = ").replace("\n", "\t\r\n")
    config = write(tmp_path / "mine" / "fruit.cfg", typed)
    # Before version 0.2 the header's counter had 32 bits.
    old = write(tmp_path / "mine" / "fruit_final.weights", bytes(16) + NETWORK.weights()[20:])
    for words in ([darknet.with_suffix(".cfg")], [darknet, "--config", config], [old]):
        assert detect(picture, "--threshold", 0.2, "--model", *words) == wanted

    write(tmp_path / "mine" / "fruit.names", "\r\n".join(FRUIT))
    named = [found | {"label": FRUIT[int(found["label"])]} for found in wanted]
    assert detect(picture, "--threshold", 0.2, "--model", old) == named
    pliant("build", darknet, "--labels", tmp_path / "mine" / "fruit.names", "-o", tmp_path / "named.pliant")
    assert detect(picture, "--threshold", 0.2, "--model", tmp_path / "named.pliant") == named


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes=3", "classes=2", "needs filters=21 in the layer before it, for 3 anchors x (5 + 2 classes)"),
        ("filters=4\n", "filters=5\n", "the two do not belong together"),
        ("filters=4\n", "filters=four\n", "line 8: 'filters' must be a number"),
        ("[yolo]", "[region]", "which belongs to YOLOv2"),
        ("from=-3", "from=-300", "'from' must be whole, and from -4 to 3"),
        ("activation=leaky", "activation=hardtan", "activation=hardtan"),
        ("mask=6,7,8", "mask=7,8,9", "'mask' must be whole, and from 0 to 8"),
        ("classes=3", "classes=3\nnew_coords=1", "new_coords=1, which is not supported"),
        ("[net]", "model = dict(", "expected the [net] that starts"),
    ],
)
def test_darknet_configs_that_are_refused(darknet, old, new, message):
    write(darknet.with_suffix(".cfg"), NETWORK.cfg().replace(old, new))
    assert message in pliant("inspect", darknet, status=2).stderr


def test_darknet_weights_that_are_refused(darknet):
    numbers = (len(NETWORK.weights()) - 20) // 4
    write(darknet, NETWORK.weights()[:-400])
    assert f"holds {numbers - 100} numbers, but the layers of its .cfg file, with 3 classes, need {numbers}" in (
        pliant("inspect", darknet, status=2).stderr
    )
    write(darknet, "<html>Not found</html>")
    assert "is an HTML page, not a darknet .weights file" in pliant("inspect", darknet, status=2).stderr
    write(darknet, NETWORK.weights())
    darknet.with_suffix(".cfg").unlink()
    assert "give the .cfg file to --config" in pliant("inspect", darknet, status=2).stderr


def test_the_contract_is_that_of_the_layers(darknet):
    verdict = pliant_json("check", darknet, "--shape", "1x3x608x456", status=1)
    assert verdict["problems"][0]["nearest"] == [448, 473]
