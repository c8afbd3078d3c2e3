"""Detectors at full size against other implementations: transformers, OpenCV's darknet reader and PyTorch."""

import json

import numpy as np
import pytest
from PIL import Image

from detections import as_objects, assert_same_objects, detect, listed, save_blocks, suppress
from harness import assert_same, pliant, pliant_json, run_sets
from mmdetection_files import VERSION_2, pick_boxes, state_dict
from sam_oracle import photograph
from seeded_yolov3 import SeededYoloV3

pytestmark = pytest.mark.full

TRAINED = "facebook/detr-resnet-50"
FP32 = ["--precision", "fp32"]
PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "camera.png"]


def test_trained_detr_on_photographs(tmp_path):
    from transformers import AutoImageProcessor, DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained(TRAINED).eval().requires_grad_(False)
    processor = AutoImageProcessor.from_pretrained(TRAINED)
    paths = [photograph(name) for name in PHOTOGRAPHS] + [tmp_path / "tall.png"]
    Image.open(paths[0]).crop((90, 0, 370, 512)).save(paths[-1])  # so tall that its long side sets the size
    lines = pliant("detect", *paths, "--json", *FP32, timeout=900).stdout.splitlines()
    seen = set()
    for path, line in zip(paths, lines, strict=True):
        picture = Image.open(path).convert("RGB")
        outputs = model(**processor(picture, return_tensors="pt"))
        wanted = processor.post_process_object_detection(outputs, target_sizes=[picture.size[::-1]])[0]
        labels = [model.config.id2label[int(label)] for label in wanted["labels"]]
        objects = as_objects(wanted["boxes"].numpy(), wanted["scores"].numpy(), labels, *picture.size)
        assert_same_objects(json.loads(line)["objects"], objects)
        seen |= set(labels)
    assert {"person", "cat", "cup", "motorcycle"} <= seen


def small_detr(backbone, **settings):
    import torch
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    if isinstance(backbone, dict):
        sizes = {"embedding_size": 8, "hidden_sizes": [16, 24, 32, 40], "depths": [1, 2, 1, 2]}
        settings["backbone_config"] = ResNetConfig(**sizes, **backbone, out_features=["stage4"])
    else:
        settings["backbone"] = backbone
    sizes = {"d_model": 48, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 40, "decoder_ffn_dim": 56}
    heads = {"encoder_attention_heads": 3, "decoder_attention_heads": 4}
    torch.manual_seed(0)
    model = DetrForObjectDetection(DetrConfig(**sizes, **heads, **settings, num_queries=7, num_labels=5))
    for name, tensor in model.state_dict().items():  # a fresh model has blocks that give 0
        spread = 0.1 if tensor.ndim == 1 else tensor[0].numel() ** -0.5
        tensor.normal_(1 if tensor.ndim == 1 and name.endswith(("weight", "running_var")) else 0, spread)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("backbone", "settings", "old_names"),
    [
        ({"layer_type": "bottleneck"}, {"activation_function": "gelu"}, True),
        ({"layer_type": "basic"}, {"position_embedding_type": "learned"}, False),
        ("resnet18", {"dilation": True}, True),
        ("resnet26", {"dilation": True}, False),
    ],
)
def test_detr_of_other_proportions(backbone, settings, old_names, tmp_path):
    import torch

    model = small_detr(backbone, **settings)
    model.save_pretrained(tmp_path / "model", save_original_format=old_names)
    sets = [{"pixel_values": torch.randn(shape).numpy()} for shape in [(2, 3, 97, 130), (1, 3, 64, 33)]]
    for got, inputs in zip(run_sets(tmp_path / "model", sets, tmp_path, *FP32)[1], sets, strict=True):
        wanted = model(torch.from_numpy(inputs["pixel_values"]))
        assert_same(got, {"logits": wanted.logits.numpy(), "pred_boxes": wanted.pred_boxes.numpy()}, 1e-4)


@pytest.fixture(scope="module")
def network():
    return SeededYoloV3()


def opencv_objects(weights, pixels, side, threshold):
    """For a picture as wide as the network's input."""
    import cv2

    height, width, _ = pixels.shape
    top = (side - height) // 2
    batch = np.full((1, 3, side, side), 0.5, np.float32)
    batch[0, :, top : top + height] = pixels.transpose(2, 0, 1) / np.float32(255)
    net = cv2.dnn.readNetFromDarknet(str(weights.with_suffix(".cfg")), str(weights))
    net.setInput(batch)
    rows = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
    index, classes = np.nonzero(rows[:, 5:] > threshold)
    centres, halves = rows[index, :2] * side - [0, top], rows[index, 2:4] * side / 2
    boxes, scores = np.hstack([centres - halves, centres + halves]), rows[index, 5 + classes]
    kept = suppress(boxes, scores, classes, 0.45, 100)
    assert len(kept) >= 10
    return as_objects(boxes[kept], scores[kept], classes[kept], width, height)


def numbered(count, folder):
    (folder / "numbers.json").write_text(str([str(number) for number in range(count)]))
    return ["--labels", folder / "numbers.json"]


def test_darknet_yolov3_against_opencv(network, tmp_path):
    kinds = [section.split("]")[0][1:] for section in network.sections]
    counts = {kind: kinds.count(kind) for kind in kinds}
    assert counts == {"convolutional": 75, "shortcut": 23, "route": 4, "upsample": 2, "yolo": 3}
    routes = [section.split("=")[1].strip() for section in network.sections if section.startswith("[route]")]
    assert routes == ["-4", "-1, 61", "-4", "-1, 36"]
    weights = network.save(tmp_path)
    assert weights.stat().st_size == 248_007_048  # as the published yolov3.weights

    pixels = np.asarray(Image.open(photograph("coffee.png")).resize((608, 456)))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    found = detect(tmp_path / "a.png", "--model", weights, "--max-objects", 100, *numbered(80, tmp_path), *FP32)
    assert_same_objects(found, opencv_objects(weights, pixels, 608, 0.5))


def test_the_other_darknet_layers_against_opencv(tmp_path):
    """Those of YOLOv3-tiny, YOLOv3-SPP and YOLOv4."""
    network = SeededYoloV3(classes=2, width=8, depths=(1, 1, 1, 1, 1))
    network.sections, network.convolutions, network.channels = [], [], 3
    network.convolve("", 16, 3, stride=2)
    network.sections[-1] = network.sections[-1].replace("leaky", "mish")
    network.add("maxpool", size=2, stride=2)
    network.add("route", layers=-1, groups=2, group_id=1)
    network.channels = 8
    network.convolve("", 16, 3, stride=2)
    network.add("maxpool", size=2, stride=1)
    network.add("maxpool", size=5, stride=1)
    network.add("route", layers="-1,-2,-3")
    network.channels = 48
    network.predict("")
    network.convolutions[-1].bias[:] = 0
    network.add("yolo", mask="1,2,3", anchors="1,2, 10,14, 23,27, 37,58", classes=2, num=4, scale_x_y=1.2)
    weights = network.save(tmp_path, side=160)
    pixels = save_blocks(tmp_path / "a.png", 160, 120)
    found = detect(tmp_path / "a.png", "--model", weights, "--threshold", 0.25, "--max-objects", 100, *FP32)
    assert_same_objects(found, opencv_objects(weights, pixels, 160, 0.25))


def torch_yolov3(classes):
    """mmdetection's modules, under their names."""
    import torch
    from torch import nn

    def named(**parts):
        module = nn.Sequential()
        for name, part in parts.items():
            module.add_module(name, part)
        return module

    def unit(inputs, outputs, size, stride=1):
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return named(conv=conv, bn=nn.BatchNorm2d(outputs), activate=nn.LeakyReLU(0.1))

    class Residual(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.conv1, self.conv2 = unit(width, width // 2, 1), unit(width // 2, width, 3)

        def forward(self, x):
            return x + self.conv2(self.conv1(x))

    def stage(width, depth):
        return named(conv=unit(width // 2, width, 3, 2), **{f"res{i}": Residual(width) for i in range(depth)})

    def five(inputs, n):
        sizes = [(inputs, n, 1), (n, 2 * n, 3), (2 * n, n, 1), (n, 2 * n, 3), (2 * n, n, 1)]
        return named(**{f"conv{i}": unit(*size) for i, size in enumerate(sizes, 1)})

    class YoloV3(nn.Module):
        def __init__(self):
            super().__init__()
            stages = {f"conv_res_block{i}": stage(32 << i, depth) for i, depth in enumerate((1, 2, 8, 8, 4), 1)}
            self.backbone = named(conv1=unit(3, 32, 3), **stages)
            blocks = {"detect1": five(1024, 512), "detect2": five(768, 256), "detect3": five(384, 128)}
            self.neck = named(**blocks, conv1=unit(512, 256, 1), conv2=unit(256, 128, 1))
            self.bbox_head = named(
                convs_bridge=nn.ModuleList(unit(n, 2 * n, 3) for n in (512, 256, 128)),
                convs_pred=nn.ModuleList(nn.Conv2d(2 * n, 3 * (5 + classes), 1) for n in (512, 256, 128)),
            )

        def forward(self, x):
            *_, fine, middle, coarse = [x := part(x) for part in self.backbone]
            neck, twice = self.neck, nn.Upsample(scale_factor=2)
            coarse = neck.detect1(coarse)
            middle = neck.detect2(torch.cat([twice(neck.conv1(coarse)), middle], 1))
            fine = neck.detect3(torch.cat([twice(neck.conv2(middle)), fine], 1))
            levels = zip(*self.bbox_head, (coarse, middle, fine), strict=True)
            return [predict(bridge(level)) for bridge, predict, level in levels]

    return YoloV3().eval().requires_grad_(False)


def test_mmdetection_yolov3_against_pytorch(network, tmp_path):
    import cv2
    import torch

    model = torch_yolov3(80)
    weights = model.state_dict() | {name: torch.from_numpy(array) for name, array in state_dict(network).items()}
    model.load_state_dict(weights)
    assert (sum(parameter.numel() for parameter in model.parameters()), len(weights)) == (61_949_149, 72 * 6 + 3 * 2)
    names = tuple(f"class {number}" for number in range(80))
    config = VERSION_2.replace("2 * 80", "608").replace("len(classes)", "80")
    torch.save({"meta": {"CLASSES": names, "config": config}, "state_dict": weights}, tmp_path / "yolo.pth")
    (tmp_path / "yolo.py").write_text(config)

    pixels = np.asarray(Image.open(photograph("coffee.png")))  # 600 by 400
    batch = np.zeros((1, 3, 416, 608), np.float32)
    batch[0, :, :405] = cv2.resize(pixels, (608, 405)).transpose(2, 0, 1) / np.float32(255)
    boxes, scores, classes = pick_boxes([level[0].numpy() for level in model(torch.from_numpy(batch))])
    in_picture = boxes * np.tile([600 / 608, 400 / 405], 2)
    found = detect(photograph("coffee.png"), "--model", tmp_path / "yolo.pth", "--threshold", 0, *FP32)
    assert_same_objects(found, as_objects(in_picture, scores, [names[i] for i in classes], 600, 400))

    engine = tmp_path / "yolo.pliant"
    pliant("build", tmp_path / "yolo.pth", "--config", tmp_path / "yolo.py", "-o", engine)
    assert pliant_json("check", engine, "--shape", "1x3x608x456", status=1)["problems"][0]["nearest"] == [448, 473]
    got = run_sets(engine, [{"input": batch}], tmp_path, *FP32)[1][0]
    assert got["num_detections"].tolist() == [[100]]
    found = listed(got["boxes"][0], got["scores"][0], got["classes"][0])
    assert_same_objects(found, listed(boxes, scores, classes))


def test_faster_rcnn_from_torchvision(tmp_path):
    import torch
    from torchvision.models.detection import FasterRCNN
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d)
    sizes = {"min_size": 160, "max_size": 256, "rpn_post_nms_top_n_test": 50, "box_detections_per_img": 10}
    model = FasterRCNN(backbone, num_classes=4, **sizes).eval().requires_grad_(False)
    axes = {"image": {1: "height", 2: "width"}}
    options = {"input_names": ["image"], "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
    torch.onnx.export(model, ([torch.rand(3, 160, 200)],), tmp_path / "model.onnx", **options)

    pixels = save_blocks(tmp_path / "a.png", 228, 304)
    wanted = model.eval()([torch.from_numpy(pixels.transpose(2, 0, 1) / np.float32(255))])[0]
    objects = as_objects(wanted["boxes"].numpy(), wanted["scores"].numpy(), wanted["labels"].tolist(), 228, 304)
    assert len(objects) == 10
    assert_same_objects(
        detect(tmp_path / "a.png", "--model", tmp_path / "model.onnx", "--threshold", 0, *FP32), objects
    )
