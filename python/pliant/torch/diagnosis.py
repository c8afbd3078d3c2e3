"""Running a module in plain PyTorch, and saying where it fails if it does."""

import inspect
import itertools
import linecache
import reprlib
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from pliant.torch.errors import ModuleError
from pliant.torch.source import is_users

_MOST_ITEMS = 12


def describe(value: Any) -> str:
    """As `repr`, with each tensor given by its shape."""
    if isinstance(value, torch.Tensor):
        return "x".join(map(str, value.shape)) or "a scalar tensor"
    if isinstance(value, Mapping):
        return "{" + _listed([f"{key!r}: {describe(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + _listed([describe(item) for item in value]) + "]"
    return reprlib.repr(value)


def _listed(parts: Sequence[str]) -> str:
    return ", ".join([*parts[:_MOST_ITEMS], *["..."] * (len(parts) > _MOST_ITEMS)])


def _describe_call(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    return _listed([*map(describe, args), *(f"{name}={describe(value)}" for name, value in kwargs.items())])


class _FailedOperation(TorchFunctionMode):
    """Notes the operands of an operation that raises, since a traceback does not hold them."""

    def __init__(self) -> None:
        super().__init__()
        self.error: Exception | None = None
        self.call = ""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        try:
            return function(*args, **(kwargs or {}))
        except Exception as error:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch 2.1 touches its own deprecated names
                name = resolve_name(function) or getattr(function, "__name__", "an operation")
            self.error, self.call = error, f"{name}({_describe_call(args, kwargs or {})})"
            raise


def _submodule_lines(module: torch.nn.Module, frames: Sequence[FrameType]) -> list[str]:
    names = {id(part): name for name, part in module.named_modules()}
    owned = [frame for frame in frames if id(frame.f_locals.get("self")) in names]
    if not owned:
        return []
    # Of the innermost module's frames, the first is PyTorch's own, whose arguments `forward` cannot have rebound.
    *_, (_, own_frames) = ((key, list(run)) for key, run in itertools.groupby(owned, lambda f: id(f.f_locals["self"])))
    call = inspect.getargvalues(own_frames[0])
    part = call.locals["self"]
    name = repr(names[id(part)]) if names[id(part)] else "the module itself"
    given = _describe_call(call.locals.get(call.varargs or "", ()), call.locals.get(call.keywords or "", {}))
    return [f"  in {name} ({type(part).__name__})" + (f", which was given {given}" if given else "")]


def _source_lines(steps: Sequence[tuple[FrameType, int]]) -> list[str]:
    users = [(frame, line) for frame, line in steps if is_users(frame)]
    in_forward = [(frame, line) for frame, line in steps if frame.f_code.co_name == "forward"]
    frame, line = (users or in_forward or steps)[-1]
    file = frame.f_code.co_filename
    text = linecache.getline(file, line, frame.f_globals).strip()
    return [f"  at {file}:{line}" + (f": {text}" if text else "")]


def run_plainly(module: torch.nn.Module, arguments: Sequence[Any]) -> Any:
    """The module's result. If it raises, a ModuleError names the submodule, the line and the shapes."""
    given = _describe_call(arguments, {})
    operation = _FailedOperation()
    try:
        with operation:
            return module(*arguments)
    except Exception as error:
        steps = list(traceback.walk_tb(error.__traceback__))
        lines = [
            "the module fails by itself in plain PyTorch, before any conversion",
            f"  {type(error).__name__}: {error}",
            *_submodule_lines(module, [frame for frame, _ in steps]),
            *_source_lines(steps),
            *([f"  in the call {operation.call}"] if operation.error is error else []),
            f"  the inputs were {given}",
            "  mend the module or its inputs until module(*inputs) runs, and then convert it",
        ]
        raise ModuleError("\n".join(lines)) from error
