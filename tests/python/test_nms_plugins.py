"""The suppression plugins against their definitions in NumPy, and those against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import library
import nms_definition as definition
from harness import assert_same, make_model, onnxruntime_outputs, port, run_sets, save_model

BATCHED = {
    "shareLocation": 1,
    "backgroundLabelId": -1,
    "numClasses": 5,
    "topK": 100,
    "keepTopK": 60,
    "scoreThreshold": 0.25,
    "iouThreshold": 0.5,
    "isNormalized": 0,
    "clipBoxes": 0,
}
MMDEPLOY = {
    "num_classes": 5,
    "background_label_id": -1,
    "iou_threshold": 0.5,
    "score_threshold": 0.25,
    "topk": -1,
    "keep_topk": 700,
    "is_normalized": 0,
    "clip_boxes": 0,
    "return_index": 1,
}
EFFICIENT = {
    "score_threshold": 0.25,
    "iou_threshold": 0.5,
    "max_output_boxes": 150,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
    "plugin_version": "1",
}
# Images and boxes: several, fewer than the rows of an output, more pairs than EfficientNMS takes, and none.
SIZES = [(2, 300), (1, 3), (1, 1500), (2, 0)]


def scene(random, images, count, box_axes=(1,), classes=5):
    """Whole coordinates and scores in 64ths, so that ties and both thresholds are met. Some boxes are inverted."""
    starts = random.integers(-1, 12, (images, count, *box_axes, 2))
    boxes = np.concatenate([starts, starts + random.integers(-1, 7, starts.shape)], -1)
    scores = random.integers(0, 64, (images, count, classes)) / 64
    return {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}


def plugin_model(name, attributes, inputs, outputs, domain="TRT"):
    names = [f"y{number}" for number in range(len(outputs))]
    ports = [port(key, [f"{key}_images", "count", *value.shape[2:]], value.dtype) for key, value in inputs.items()]
    node = helper.make_node(name, list(inputs), names, name="nms", domain=domain, **attributes)
    return make_model([node], ports, [port(key, None, value.dtype) for key, value in zip(names, outputs, strict=True)])


def check(name, attributes, define, sets, device, folder, domain="TRT"):
    wanted = [define(*inputs.values(), **attributes) for inputs in sets]
    path = save_model(plugin_model(name, attributes, sets[0], wanted[0], domain), folder / "model.onnx")
    got = library.run(path, sets, device, "auto")
    assert wanted[0][1].any()
    for actual, expected in zip(got, wanted, strict=True):
        assert_same(actual, {f"y{number}": value for number, value in enumerate(expected)}, 1e-6)


def scenes(box_axes=(1,)):
    random = np.random.default_rng(0)
    sets = [scene(random, *sizes, box_axes) for sizes in SIZES]
    return [*sets, {**sets[0], "scores": sets[0]["scores"] / 8}]  # Nothing passes the threshold.


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("BatchedNMS_TRT", {}),
        ("BatchedNMSDynamic_TRT", {"caffeSemantics": 0, "backgroundLabelId": 2}),
        ("BatchedNMSDynamic_TRT", {"isNormalized": 1, "clipBoxes": 1, "shareLocation": 0}),
        ("BatchedNMS_TRT_CUSTOM", {"topK": 7}),
    ],
)
def test_batched(name, changes, device, tmp_path):
    def define(*inputs, **attributes):
        return definition.batched_nms(name, *inputs, **attributes)

    sets = scenes((1,) if changes.get("shareLocation", 1) else (5,))
    check(name, BATCHED | changes, define, sets, device, tmp_path, domain="")


@pytest.mark.parametrize("changes", [{}, {"topk": 20, "background_label_id": 0, "clip_boxes": 1}])
def test_mmdeploy(changes, device, tmp_path):
    check("TRTBatchedNMS", MMDEPLOY | changes, definition.mmdeploy_nms, scenes(), device, tmp_path, "mmdeploy")


@pytest.mark.parametrize(
    ("box_axes", "changes"),
    [
        ((), {"max_output_boxes": 4000}),
        ((5,), {"background_class": [3]}),
        ((1,), {"class_agnostic": 1, "box_coding": 1}),
        ((), {"score_activation": 1, "score_threshold": 0.6}),
        ((), {"iou_threshold": 0.0}),
    ],
)
def test_efficient(box_axes, changes, device, tmp_path):
    check("EfficientNMS_TRT", EFFICIENT | changes, definition.efficient_nms, scenes(box_axes), device, tmp_path)


@pytest.mark.parametrize("box_coding", [0, 1])
def test_efficient_with_anchors(box_coding, device, tmp_path):
    random = np.random.default_rng(1)
    sets = [scene(random, 2, 200, ()) for _ in range(2)]
    for anchor_sets, inputs in enumerate(sets, start=1):
        inputs["boxes"] = random.normal(0, 0.2, inputs["boxes"].shape).astype(np.float32)
        inputs["anchors"] = random.uniform(1, 9, (anchor_sets, 200, 4)).astype(np.float32)
    check("EfficientNMS_TRT", EFFICIENT | {"box_coding": box_coding}, definition.efficient_nms, sets, device, tmp_path)


def test_the_definition_agrees_with_onnxruntime():
    inputs = scene(np.random.default_rng(2), 1, 400)
    boxes, scores = definition.sorted_corners(inputs["boxes"]), inputs["scores"]
    node = helper.make_node("NonMaxSuppression", ["boxes", "scores", "most", "iou", "least"], ["y"])
    weights = {"most": [400], "iou": np.float32([0.5]), "least": np.float32([0.25])}
    weights |= {"boxes": boxes[:, :, 0], "scores": scores.transpose(0, 2, 1)}
    selected = onnxruntime_outputs(make_model([node], [], [port("y", None, np.int64)], weights), [{}])[0]["y"]
    pairs = definition.per_class(boxes[0], scores[0], 0.25, 0.5, 0, -1)
    assert 100 < len(pairs) < (scores > 0.25).sum()
    assert sorted(pairs) == sorted((number, label) for _, label, number in selected)


def test_verbose_logs_each_stage_on_every_run(device, tmp_path):
    inputs = scene(np.random.default_rng(3), 2, 300)
    attributes = MMDEPLOY | {"topk": 50, "keep_topk": 30}
    model = plugin_model("TRTBatchedNMS", attributes, inputs, definition.mmdeploy_nms(*inputs.values(), **attributes))
    done, _ = run_sets(save_model(model, tmp_path / "model.onnx"), [inputs] * 3, tmp_path, "--device", device, "-v")
    for image, (boxes, scores) in enumerate(zip(*inputs.values(), strict=True)):
        kept = len(definition.per_class(boxes, scores, 0.25, 0.5, 50, -1))
        counts = f"1500 scores, {(scores > 0.25).sum()} pass the threshold, 250 candidates, {kept} after suppression"
        assert done.stderr.count(f"nms, image {image}: {counts}, 30 returned") == 3, done.stderr


@pytest.mark.parametrize(
    ("changes", "box_axes", "status", "words"),
    [
        ({"keepTopK": 0}, (1,), 2, "'keepTopK' is 0, and must be 1 or more"),
        ({"iouThreshold": None}, (1,), 2, "lacks its attribute 'iouThreshold'"),
        ({"topK": 2.5}, (1,), 2, "must be a whole number"),
        ({"numClasses": 4}, (1,), 1, "a score for each of its classes"),
        ({}, (3,), 1, "one box for all classes, or one for each"),
    ],
)
def test_refusals(changes, box_axes, status, words, tmp_path):
    inputs = scene(np.random.default_rng(4), 1, 9, box_axes)
    model = plugin_model("BatchedNMS_TRT", BATCHED | changes, inputs, [np.int32(0), *np.zeros(3, np.float32)])
    done, _ = run_sets(save_model(model, tmp_path / "model.onnx"), [inputs], tmp_path, status=status)
    assert words in done.stderr
