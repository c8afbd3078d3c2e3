"""ONNX detectors of each family, and class names.

Each detector here really looks for a red rectangle in what it is fed, and reports it in its family's layout. So the box
comes out right only if sizing, padding and mapping back are right, and the score only if normalising is.
"""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from detections import assert_same_objects, detect
from harness import TINY_DETECTOR, make_model, pliant, pliant_json, port, save_model
from tiny_sam import save_checkpoint

RED, BOX, SCORE = (250, 20, 60), [60, 40, 210, 150], 0.9
UNIT = (0, 255)
IMAGENET = ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
ANY_SIZE = [1, 3, "height", "width"]


@pytest.fixture(params=[(300, 200), (240, 330)], ids=["wide", "tall"])
def any_picture(request, tmp_path):
    return save_rectangle(tmp_path, request.param)


@pytest.fixture
def picture(tmp_path):
    return save_rectangle(tmp_path, (300, 200))


def save_rectangle(folder, size):
    image = Image.new("RGB", size, (10, 10, 10))
    image.paste(RED, BOX)
    image.save(folder / "picture.png")
    return folder / "picture.png"


class Finder:
    """Has the rectangle's `corners`, `centred` (centre and size) and `score`, and the input's `size` (w, h, w, h)."""

    def __init__(self, name, axes, normalisation=UNIT, dtype=np.float32, red_channel=0):
        self.nodes, self.weights, self.outputs = [], {}, []
        self.inputs = [port(name, axes, dtype)]
        x = self.op("Cast", name, to=TensorProto.FLOAT)
        x = x if len(axes) == 3 else self.op("Gather", x, np.int64(0), axis=0)
        x = self.op("Transpose", x, perm=[2, 0, 1]) if axes[-1] == 3 else x
        mean, deviation = (np.broadcast_to(np.float32(part), 3).reshape(3, 1, 1) for part in normalisation)
        x = self.op("Add", self.op("Mul", x, deviation), mean)
        red = self.op("Gather", x, np.int64(red_channel), axis=0)
        inside = self.op("Cast", self.op("Greater", red, np.float32(135)), to=TensorProto.FLOAT)
        lines = [self.op("ReduceMax", inside, axes=[axis], keepdims=0) for axis in (0, 1)]
        start = self.op("Cast", self.join(*(self.op("ArgMax", line) for line in lines)), to=TensorProto.FLOAT)
        extent = self.join(*(self.op("ReduceSum", line) for line in lines))
        self.corners = self.join(start, self.op("Add", start, extent))
        self.centred = self.join(self.op("Add", start, self.op("Mul", extent, np.float32(0.5))), extent)
        self.size = self.op(
            "Cast", self.op("Gather", self.op("Shape", red), np.int64([1, 0] * 2)), to=TensorProto.FLOAT
        )
        brightest = self.op("ReduceMax", self.reshape(red, -1))
        self.score = self.op("Mul", brightest, np.float32(SCORE / RED[0]))

    def op(self, kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else f"c{len(self.nodes)}_{i}" for i, x in enumerate(inputs)]
        self.weights |= {name: x for name, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def join(self, *parts, axis=0):
        return self.op("Concat", *(np.float32(p) if isinstance(p, list) else p for p in parts), axis=axis)

    def reshape(self, x, *shape):
        return self.op("Reshape", x, np.int64(shape))

    def rows(self, count, *rows, fill=0):
        """[1, count, width]: `rows`, then rows of `fill`."""
        stacked = self.join(*(self.reshape(row, 1, 1, -1) for row in rows), axis=1)
        return self.op("Pad", stacked, np.int64([0, 0, 0, 0, count - len(rows), 0]), np.float32(fill))

    def output(self, name, value, dtype=np.float32):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes.append(helper.make_node("Cast", [self.op("Identity", value)], [name], to=kind))
        self.outputs.append(port(name, None, dtype))

    def save(self, folder, **metadata):
        model = make_model(self.nodes, self.inputs, self.outputs, self.weights)
        helper.set_model_props(model, metadata)
        return save_model(model, folder / "model.onnx")


def queries(sigmoid, axes=ANY_SIZE, normalisation=None):
    net = Finder("pixel_values", axes, normalisation or (UNIT if sigmoid else IMAGENET))
    logit = net.op("Log", net.op("Div", net.score, net.op("Sub", np.float32(1), net.score)))
    count = 300 if sigmoid else 100
    spare = net.reshape(np.float32([-30] * 3 if sigmoid else [-30, -30, -30, 0]), 1, 1, -1)
    row = net.reshape(net.join([-30, -30], logit, *([] if sigmoid else [[0]])), 1, 1, -1)
    net.output("logits", net.join(row, net.op("Tile", spare, np.int64([1, count - 1, 1])), axis=1))
    net.output("pred_boxes", net.rows(count, net.op("Div", net.centred, net.size)))
    return net


def original_rt_detr():
    net = Finder("images", ["N", 3, 640, 640])
    net.inputs.append(port("orig_target_sizes", ["N", 2], np.int64))
    sizes = net.op("Cast", net.op("Gather", net.reshape("orig_target_sizes", 2), np.int64([0, 1] * 2)), to=1)
    net.output("labels", np.full((1, 300), 2), np.int64)
    net.output("boxes", net.rows(300, net.op("Mul", net.op("Div", net.corners, net.size), sizes)))
    net.output("scores", net.reshape(net.rows(300, net.score), 1, 300))
    return net


def torchvision():
    net = Finder("image.1", [3, "height", "width"])
    net.output("2734", net.reshape(net.corners, 1, 4))
    net.output("2712", np.int64([2]), np.int64)
    net.output("2710", net.score)
    return net


def mmdeploy(**options):
    net = Finder("input", ANY_SIZE, **({"normalisation": IMAGENET} | options))
    net.output("dets", net.rows(100, net.join(net.corners, net.score)))
    net.output("labels", np.int64([[2] + [-1] * 99]), np.int64)
    return net


def counted(name, normalisation, class_type):
    """The second row lies past the count."""
    net = Finder(name, ANY_SIZE, normalisation)
    net.output("output_0", np.int32([[1]]), np.int32)
    net.output("output_1", net.rows(100, net.corners, net.corners))
    net.output("output_2", net.reshape(net.rows(100, net.score, net.score), 1, 100))
    net.output("output_3", np.full((1, 100), 2), class_type)
    return net


def ultralytics(version, axes=(1, 3, 640, 640), masks=0, **options):
    """The second row is a weaker copy, which suppression must drop."""
    net = Finder("images", list(axes), **options)
    cells = 8400 * max(axes[1:]) ** 2 // 640**2
    extra = [[5] * masks] if masks else []
    if version == 26:
        net.output("output0", net.rows(300, net.join(net.corners, net.score, [2], *extra)))
    elif version == 5:
        doubled = net.op("Div", net.score, np.float32(0.95))
        rows = [net.join(net.centred, [objectness, 0.5, 0.1], doubled, *extra) for objectness in (0.95, 0.6)]
        net.output("output0", net.rows(3 * cells, *rows))
    else:
        rows = [net.join(net.centred, [0.5, 0.1], score, *extra) for score in (net.score, [0.6])]
        net.output("output0", net.op("Transpose", net.rows(cells, *rows), perm=[0, 2, 1]))
    if masks:
        net.output("output1", np.zeros((1, masks, 8, 8), np.float32))
    return net


def ultralytics_rt_detr(*tail, samples=False):
    """A row is a box, the score and `tail`: more classes' scores, or the class."""
    net = Finder("images", [1, 3, 640, 640])
    if samples:
        net.nodes.append(helper.make_node("TopK", [net.corners, net.op("Identity", np.int64([2]))], ["best", "where"]))
        net.output("sampled", net.op("GridSample", "images", net.reshape("best", 1, 1, 1, 2)))
        net.outputs[-1] = port(net.op("ReduceMax", "sampled", keepdims=0), None)
    net.output("output0", net.rows(300, net.join(net.op("Div", net.centred, net.size), net.score, list(tail))))
    return net


def assert_found(objects, label="2"):
    assert_same_objects(objects, [{"label": label, "score": SCORE, "box": BOX}], pixels=0.8, score=3e-3)


FAMILIES = {
    "DETR": lambda: queries(sigmoid=False),
    "DETR of one size": lambda: queries(False, [1, 3, 500, 500]),
    "RT-DETR": lambda: queries(sigmoid=True),
    "RT-DETR from its authors": original_rt_detr,
    "torchvision": torchvision,
    "mmdeploy": mmdeploy,
    "mmdet2trt": lambda: counted("input_0", IMAGENET, np.float32),
    "YOLO with NMS": lambda: counted("images", UNIT, np.int32),
    "YOLOv5": lambda: ultralytics(5),
    "YOLOv5 with masks": lambda: ultralytics(5, masks=32),
    "YOLOv8": lambda: ultralytics(8),
    "YOLOv8 with masks": lambda: ultralytics(8, masks=32),
    "YOLOv8 in fp16, two at a time": lambda: ultralytics(8, (2, 3, 320, 320), dtype=np.float16),
    "YOLOv8 on bytes": lambda: ultralytics(8, (1, 640, 640, 3), dtype=np.uint8, normalisation=(0, 1)),
    "YOLO26": lambda: ultralytics(26),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_families(family, any_picture, tmp_path):
    done = pliant("detect", any_picture, "--model", FAMILIES[family]().save(tmp_path), "--json", "-v")
    assert_found(json.loads(done.stdout)["objects"])
    assert f"of the family {family.split()[0]}" in done.stderr


@pytest.mark.parametrize(
    ("tail", "samples", "metadata", "label"),
    [
        ([0.1, 0.5, 0.2], False, {}, "0"),
        ([0.1, 0.5], False, {"names": "{0: 'a', 1: 'b', 2: 'c'}"}, "a"),
        ([0.5], True, {}, "0"),
        ([2], True, {}, "2"),
        ([2], False, {"head": "RTDETRDecoder", "end2end": "False", "names": "{0: 'a', 1: 'b', 2: 'c'}"}, "c"),
    ],
    ids=["scores", "scores and names", "two classes' scores", "a class", "a class and metadata"],
)
def test_rt_detr_from_ultralytics(any_picture, tmp_path, tail, samples, metadata, label):
    model = ultralytics_rt_detr(*tail, samples=samples).save(tmp_path, **metadata)
    assert_found(detect(any_picture, "--model", model), label)
    assert canvas_of(any_picture, model) == "640x640 and padded to 640x640"


def test_values_that_do_not_suit_the_layout_are_refused(picture, tmp_path):
    def refusal(net):
        return pliant("detect", picture, "--model", net.save(tmp_path), status=2).stderr

    assert "boxes from 0 to 1" in refusal(ultralytics_rt_detr(2))
    pose, finished_pose = Finder("images", [1, 3, 640, 640]), Finder("images", [1, 3, 640, 640])
    rows = pose.rows(8400, pose.join(pose.centred, pose.score, [200] * 51))
    pose.output("output0", pose.op("Transpose", rows, perm=[0, 2, 1]))
    assert "shapes of YOLOv8, but not its values: they give a score of 200" in refusal(pose)
    assert_found(detect(picture, "--model", pose.save(tmp_path, kpt_shape="[17, 3]")), "0")
    row = finished_pose.join(finished_pose.corners, finished_pose.score, [0] * 52)
    finished_pose.output("output0", finished_pose.rows(300, row))
    assert "boxes in pixels" in refusal(finished_pose)


def canvas_of(picture, *words):
    return pliant("detect", picture, "-v", "--model", *words).stderr.split(" is resized to ")[1].splitlines()[0]


def test_each_family_has_its_own_sizes(picture, tmp_path):
    assert canvas_of(picture, queries(False).save(tmp_path)) == "1200x800 and padded to 1200x800"
    assert canvas_of(picture, queries(True).save(tmp_path)) == "640x640 and padded to 640x640"
    assert canvas_of(picture, torchvision().save(tmp_path)) == "300x200 and padded to 300x200"
    assert canvas_of(picture, mmdeploy().save(tmp_path)) == "1200x800 and padded to 1216x800"
    assert canvas_of(picture, ultralytics(8).save(tmp_path)) == "640x427 and padded to 640x640"
    free = counted("images", UNIT, np.int32).save(tmp_path, imgsz="[320, 320]", stride="64")
    assert canvas_of(picture, free) == "320x213 and padded to 320x256"
    assert canvas_of(picture, free, "--size", 150) == "150x100 and padded to 192x128"


def test_the_contract_decides_the_padding(picture, tmp_path):
    """The model does not declare that its height must be a multiple of 56."""
    net = torchvision()
    column = net.op("ReduceMax", "image.1", axes=[0, 2], keepdims=0)
    net.output("other", net.reshape(column, 1, -1, 56))
    assert canvas_of(picture, net.save(tmp_path)) == "300x200 and padded to 300x224"
    assert_found(detect(picture, "--model", net.save(tmp_path)))


def test_names_in_ultralytics_metadata_survive_in_an_engine(picture, tmp_path):
    model = ultralytics(8).save(tmp_path, names="""{0: 'a', 1: "b's", 2: 'caf\\xe9 <b>'}""", task="detect")
    pliant("build", model, "-o", tmp_path / "model.pliant")
    for source in (model, tmp_path / "model.pliant"):
        assert_found(detect(picture, "--model", source), "café <b>")


def test_the_settings_beside_an_optimum_export(picture, tmp_path):
    """As Conditional DETR: sigmoids, but DETR's pictures."""
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "a", "2": "c", "1": "b"}}))
    processor = {"image_processor_type": "ConditionalDetrImageProcessor", "size": 400, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (tmp_path / "onnx").mkdir()
    model = queries(True, normalisation=(IMAGENET[0], 127.5)).save(tmp_path / "onnx")
    assert_found(detect(picture, "--model", model), "c")
    assert canvas_of(picture, model) == "600x400 and padded to 600x400"


def test_the_pipeline_beside_an_mmdeploy_export(picture, tmp_path):
    steps = [
        {"type": "Resize", "size": [256, 320], "keep_ratio": False},
        {"type": "Normalize", "mean": [1, 2, 30], "std": [1, 1, 2], "to_rgb": False},
    ]
    (tmp_path / "pipeline.json").write_text(json.dumps({"pipeline": {"tasks": [{"transforms": steps}]}}))
    model = mmdeploy(normalisation=([1, 2, 30], [1, 1, 2]), red_channel=2).save(tmp_path)
    assert_found(detect(picture, "--model", model))
    assert canvas_of(picture, model) == "320x256 and padded to 320x256"


def test_threshold_and_overlap(picture, tmp_path):
    model = ultralytics(8).save(tmp_path)
    assert detect(picture, "--model", model, "--threshold", 0.95) == []
    assert [found["score"] for found in detect(picture, "--model", model, "--iou", 1)] == pytest.approx([SCORE, 0.6])
    assert_found(detect(picture, "--model", model, "--iou", 1, "--max-objects", 1))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.names", "a\nb\nfeu rouge é\n"),
        ("a.txt", "\ufeffa \r\n\tb\r\n\r\nfeu rouge é\xa0\r\n\r\n"),
        ("a.txt", "a\rb\rfeu rouge é"),
        ("a.txt", "a, b, feu rouge é\n"),
        ("a.txt", "0: a\n1: b\n2: feu rouge é\n"),
        ("a.txt", "['a', 'b', 'feu rouge é']"),
        ("a.json", '// mine\n["a", /* one */ "b", "feu rouge é"] // all'),
        ("a.txt", "# mine\nCLASSES = ('a', 'b',\n  'feu rouge é')\n"),
        ("a.txt", "# my classes\na\nb\nfeu rouge é\n"),
        ("a.txt", '"a",\n"b",\n"feu rouge é",\n'),
        ("a.txt", "'a, and more', 'b',\n'feu rouge é'\n"),
        ("a.txt", "a,\nb,\nfeu rouge é,\n"),
        ("a.txt", "0: 'a',\n1: 'b',\n2: 'feu rouge é'\n"),
        ("a.txt", "- a\n- b\n- feu rouge é\n"),
        ("a.txt", "#\n//\nfeu rouge é\n"),
        ("a.txt", '```json\n["a", "b", "feu rouge é"]\n```\n'),
        ("a.csv", "id,name\n1,a\n2,b\n3,feu rouge é\n"),
        ("a.json", '{"1": "a", "2": "b", "3": "feu rouge é"}'),
        ("a.json", '["a", "b", "feu rouge \\u00e9"]'),
        ("a.json", '{"feu rouge é": 2, "a": 0, "b": 1}'),
        ("a.yaml", "path: data\nnames:\n  0: a\n  1: b\n  2: feu rouge é\n"),
        ("a.yaml", "nc: 3\nnames: ['a', 'b', 'feu rouge é']  # all\n"),
    ],
)
def test_files_of_class_names(picture, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    model = ultralytics(8, (1, 3, 320, 320)).save(tmp_path)
    assert_found(detect(picture, "--model", model, "--labels", tmp_path / name), "feu rouge é")


def test_names_that_count_from_1(picture, tmp_path):
    """torchvision's classes do so too, and its outputs do not show how many there are."""
    names = tmp_path / "a.json"
    names.write_text('{"1": "a", "2": "b"}')
    assert_found(detect(picture, "--model", torchvision().save(tmp_path), "--labels", names), "b")
    names.write_text('{"1": "a", "2": "b", "3": "c"}')
    words = ["detect", picture, "--model", ultralytics(8).save(tmp_path), "--labels", names]
    assert "'a' is taken for class 0" in pliant(*words).stderr
    names.write_text('{"1": "a", "7": "b"}')
    assert "numbered 0 to 2, but the names' numbers end at 7" in pliant(*words, status=2).stderr


@pytest.mark.parametrize(("names", "label"), [("coco", "car"), ("coco91", "bicycle")])
def test_the_names_of_coco(picture, tmp_path, names, label):
    assert_found(detect(picture, "--model", torchvision().save(tmp_path), "--labels", names), label)


def test_what_is_refused(picture, tmp_path):
    def refusal(*words):
        return pliant("detect", picture, "--model", *words, status=2).stderr

    model = ultralytics(8).save(tmp_path)
    assert "has 3 classes, but 80 names were given" in refusal(model, "--labels", "coco")
    assert "takes only pictures of 640 by 640" in refusal(model, "--size", 320)
    assert "--threshold must be a number from 0 to 1, not '50'" in refusal(model, "--threshold", 50)
    assert "is a PNG picture, not a list of class names" in refusal(model, "--labels", picture)
    (tmp_path / "a.yaml").write_text("names:\n  0: a\n  1:\n  2: c\n")
    assert "entry 2 of 'names' is not a name" in refusal(model, "--labels", tmp_path / "a.yaml")
    (tmp_path / "a.txt").write_text("a\nb\n")
    named = ultralytics(5).save(tmp_path, names="{0: 'a', 1: 'b', 2: 'c'}")
    assert "has 3 classes, but 2 names were given" in refusal(named, "--labels", tmp_path / "a.txt")
    assert "turned ones" in refusal(ultralytics(8).save(tmp_path, task="obb"))
    assert "expected a detector" in (message := refusal(save_checkpoint(tmp_path / "sam")))
    assert "is a 'sam' model" in message
    assert "expected the outputs of a detector" in (message := refusal(TINY_DETECTOR))
    assert "1x4x80x80" in message
    text = make_model([helper.make_node("Relu", ["ids"], ["y"])], [port("ids", [1, "n"])], [port("y", None)])
    assert "takes 'ids' 1x?" in refusal(save_model(text, tmp_path / "text.onnx"))


def test_segment_takes_a_detectors_boxes(picture, tmp_path):
    detector = mmdeploy().save(tmp_path)
    segment = ["segment", picture, "--model", save_checkpoint(tmp_path / "sam")]
    [found] = detect(picture, "--model", detector)
    [mask] = pliant_json(*segment, "--detect", detector)["masks"]
    [wanted] = pliant_json(*segment, "--boxes", found["box"])["masks"]
    assert (mask["label"], mask["score"]) == (found["label"], found["score"])
    assert mask["area"] == pytest.approx(wanted["area"], rel=1e-3)  # the printed box is rounded
    assert pliant_json(*segment, "--detect", detector, "--threshold", 0.99)["masks"] == []
