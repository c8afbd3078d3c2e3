"""A seeded YOLOv3 as mmdetection has it: its weights' names, configs of both versions, and its way to pick boxes."""

import numpy as np

from detections import suppress
from seeded_yolov3 import ANCHORS

LEVELS = [ANCHORS[6:], ANCHORS[3:6], ANCHORS[:3]]

VERSION_2 = """\
# YOLOv3 for three kinds of fruit
classes = ('apple', 'pêche', "passion fruit")
side = 2 * 80
model = dict(
    type='YOLOV3',
    backbone=dict(type='Darknet', depth=53, out_indices=(3, 4, 5)),
    neck=dict(type='YOLOV3Neck', num_scales=3),
    bbox_head=dict(
        type='YOLOV3Head',
        num_classes=len(classes),
        anchor_generator=dict(
            base_sizes=[[(116, 90), (156, 198), (373, 326)],
                        [(30, 61), (62, 45), (59, 119)],  # the middle level
                        [(10, 13), (16, 30), (33, 23)]]),
        featmap_strides=[32, 16, 8]))
test_cfg = dict(nms_pre=1000, score_thr=0.05, conf_thr=5e-3, nms=dict(type='nms', iou_thr=.45), max_per_img=100)
norm = {'mean': [0, 0, 0], 'std': [255., 255., 255.], 'to_rgb': True}
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='MultiScaleFlipAug', img_scale=(side, side), flip=False, transforms=[
        dict(type='Resize', keep_ratio=True),
        dict(type='Normalize', **norm),
        dict(type='Pad', size_divisor=32),
        dict(type='Collect', keys=['img']),
    ]),
]
data = dict(test=dict(ann_file='data/' + 'test.json', pipeline=test_pipeline))
"""

VERSION_3 = {
    "model": {
        "type": "YOLOV3",
        "data_preprocessor": {"mean": [0, 0, 0], "std": [255, 255, 255], "bgr_to_rgb": True, "pad_size_divisor": 32},
        "bbox_head": {"type": "YOLOV3Head", "num_classes": 3, "anchor_generator": {"base_sizes": LEVELS}},
        "test_cfg": {"nms_pre": 1000, "score_thr": 0.05, "conf_thr": 0.005, "nms": {"iou_threshold": 0.45}},
    },
    "test_dataloader": {
        "dataset": {
            "metainfo": {"classes": ["apple", "pêche", "passion fruit"]},
            "pipeline": [{"type": "Resize", "scale": [160, 160], "keep_ratio": True}, {"type": "PackDetInputs"}],
        }
    },
}


def state_dict(network):
    weights = {}
    for layer in network.convolutions:
        if not layer.norm:
            weights |= {f"{layer.name}.weight": layer.weight, f"{layer.name}.bias": layer.bias}
            continue
        parts = zip(("weight", "running_mean", "running_var", "bias"), (*layer.norm, layer.bias), strict=True)
        weights |= {f"{layer.name}.conv.weight": layer.weight} | {f"{layer.name}.bn.{k}": v for k, v in parts}
    return weights


def sigmoid(x):
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def pick_boxes(maps, candidates=1000, least_class=0.05, iou=0.45, threshold=0.0, most=100, class_agnostic=False):
    """Boxes, scores and classes from one picture's three maps, the coarsest first."""
    boxes, logits = [], []
    for level, anchors, stride in zip(maps, LEVELS, (32, 16, 8), strict=True):
        _, rows, columns = level.shape
        parts = level.transpose(1, 2, 0).reshape(rows, columns, 3, -1)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[:, :, None]
        centres, halves = (cells + sigmoid(parts[..., :2])) * stride, np.exp(parts[..., 2:4]) * anchors / 2
        boxes.append(np.concatenate([centres - halves, centres + halves], -1).reshape(-1, 4))
        logits.append(parts[..., 4:].reshape(rows * columns * 3, -1))
    likeliest = np.argsort(-np.concatenate(logits)[:, 0])[:candidates]
    boxes, scores = np.concatenate(boxes)[likeliest], sigmoid(np.concatenate(logits)[likeliest])
    objectness, by_class = scores[:, :1], scores[:, 1:]
    rows, classes = np.nonzero((objectness >= 0.005) & (by_class > least_class) & (objectness * by_class > threshold))
    boxes, scores = boxes[rows], (objectness * by_class)[rows, classes]
    kept = suppress(boxes, scores, 0 * classes if class_agnostic else classes, iou, most)
    return boxes[kept], scores[kept], classes[kept]
