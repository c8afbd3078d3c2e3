"""mmdet2trt."""

import json
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from pliant import Contract, InputError, Model
from pliant.mmdet.inference import OUTPUT_NAMES, as_device
from pliant.mmdet.ranges import cautions_for
from pliant.torch import TRTModule
from pliant.torch.engine import PortableEngine


def _as_json(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else getattr(value, "__name__", str(value))


def _load(config: Any, checkpoint: str | os.PathLike[str]) -> Model:
    weights = Path(checkpoint).absolute()  # so that it cannot be taken for a Hugging Face id
    if config is None or isinstance(config, (str, os.PathLike)):
        return Model(weights, config=config)
    if not hasattr(config, "items"):
        raise InputError(f"config must be a path, an mmcv or mmengine Config, or a dict, not a {type(config).__name__}")
    # The object and not its file, since a script may have changed it.
    with tempfile.TemporaryDirectory(prefix="pliant-") as folder:
        path = Path(folder) / "config.json"
        path.write_text(json.dumps(dict(config.items()), default=_as_json))
        return Model(weights, config=path)


def mmdet2trt(
    config: Any,
    checkpoint: str | os.PathLike[str],
    device: str | torch.device | None = None,
    fp16_mode: bool = False,
    int8_mode: bool = False,
    int8_calib_dataset: Any = None,
    int8_calib_alg: str = "entropy",
    max_workspace_size: float | None = None,
    opt_shape_param: Any = None,
    trt_log_level: str = "INFO",
    return_wrap_model: bool = False,
    output_names: Sequence[str] | bool | None = None,
    enable_mask: bool = False,
    *,
    shape_ranges: Any = None,
) -> TRTModule:
    """mmdetection's YOLOv3 as a module from [batch, 3, height, width] to num_detections, boxes, scores and classes.

    It runs where its input lies, at any size that the layers take. `device`, if given, is prepared at once.
    `fp16_mode` uses fp16 on a GPU and fp32 on the CPU.
    """
    if isinstance(output_names, bool):  # the releases of 2024 have enable_mask in this place
        enable_mask = output_names
        output_names = None
    if int8_mode:
        raise InputError("int8_mode is not supported: pliant does not calibrate or quantise. Use fp16_mode=True")
    if return_wrap_model:
        raise InputError("return_wrap_model is not supported: pliant builds no PyTorch model on the way")
    if opt_shape_param is not None and shape_ranges is not None:
        raise InputError("opt_shape_param and shape_ranges are two spellings of one range; give one, or neither")

    engine = PortableEngine(_load(config, checkpoint), "auto" if fp16_mode else "fp32")
    if engine.output_names != OUTPUT_NAMES:
        raise InputError(f"{checkpoint} is not a checkpoint of mmdetection's YOLOv3; pliant.Detector runs other models")
    if enable_mask:
        raise InputError("enable_mask is not supported: YOLOv3 gives no masks")
    if output_names is not None and list(output_names) != OUTPUT_NAMES:
        warnings.warn(f"output_names is ignored: the engine's outputs are called {OUTPUT_NAMES}", stacklevel=2)
    if (ranges := shape_ranges if opt_shape_param is None else opt_shape_param) is not None:
        for caution in cautions_for(ranges, Contract(engine.model)):
            warnings.warn(caution, stacklevel=2)
    if device is not None:
        engine.on(as_device(device))
    return TRTModule(engine)
