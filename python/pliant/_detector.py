"""Objects' boxes and classes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from pliant import _native
from pliant._arguments import AnyPath, engine_options, fraction, integer, path_bytes
from pliant._model import Model, ModelSource
from pliant._pictures import PictureSource, read_picture


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2 in the picture's own pixels."""
    score: float
    class_id: int
    label: str
    """The class's name, or its number if it has none."""


class Detector:
    """Finds objects with DETR, YOLOv3 or an ONNX detector. It may be used from several threads.

    `config` is darknet's .cfg, or mmdetection's .py or .json. `labels` name the classes in place of the model's own
    names: a list, a file of them, "coco" or "coco91". The other options are `Engine`'s.
    """

    def __init__(
        self,
        model: ModelSource = _native.default_detector,
        device: str = "auto",
        precision: str = "auto",
        *,
        config: AnyPath | None = None,
        labels: Iterable[str] | AnyPath | None = None,
        threads: int = 0,
        keep_fp32: Iterable[str] = (),
        allow_non_finite: bool = False,
    ) -> None:
        options = engine_options(device, precision, threads, keep_fp32, allow_non_finite)
        if isinstance(labels, str | os.PathLike):
            names = _native.read_labels(path_bytes(labels, "a file of labels"))
        else:
            names = [] if labels is None else [str(label) for label in labels]
        self.model = Model.of(model) if config is None else Model(model, config)
        self._native = _native.make_detector(self.model._native, options, names)

    @property
    def labels(self) -> list[str]:
        """The names of the classes, by `Detection.class_id`. Empty if the model has none and none were given."""
        return self._native.labels()

    @property
    def family(self) -> str:
        """What the model was taken for, such as "DETR" or "YOLOv8"."""
        return self._native.family()

    def detect(
        self,
        picture: PictureSource,
        *,
        threshold: float | None = None,
        iou: float | None = None,
        max_objects: int | None = None,
        size: int | None = None,
    ) -> list[Detection]:
        """The objects, best first. What is left out takes the default of the model's family.

        `threshold`: objects that score no more than this are dropped.
        `iou`: of two objects of one class that overlap by more than this, the weaker is dropped.
        `size`: the side of the square that the picture is fitted into. 0 keeps the picture's own size.
        """
        settings = (
            None if threshold is None else fraction(threshold, "threshold"),
            None if iou is None else fraction(iou, "iou"),
            None if max_objects is None else integer(max_objects, "max_objects", 1),
            None if size is None else integer(size, "size"),
        )
        return [Detection(*fields) for fields in self._native.detect(read_picture(picture), settings)]
