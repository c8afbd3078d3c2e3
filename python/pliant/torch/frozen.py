"""Python values among a module's arguments, in a form that can be saved and compared with a later call's."""

import enum
import hashlib
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from pliant import InputError

_PLAIN = (type(None), bool, int, float, str)
_DEEPEST = 16


def as_plain(value: Any) -> Any:
    """NumPy's scalars as Python's, which `torch.load` takes with `weights_only`."""
    return value.item() if isinstance(value, (np.number, np.bool_, np.str_)) else value


def is_plain(value: Any) -> bool:
    return type(as_plain(value)) in _PLAIN


def freeze(value: Any, place: str) -> dict[str, Any]:
    if is_plain(value):
        return {"kind": "value", "value": as_plain(value)}
    digest = hashlib.sha256(_contents(value, place, ()).encode(errors="backslashreplace")).hexdigest()
    return {"kind": "object", "digest": digest, "text": reprlib.repr(value)}


def check_unchanged(frozen: Mapping[str, Any], value: Any, place: str) -> None:
    if frozen["kind"] == "value":
        old, new = frozen["value"], as_plain(value)
        if is_plain(new) and repr(old) == repr(new):  # 1 is not 1.0, which gives another type of result
            return
        was = repr(old)
    elif not isinstance(value, torch.Tensor) and freeze(value, place).get("digest") == frozen["digest"]:
        return
    else:
        was = frozen["text"]
    now = "a tensor" if isinstance(value, torch.Tensor) else reprlib.repr(value)
    raise InputError(
        f"{place} was frozen as {was} at conversion, and is now {now}. "
        "Only tensors can vary: convert again with this value, or make it a tensor"
    )


def _contents(value: Any, place: str, parents: tuple[int, ...]) -> str:
    """Text that is the same for equal objects in any process. A `repr` may hold an address, or leave things out."""
    if isinstance(value, torch.Tensor):
        raise InputError(
            f"{place} is an object that holds a tensor, which would be frozen into the engine. "
            "Pass tensors by themselves, or in lists, tuples, dicts or dataclasses"
        )
    if is_plain(value) or isinstance(value, enum.Enum):
        return repr(as_plain(value))
    if id(value) in parents or len(parents) > _DEEPEST:
        return "..."

    def inner(part: Any) -> str:
        return _contents(part, place, (*parents, id(value)))

    if isinstance(value, np.ndarray):
        held = inner(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
        return f"array({value.dtype}, {value.shape}, {held})"
    if isinstance(value, Mapping):
        return str(sorted((inner(key), inner(part)) for key, part in value.items()))
    if isinstance(value, (set, frozenset)):
        return str(sorted(map(inner, value)))
    if isinstance(value, (list, tuple)):
        return str([inner(part) for part in value])
    if hasattr(value, "__code__"):
        captured = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        constants = [part for part in value.__code__.co_consts if is_plain(part)]
        return value.__qualname__ + inner([value.__code__.co_names, constants, captured])
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    if hasattr(value, "__dict__"):
        return type(value).__qualname__ + inner(vars(value))
    return repr(value)
