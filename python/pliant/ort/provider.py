"""pliant as an execution provider inside the real ONNX Runtime, 1.24 or later."""

import threading
from collections.abc import Sequence
from typing import Any

from pliant._library import library_path

PROVIDER_NAME = "PliantExecutionProvider"

_registering = threading.Lock()


def register_provider() -> str:
    """Makes the provider known to `onnxruntime`, once in a process, and returns its name."""
    import onnxruntime

    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise ImportError(f"pliant's provider needs onnxruntime 1.24 or later, and this is {onnxruntime.__version__}")
    with _registering:
        if not _devices():
            onnxruntime.register_execution_provider_library(PROVIDER_NAME, str(library_path("onnxruntime")))
    return PROVIDER_NAME


def add_provider(session_options: Any, **options: str | int | Sequence[str]) -> None:
    """Makes sessions with these `onnxruntime.SessionOptions` hand their graph to pliant.

    The options are device, precision, threads, keep_fp32, allow_non_finite and exclude_ops.
    """
    register_provider()
    texts = {key: ",".join(value) if isinstance(value, list | tuple) else str(value) for key, value in options.items()}
    session_options.add_provider_for_devices(_devices(), texts)


def _devices() -> list[Any]:
    import onnxruntime

    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER_NAME]
