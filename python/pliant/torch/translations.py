"""Mends to the table by which PyTorch's exporter translates its operations into ONNX."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.onnx.symbolic_helper import parse_args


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


_TRANSLATIONS: dict[str, Callable[..., Any]] = {
    # The exporter's own loses the rank, and then freezes the traced sizes in what follows.
    "aten::unflatten": parse_args("v", "i", "v")(_unflatten),
    # The exporter's own round towards zero.
    "aten::floor_divide": _floor_divide,
    "aten::floordiv": _floor_divide,
}


@contextmanager
def mended_exporter() -> Iterator[None]:
    """Mends in the exporter's table also reach where no mode can see: nn.MultiheadAttention, or TorchScript."""
    for name, translation in _TRANSLATIONS.items():
        torch.onnx.register_custom_op_symbolic(name, translation, 13)
    try:
        yield
    finally:
        for name in _TRANSLATIONS:
            torch.onnx.unregister_custom_op_symbolic(name, 13)
