"""ONNX Runtime's interface, with no ONNX Runtime installed: `import pliant.ort as onnxruntime`."""

from pliant.ort.binding import IOBinding, OrtValue
from pliant.ort.devices import get_all_providers, get_available_providers, get_device
from pliant.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from pliant.ort.provider import add_provider, register_provider
from pliant.ort.session import InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "add_provider",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "register_provider",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
