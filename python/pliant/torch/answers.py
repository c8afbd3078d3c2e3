"""Calls that answer in Python terms, such as a bool, a tuple's length or a size, as traced tensors for guards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

_LEAST_CHECKED_SIZES = 1 << 16


def _same_size(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    same = torch.tensor(input.dim() == other.dim())
    for axis in range(min(input.dim(), other.dim())):
        same = same & (input.size(axis) == other.size(axis))
    return same


def _equal(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    left, right = input.reshape(-1), other.reshape(-1)
    # Cut to one length, so that the graph does not tie the two shapes together.
    return _same_size(input, other) & (left[: right.size(0)] == right[: left.size(0)]).all()


def _allclose(
    input: torch.Tensor, other: torch.Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> torch.Tensor:
    gap = (input - other).abs()
    close = (input == other) | ((gap <= atol + rtol * other.abs()) & (gap.float() < torch.inf))
    return (close | ((input != input) & (other != other)) if equal_nan else close).all()


def _contains(tensor: torch.Tensor, element: Any) -> torch.Tensor:
    found: torch.Tensor = (tensor == element).any()
    return found


def _piece_count(size: Any, length: Any) -> torch.Tensor:
    """How many pieces of this length an axis is split into. An empty axis is one piece."""
    length = torch.as_tensor(length).clamp(min=1)
    count: torch.Tensor = ((size + length - 1) // length).clamp(min=1)
    return count


def _split(tensor: torch.Tensor, split_size_or_sections: Any, dim: int = 0) -> torch.Tensor | None:
    if isinstance(split_size_or_sections, Sequence):
        return None
    return _piece_count(tensor.size(dim % tensor.dim()), split_size_or_sections)


def _chunk(input: torch.Tensor, chunks: Any, dim: int = 0) -> torch.Tensor:
    size = input.size(dim % input.dim())
    # An empty axis gives every chunk that was asked for.
    return _piece_count(size, _piece_count(size, chunks)) + (torch.as_tensor(size) == 0).long() * (chunks - 1)


def _copies_unchanged_axes(options: dict[str, Any]) -> bool:
    """PyTorch copies an axis that a factor such as 1.05 leaves as long as it was, where ONNX resamples it."""
    if options.get("recompute_scale_factor") or options.get("align_corners"):
        return False
    return bool(options.get("antialias")) or options.get("mode") not in ("area", "bicubic")


def _scales_alike(
    input: torch.Tensor, size: Any = None, scale_factor: Any = None, **options: Any
) -> torch.Tensor | None:
    """ONNX scales a size in single precision and PyTorch in double, so 90 times 0.7 is 63 there and 62 here."""
    factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * (input.dim() - 2)
    alike = None
    for axis, factor in enumerate(factors, 2):
        if not isinstance(factor, float):
            continue
        length = torch.as_tensor(input.size(axis))
        sizes = np.arange(max(_LEAST_CHECKED_SIZES, 4 * int(length)) + 1)
        scaled = np.floor(sizes * factor)
        differs = np.floor(sizes.astype(np.float32) * np.float32(factor)) != scaled
        if factor != 1 and _copies_unchanged_axes(options):
            differs |= (scaled == sizes) & (sizes > 1)
        unlike = sizes[differs]
        if unlike.size:
            safe = (length < len(sizes)) & (length != torch.tensor(unlike.tolist())).all()
            alike = safe if alike is None else alike & safe
    return alike


# Their parameters have PyTorch's names. None means that this call's answer cannot vary.
ANSWERS: dict[str, Callable[..., torch.Tensor | None]] = {
    "__contains__": _contains,
    "allclose": _allclose,
    "chunk": _chunk,
    "equal": _equal,
    "interpolate": _scales_alike,
    "is_same_size": _same_size,
    "split": _split,
}
