"""torch2trt's interface: `from pliant.torch import torch2trt, TRTModule`."""

from pliant.torch.convert import torch2trt
from pliant.torch.errors import ConversionError, ModuleError
from pliant.torch.module import TRTModule

__all__ = ["ConversionError", "ModuleError", "TRTModule", "torch2trt"]
