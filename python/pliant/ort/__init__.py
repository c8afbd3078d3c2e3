"""ONNX Runtime's interface, with no ONNX Runtime installed: `import pliant.ort as onnxruntime`."""

from pliant.ort.binding import IOBinding, OrtValue
from pliant.ort.devices import get_all_providers, get_available_providers, get_device
from pliant.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from pliant.ort.provider import add_provider, register_provider
from pliant.ort.session import InferenceSession, ModelMetadata, NodeArg

# Scripts compare this with ONNX Runtime's releases, so it names the one whose interface is followed.
__version__ = "1.32.0"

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
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "register_provider",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
