"""Mends to the table by which PyTorch's exporter translates its operations into ONNX."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.onnx.symbolic_helper import parse_args

_FIRST_WITH_ANTIALIAS = 18
_INT64 = 7  # in ONNX's numbering


class LaterOpsetNeededError(Exception):
    pass


def _unflatten(graph: Any, tensor: Any, axis: int, sizes: Any) -> Any:
    rank = tensor.type().dim()

    def sizes_between(*ends: int) -> Any:
        constants = [graph.op("Constant", value_t=torch.tensor([end])) for end in ends]
        return graph.op("Slice", graph.op("Shape", tensor), *constants)

    parts = sizes_between(0, axis % rank), sizes, sizes_between(axis % rank + 1, rank)
    return graph.op("Reshape", tensor, graph.op("Concat", *parts, axis_i=0))


def _is_real(value: Any) -> bool:
    kind = value.type()
    name = kind.scalarType() if kind.kind() == "TensorType" else kind.kind().removesuffix("Type")
    return name in ("Half", "BFloat16", "Float", "Double")


def _floor_divide(graph: Any, dividend: Any, divisor: Any) -> Any:
    if _is_real(dividend) or _is_real(divisor):
        return graph.op("Floor", graph.op("Div", dividend, divisor))
    # Div truncates, so it is given a multiple. Mod has the divisor's sign, as in Python.
    return graph.op("Div", graph.op("Sub", dividend, graph.op("Mod", dividend, divisor)), divisor)


def _antialiased(mode: str) -> Callable[..., Any]:
    def resize(graph: Any, pictures: Any, size: Any, align_corners: bool, factors: list[float] | None) -> Any:
        if graph.opset < _FIRST_WITH_ANTIALIAS:
            raise LaterOpsetNeededError(f"antialias=True needs opset {_FIRST_WITH_ANTIALIAS}")
        if align_corners:
            raise NotImplementedError("ONNX has no resizing like PyTorch's with both antialias and align_corners")
        absent = graph.op("prim::Constant")
        absent.setType(torch._C.OptionalType.ofTensor())
        if factors:
            target = [graph.op("Constant", value_t=torch.tensor([1.0, 1.0, *factors], dtype=torch.float32))]
        else:
            kept = graph.op("Shape", pictures, end_i=2)
            target = [absent, graph.op("Concat", kept, graph.op("Cast", size, to_i=_INT64), axis_i=0)]
        # PyTorch's filters are Pillow's here: they end at the border, and the cubic one is not the usual.
        filters = {"mode_s": mode, "antialias_i": 1, "exclude_outside_i": 1, "cubic_coeff_a_f": -0.5}
        return graph.op("Resize", pictures, absent, *target, **filters)

    translation: Callable[..., Any] = parse_args("v", "v", "b", "fs")(resize)
    return translation


_TRANSLATIONS: dict[str, Callable[..., Any]] = {
    # The exporter's own loses the rank, and then freezes the traced sizes in what follows.
    "aten::unflatten": parse_args("v", "i", "v")(_unflatten),
    # The exporter's own round towards zero.
    "aten::floor_divide": _floor_divide,
    "aten::floordiv": _floor_divide,
    # The exporter has none. torchvision's Resize uses them by default.
    "aten::_upsample_bilinear2d_aa": _antialiased("linear"),
    "aten::_upsample_bicubic2d_aa": _antialiased("cubic"),
}


@contextmanager
def mended_exporter() -> Iterator[None]:
    """Mends in the exporter's table also reach where no mode can see: nn.MultiheadAttention, or TorchScript."""
    for name, translation in _TRANSLATIONS.items():
        torch.onnx.register_custom_op_symbolic(name, translation, 13)
    # A failed export prints its whole graph, and an export that fails here is often followed by one that succeeds.
    log, torch._C._jit_onnx_log = torch._C._jit_onnx_log, lambda *parts: None
    try:
        yield
    finally:
        torch._C._jit_onnx_log = log
        for name in _TRANSLATIONS:
            torch.onnx.unregister_custom_op_symbolic(name, 13)
