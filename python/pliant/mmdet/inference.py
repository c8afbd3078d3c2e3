"""From a picture to its objects, in the forms that mmdet2trt and mmdetection give them."""

import os
import weakref
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from pliant import Contract, Detector, InputError
from pliant.torch import TRTModule
from pliant.torch.engine import PortableEngine

OUTPUT_NAMES = ["num_detections", "boxes", "scores", "classes"]

Device: TypeAlias = str | int | torch.device | None


def as_device(device: str | int | torch.device) -> torch.device:
    found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.device("cuda", found.index or 0) if found.type == "cuda" else found


def init_trt_model(trt_model_path: str | os.PathLike[str]) -> TRTModule:
    """Loads what `torch.save(trt_model.state_dict(), path)` wrote."""
    module = TRTModule()
    module.load_state_dict(torch.load(trt_model_path))
    return module


init_detector = init_trt_model
"""Its name in mmdet2trt's first releases."""


@dataclass
class Instances:
    """A picture's objects, best first, under mmdetection 3's names."""

    bboxes: torch.Tensor
    scores: torch.Tensor
    labels: torch.Tensor

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Instances":
        rows = [rows] if isinstance(rows, int) else rows
        return Instances(self.bboxes[rows], self.scores[rows], self.labels[rows])


class Result(list[Any]):
    """mmdetection 2's array of x1, y1, x2, y2 and score for each class, and mmdetection 3's `pred_instances`."""

    def __init__(self, instances: Instances, classes: int) -> None:
        rows = torch.cat([instances.bboxes, instances.scores[:, None]], 1)
        super().__init__(rows[instances.labels == label].numpy() for label in range(classes))
        self.pred_instances = instances


class TRTDetector:
    """A converted model with its test pipeline. The engine holds the config, so `model_cfg` is not read."""

    def __init__(
        self, trt_module: TRTModule | str | os.PathLike[str], model_cfg: Any = None, device_id: Device = None
    ) -> None:
        engine = _engine_of(trt_module if isinstance(trt_module, TRTModule) else init_trt_model(trt_module))
        device = "auto" if device_id is None else str(as_device(device_id))
        self._detector = Detector(engine.model, device=device, precision=engine.precision, keep_fp32=engine.keep_fp32)
        scores: Any = Contract(engine.model).outputs[OUTPUT_NAMES.index("scores")]
        self._rows: int = scores.shape[1]
        self.CLASSES = tuple(self._detector.labels)
        self.dataset_meta = {"classes": self.CLASSES}

    def instances(self, img: Any) -> Instances:
        """`img` is a file, or an array in OpenCV's order of blue, green and red."""
        if isinstance(img, np.ndarray) and img.ndim == 3 and img.shape[2] >= 3:
            img = img[..., 2::-1]
        objects = self._detector.detect(img, threshold=0.0, max_objects=self._rows)
        return Instances(
            torch.tensor([found.box for found in objects], dtype=torch.float32).reshape(-1, 4),
            torch.tensor([found.score for found in objects], dtype=torch.float32),
            torch.tensor([found.class_id for found in objects], dtype=torch.int64),
        )

    def four_outputs(self, img: Any) -> list[torch.Tensor]:
        found = self.instances(img)
        count = len(found)
        boxes, scores = (
            torch.zeros(1, self._rows, 4, dtype=torch.float32),
            torch.zeros(1, self._rows, dtype=torch.float32),
        )
        classes = torch.full_like(scores, -1)
        boxes[0, :count], scores[0, :count], classes[0, :count] = found.bboxes, found.scores, found.labels
        return [torch.tensor([[count]], dtype=torch.int32), boxes, scores, classes]


def create_wrap_detector(
    trt_model: TRTModule | str | os.PathLike[str], model_cfg: Any = None, device_id: Device = None
) -> TRTDetector:
    return TRTDetector(trt_model, model_cfg, device_id)


def _engine_of(module: Any) -> PortableEngine:
    engine = getattr(module, "engine", None)
    if not isinstance(engine, PortableEngine) or engine.output_names != OUTPUT_NAMES:
        raise InputError("this is not a model that pliant.mmdet.mmdet2trt gave, nor one loaded from its state_dict")
    return engine


_detectors: weakref.WeakKeyDictionary[PortableEngine, dict[Device, TRTDetector]] = weakref.WeakKeyDictionary()


def inference_trt_model(model: TRTModule, img: Any, cfg: Any = None, device: Device = None) -> list[torch.Tensor]:
    """num_detections, boxes, scores and classes for one picture, on the host, with boxes in the picture's pixels."""
    by_device = _detectors.setdefault(_engine_of(model), {})
    if device not in by_device:
        by_device[device] = TRTDetector(model, cfg, device)
    return by_device[device].four_outputs(img)


def inference_detector(model: TRTModule | TRTDetector, img: Any, cfg: Any = None, device: Device = None) -> Any:
    """For a TRTModule, as `inference_trt_model`. For a TRTDetector, a Result. A list of pictures gives a list."""
    if isinstance(img, (list, tuple)):
        return [inference_detector(model, picture, cfg, device) for picture in img]
    if isinstance(model, TRTDetector):
        return Result(model.instances(img), len(model.CLASSES))
    return inference_trt_model(model, img, cfg, device)
