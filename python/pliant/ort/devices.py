"""From ONNX Runtime's list of providers to a device and a precision."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pliant import InputError, backends

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
PLIANT = "PliantExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

_PLIANT_OPTIONS = ("device", "precision", "threads", "keep_fp32", "allow_non_finite")


@functools.cache
def _has_gpu() -> bool:
    return backends()["cuda"].usable


def get_all_providers() -> list[str]:
    return [TENSORRT, CUDA, CPU]


def get_available_providers() -> list[str]:
    return get_all_providers() if _has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if _has_gpu() else "CPU"


@dataclass
class Choice:
    provider: str
    options: dict[str, str]
    engine_options: dict[str, Any]


def _with_options(
    providers: Providers, options: Sequence[Mapping[str, Any]] | None
) -> list[tuple[str, dict[str, str]]]:
    if isinstance(providers, str):
        providers = [providers]
    if options is not None and len(options) != len(providers):
        raise InputError(f"there are {len(providers)} providers, but {len(options)} sets of provider_options")
    pairs = []
    for index, provider in enumerate(providers):
        name, own = (provider, options[index] if options else {}) if isinstance(provider, str) else provider
        pairs.append((name, {key: str(value) for key, value in own.items()}))
    return pairs


def _is_on(options: Mapping[str, str], key: str) -> bool:
    return options.get(key, "").strip().lower() in ("1", "true")


def _engine_options(provider: str, options: Mapping[str, str]) -> dict[str, Any]:
    """As in ONNX Runtime, nothing is computed in a lower precision unless an option asks for it."""
    if provider == CPU:
        return {"device": "cpu", "precision": "fp32"}
    if provider == PLIANT:
        if unknown := sorted(set(options) - set(_PLIANT_OPTIONS)):
            raise InputError(f"{PLIANT} has no options {unknown}; it has {list(_PLIANT_OPTIONS)}")
        return {
            "device": options.get("device", "auto"),
            "precision": options.get("precision", "auto"),
            "keep_fp32": [pattern.strip() for pattern in options.get("keep_fp32", "").split(",") if pattern.strip()],
            "allow_non_finite": _is_on(options, "allow_non_finite"),
        } | ({"threads": int(options["threads"])} if "threads" in options else {})
    precision = (
        "fp16" if _is_on(options, "trt_fp16_enable") else "bf16" if _is_on(options, "trt_bf16_enable") else "fp32"
    )
    return {"device": f"cuda:{options.get('device_id', 0)}", "precision": precision}


def choose(providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None) -> Choice:
    """The first provider that is usable, else the CPU. With no list, a GPU if there is one."""
    wanted = _with_options(providers or get_available_providers()[-2:], provider_options if providers else None)
    for name, options in wanted:
        if _is_on(options, "trt_int8_enable"):
            raise InputError("trt_int8_enable is not supported: pliant does not calibrate. Use trt_fp16_enable")
        if name in (CPU, PLIANT) or name in get_available_providers():
            return Choice(name, options, _engine_options(name, options))
        reason = "`pliant doctor` says why no GPU is usable" if name in (CUDA, TENSORRT) else "pliant does not have it"
        warnings.warn(f"the provider {name!r} is passed over: {reason}", stacklevel=4)
    return Choice(CPU, {}, _engine_options(CPU, {}))
