"""The suppression plugins, defined in NumPy from their documents. Arithmetic is float32, as theirs is."""

import numpy as np


def sorted_corners(boxes):
    return np.concatenate([np.minimum(boxes[..., :2], boxes[..., 2:]), np.maximum(boxes[..., :2], boxes[..., 2:])], -1)


def overlaps(box, others, area_margin=0, overlap_margin=0):
    def area(boxes):
        sides = boxes[..., 2:] - boxes[..., :2]
        return np.where((sides < 0).any(-1), np.float32(0), (sides + area_margin).prod(-1))

    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.where((sides < 0).any(-1), np.float32(0), (sides + overlap_margin).prod(-1))
    return np.divide(shared, area(box) + area(others) - shared, out=np.zeros_like(shared), where=shared > 0)


def greedy(order, suppressed_by):
    """`suppressed_by(first, rest)` marks those of `rest` that `first` removes."""
    kept = []
    while len(order):
        kept.append(order[0])
        order = order[1:][~suppressed_by(order[0], order[1:])]
    return kept


def best_first(scores, wanted):
    order = np.argsort(-scores, kind="stable")
    return order[wanted[order]]


def per_class(boxes, scores, score_threshold, iou_threshold, top, background, margins=(0, 0)):
    """One image's pairs of a box's number and a class, best first."""
    pairs = []
    for label in set(range(scores.shape[1])) - {background}:
        own = boxes[:, label % boxes.shape[1]]
        order = best_first(scores[:, label], scores[:, label] > np.float32(score_threshold))[: top if top > 0 else None]
        kept = greedy(order, lambda a, rest, own=own: overlaps(own[a], own[rest], *margins) > np.float32(iou_threshold))
        pairs += [(number, label) for number in kept]
    return sorted(pairs, key=lambda pair: (-scores[pair], pair[1], pair[0]))


def tables(boxes, scores, pairs_by_image, rows, label_padding, clip=False):
    """Counts, boxes, scores, labels and box numbers."""
    images = len(scores)
    counts = np.array([min(len(pairs), rows) for pairs in pairs_by_image], np.int32)
    out_boxes, out_scores = np.zeros((images, rows, 4), np.float32), np.zeros((images, rows), np.float32)
    labels, numbers = np.full((images, rows), label_padding, np.int32), np.full((images, rows), -1, np.int32)
    for image, pairs in enumerate(pairs_by_image):
        for row, (number, label) in enumerate(pairs[:rows]):
            out_boxes[image, row] = boxes[image, number, label % boxes.shape[2]]
            out_scores[image, row] = scores[image, number, label]
            labels[image, row], numbers[image, row] = label, number
    return counts, out_boxes.clip(0, 1) if clip else out_boxes, out_scores, labels, numbers


def batched_nms(name, boxes, scores, **given):
    area_margin = 0 if given["isNormalized"] or name.endswith("CUSTOM") else 1
    margins = (area_margin, area_margin * given.get("caffeSemantics", 1))
    rule = given["scoreThreshold"], given["iouThreshold"], given["topK"], given["backgroundLabelId"], margins
    compared = boxes if name.endswith("CUSTOM") else sorted_corners(boxes)
    pairs = [per_class(*image, *rule) for image in zip(compared, scores, strict=True)]
    counts, boxes, scores, labels, _ = tables(boxes, scores, pairs, given["keepTopK"], -1, given.get("clipBoxes", 1))
    return [counts if name == "BatchedNMS_TRT" else counts[:, None], boxes, scores, labels.astype(np.float32)]


def mmdeploy_nms(boxes, scores, **given):
    rule = given["score_threshold"], given["iou_threshold"], given["topk"], given["background_label_id"]
    pairs = [per_class(*image, *rule) for image in zip(boxes, scores, strict=True)]
    _, boxes, scores, labels, numbers = tables(boxes, scores, pairs, given["keep_topk"], -1, given["clip_boxes"])
    return [np.concatenate([boxes, scores[..., None]], -1), labels, numbers]


def decoded(boxes, anchors, is_centred):
    if anchors is not None:
        anchors = anchors[:, :, None]
        if not is_centred:
            return sorted_corners(boxes) + sorted_corners(anchors)
        centres = boxes[..., :2] * anchors[..., 2:] + anchors[..., :2]
        boxes = np.concatenate([centres, anchors[..., 2:] * np.exp(boxes[..., 2:])], -1)
    if not is_centred:
        return boxes
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


def efficient_nms(boxes, given_scores, anchors=None, **given):
    boxes = decoded(boxes if boxes.ndim == 4 else boxes[:, :, None], anchors, given["box_coding"])
    scores = 1 / (1 + np.exp(-given_scores)) if given["score_activation"] else given_scores
    numbers, labels = (axis.ravel() for axis in np.indices(scores.shape[1:]))
    pairs = []
    for image in range(len(scores)):
        own = sorted_corners(boxes[image, numbers, labels % boxes.shape[2]])
        wanted = (scores[image].ravel() >= np.float32(given["score_threshold"])) & (labels != given["background_class"])

        def suppressed_by(first, rest, own=own):
            are_rivals = (labels[rest] == labels[first]) | bool(given.get("class_agnostic"))
            return are_rivals & (overlaps(own[first], own[rest]) >= np.float32(given["iou_threshold"]))

        kept = greedy(best_first(given_scores[image].ravel(), wanted)[:5000], suppressed_by)
        pairs.append([(numbers[k], labels[k]) for k in kept])
    counts, boxes, scores, labels, _ = tables(boxes, scores, pairs, given["max_output_boxes"], 0)
    return [counts[:, None], boxes, scores, labels]
