"""Tensors from PyTorch to pliant and back, without copies."""

from typing import Any

import numpy as np
import torch

from pliant import Tensor

_DLPACK_HAS_BOOL = torch.__version__ >= "2.2"  # a TorchVersion compares by numbers


def lent(tensor: torch.Tensor) -> Any:
    """`tensor` must be contiguous, and outlive the result."""
    if tensor.dtype != torch.bool or _DLPACK_HAS_BOOL:
        return tensor
    return Tensor.from_address(tensor.data_ptr(), "bool", tensor.shape, str(tensor.device))


def adopted(result: Any) -> torch.Tensor:
    if isinstance(result, np.ndarray):
        return torch.from_numpy(result)
    if result.dtype != "bool" or _DLPACK_HAS_BOOL:
        return torch.from_dlpack(result)
    return torch.from_numpy(result.numpy()).to(result.device)
