"""ONNX's names and numbers for element types, by NumPy's names."""

from typing import Any

import numpy as np

_NUMBERS = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7,
    "bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "bfloat16": 16,
}  # fmt: skip


def onnx_name(dtype: str) -> str:
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(dtype, dtype) })"


def onnx_number(dtype: str) -> int:
    return _NUMBERS[dtype]


def numpy_name(element_type: Any) -> str:
    """From a NumPy type, or from ONNX's number."""
    if isinstance(element_type, int):
        return {number: name for name, number in _NUMBERS.items()}[element_type]
    return str(np.dtype(element_type).name)
