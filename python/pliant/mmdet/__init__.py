"""mmdet2trt's interface, for YOLOv3, with no mmdetection installed."""

from pliant.mmdet.convert import mmdet2trt
from pliant.mmdet.inference import (
    TRTDetector,
    create_wrap_detector,
    inference_detector,
    inference_trt_model,
    init_detector,
    init_trt_model,
)

__all__ = [
    "TRTDetector",
    "create_wrap_detector",
    "inference_detector",
    "inference_trt_model",
    "init_detector",
    "init_trt_model",
    "mmdet2trt",
]
