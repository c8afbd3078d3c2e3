"""torch2trt."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from pliant import InputError
from pliant.torch.engine import PortableEngine, device_of
from pliant.torch.example import Example, for_inference
from pliant.torch.module import TRTModule
from pliant.torch.ranges import examples_in, named_shapes

_IGNORED_KEYWORDS = {"int8_calib_batch_size"}  # of torch2trt's earlier releases


def torch2trt(
    module: torch.nn.Module,
    inputs: Any,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    log_level: Any = None,
    fp16_mode: bool = False,
    max_workspace_size: int = 1 << 25,
    strict_type_constraints: bool = False,
    keep_network: bool = True,
    int8_mode: bool = False,
    int8_calib_dataset: Any = None,
    int8_calib_algorithm: Any = None,
    use_onnx: bool = False,
    default_device_type: Any = None,
    dla_core: int = 0,
    gpu_fallback: bool = True,
    device_types: Any = None,
    min_shapes: Any = None,
    max_shapes: Any = None,
    opt_shapes: Any = None,
    onnx_opset: int | None = None,
    max_batch_size: int | None = None,
    avg_timing_iterations: int | None = None,
    *,
    precision: str | None = None,
    keep_fp32: Sequence[str] = (),
    verify: bool = True,
    **kwargs: Any,
) -> TRTModule:
    """Converts a module, given the list of its positional arguments. It needs no shape ranges.

    `fp16_mode` uses fp16 on a GPU and fp32 on the CPU; `precision` and `keep_fp32` are as for `pliant.Engine`.
    `verify=False` trusts the trace: nothing is compared with the module, and no call is checked against its branches.
    Raises ModuleError if the module fails in plain PyTorch, and ConversionError if it cannot be converted.
    """
    # Only a conversion needs the onnx package. A saved TRTModule runs without it.
    from pliant.torch.conversion import convert

    if int8_mode:
        raise InputError(
            "int8_mode is not supported: pliant does not calibrate or quantise. Use fp16_mode=True, or run an ONNX "
            "file that is quantised already"
        )
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"torch2trt converts a torch.nn.Module, not a {type(module).__name__}")
    for name, part in module.named_modules():
        if isinstance(part, TRTModule):
            which = f"the submodule {name!r}" if name else "the module"
            raise InputError(f"{which} is converted already, and cannot be traced: put the original in its place")
    if unknown := sorted(set(kwargs) - _IGNORED_KEYWORDS):
        warnings.warn(f"torch2trt ignores the unknown arguments {unknown}", stacklevel=2)

    first, *others = examples_in(inputs)
    with for_inference(module):
        example = Example(module, first, input_names, output_names)
        ranges = {"min_shapes": min_shapes, "opt_shapes": opt_shapes, "max_shapes": max_shapes}
        converted = convert(example, named_shapes(example, others, ranges, max_batch_size), onnx_opset or 0, verify)
    for caution in converted.cautions:
        warnings.warn(caution, stacklevel=2)

    engine = PortableEngine(converted.model, precision or ("auto" if fp16_mode else "fp32"), keep_fp32)
    engine.on(device_of(example.tensors))
    return TRTModule(engine, example.input_names, converted.output_names, example.inputs, converted.outputs)
