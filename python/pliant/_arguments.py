"""Checks what users pass, and turns it into the plain values that the native module takes."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from pliant import _native
from pliant._errors import InputError

AnyPath: TypeAlias = str | os.PathLike[str]
Shapes: TypeAlias = Mapping[str, Sequence[int]]
Values: TypeAlias = Mapping[str, Any]

_LARGEST_INT = 2**31 - 1


def path_bytes(path: AnyPath, what: str) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InputError(f"{what} cannot be {path!r}: a path holds no null character")
    return encoded


def integer(value: Any, name: str, least: int = 0, most: int = _LARGEST_INT) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number <= most:
        raise InputError(f"{name} must be from {least} to {most}, not {number}")
    return number


def fraction(value: Any, name: str, least: float = 0) -> float:
    try:
        is_in_range = least <= value <= 1
    except (TypeError, ValueError):
        is_in_range = False
    if not is_in_range:
        raise InputError(f"{name} must be a number from {least} to 1, not {value!r}")
    return float(value)


def by_name(mapping: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(mapping, Mapping):
        raise InputError(f"{what} must be a dict by name, not {type(mapping).__name__}")
    return mapping


def shapes_and_values(shapes: Shapes, values: Values | None) -> tuple[dict[str, list[int]], dict[str, list[float]]]:
    return (
        {str(name): _sizes(name, shape) for name, shape in by_name(shapes, "the shapes").items()},
        {str(name): _numbers(name, numbers) for name, numbers in by_name(values or {}, "the values").items()},
    )


def _sizes(name: str, shape: Any) -> list[int]:
    try:
        return np.array([operator.index(size) for size in shape], np.int64).tolist()
    except (TypeError, OverflowError):
        raise InputError(
            f"the shape of '{name}' must be whole numbers, as in (1, 3, 640, 640), not {shape!r}"
        ) from None


def _numbers(name: str, numbers: Any) -> list[float]:
    try:
        return np.asarray(numbers, np.float64).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"the values of '{name}' must be numbers, not {numbers!r}") from None


def engine_options(
    device: Any,
    precision: str,
    threads: int,
    keep_fp32: Iterable[str],
    allow_non_finite: bool,
    graph: str | None = None,
) -> _native.Options:
    """`device` may be a torch.device too, whose text is pliant's name for it."""
    patterns = [keep_fp32] if isinstance(keep_fp32, str) else [str(pattern) for pattern in keep_fp32]
    return _native.Options(
        str(device).lower(), str(precision), integer(threads, "threads"), graph or "", patterns, bool(allow_non_finite)
    )
