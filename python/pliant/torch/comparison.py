"""Whether an engine gives what the module gives."""

from collections.abc import Sequence

import torch

# Of the largest magnitude. They are meant to find a trace that is wrong, not one that rounds otherwise.
_TOLERANCE = 1e-3
_TF32_TOLERANCE = 2e-2  # PyTorch's convolutions use TF32 on a GPU
_HALF_TOLERANCE = 1e-1
_UNLIKE_SHARE = 0.01  # a threshold or an argmax may fall the other way


def tolerance_for(tensors: Sequence[torch.Tensor]) -> float:
    """`tensors` are the module's inputs and weights."""
    if any(tensor.dtype in (torch.float16, torch.bfloat16) for tensor in tensors):
        return _HALF_TOLERANCE
    return _TF32_TOLERANCE if any(tensor.is_cuda for tensor in tensors) else _TOLERANCE


def difference(got: torch.Tensor, wanted: torch.Tensor, tolerance: float) -> str | None:
    """In words, or None if the two agree."""
    if got.shape != wanted.shape:
        return f"has the shape {list(got.shape)}, and {list(wanted.shape)} in PyTorch"
    if wanted.numel() == 0:
        return None
    got = got.to(wanted.device)
    if not wanted.is_floating_point():
        unlike = int((got != wanted).sum())
        allowed = max(_UNLIKE_SHARE, tolerance) * wanted.numel()
        return f"differs from PyTorch's in {unlike} of {wanted.numel()} elements" if unlike > allowed else None
    got, wanted = got.float(), wanted.float()
    largest = float(wanted.nan_to_num(0, 0, 0).abs().max())
    # The floor is for a result that is all rounding error, such as the norm of a flat picture.
    if torch.allclose(got, wanted, rtol=0, atol=tolerance * max(largest, 1e-2), equal_nan=True):
        return None
    gap = float((got - wanted).abs().nan_to_num(torch.inf, torch.inf).max())
    return f"differs from PyTorch's by up to {gap:.3g}, where the largest value is {largest:.3g}"
