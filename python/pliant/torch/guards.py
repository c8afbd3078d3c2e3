"""What a trace takes for granted.

Where Python reads a traced tensor, as in `if x.shape[2] % 2` or `int(count)`, the trace keeps that one answer, and is
wrong for any call that would give another. So each such reading becomes a guard: a flag, computed by the engine itself,
that says whether the answer is still the same.
"""

import dis
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pliant.torch.answers import ANSWERS
from pliant.torch.source import is_users

_AS_TRUTH = {"__bool__", "is_nonzero", "_assert"}
_AS_INTEGER = {"__int__", "__index__"}
_AS_NUMBERS = {"__float__", "item", "tolist", "numpy", "__array__"}
_MAKING_TENSORS = {"tensor", "as_tensor", "new_tensor"}
_SUBSCRIPTS = {"BINARY_SUBSCR", "STORE_SUBSCR", "BINARY_SLICE", "STORE_SLICE"}
_PRINTERS = {"print", "pprint", "str", "repr", "format"}
_REAL_TOLERANCE = 1e-3


class _AnswersAll(TorchFunctionMode):
    def __torch_function__(self, *args: Any, **kwargs: Any) -> bool:
        return True


def _modes_see_indexing() -> bool:
    tensor = torch.zeros(1)
    with _AnswersAll():
        return tensor[0] is True


_MODES_SEE_INDEXING = _modes_see_indexing()  # not in torch 2.1


@dataclass
class Guard:
    holds: torch.Tensor
    """One bool."""
    place: str
    """The file and line that read the tensor."""


def _tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _is_unchanged(tensor: torch.Tensor) -> torch.Tensor:
    seen = torch.tensor(tensor.tolist(), dtype=tensor.dtype, device=tensor.device)  # a constant, unlike a clone
    same = tensor == seen
    if tensor.is_floating_point():
        same = same | ((tensor - seen).abs() < seen.abs() * _REAL_TOLERANCE)
    return same.all() if tensor.dim() else same


def _readings(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors whose values this call hands to Python, or takes for granted."""
    if name in ANSWERS:
        answer = ANSWERS[name](*args, **kwargs)
        return [] if answer is None else [answer]
    if name in _MAKING_TENSORS and args:
        data = args[-1]
        return [] if isinstance(data, torch.Tensor) else _tensors_in(data)
    if not args or not isinstance(args[0], torch.Tensor):
        return []
    if name in _AS_TRUTH:
        return [args[0].bool()]
    if name in _AS_INTEGER:
        return [args[0].long()]
    if name in _AS_NUMBERS:
        return [args[0]]
    return [torch.as_tensor(args[0].size(0))] if name == "__len__" else []


class GuardRecorder(TorchFunctionMode):
    """Gathers the guards of the code that is traced within it."""

    def __init__(self) -> None:
        super().__init__()
        self.guards: list[Guard] = []
        # PyTorch tries `__index__` on a size just to see whether it may be an argument, and then traces it faithfully.
        # So the guards of one instruction's `__index__` calls are withdrawn if that instruction goes on to use them.
        self._tried: list[tuple[torch.Tensor, Guard]] = []
        self._instruction: tuple[FrameType, int] | None = None
        # Printing a shape calls `__index__` on each of its sizes. These are the shapes, by their last size's id.
        self._shapes: dict[int, torch.Size] = {}

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name, caller = getattr(function, "__name__", ""), sys._getframe(1)
        while caller.f_code.co_name == "__torch_function__" and caller.f_back:  # another mode, as for a default device
            caller = caller.f_back
        if self._instruction != (caller, caller.f_lasti):
            self._instruction, self._tried = (caller, caller.f_lasti), []
        if self._tried and name != "__index__":
            self._withdraw(_tensors_in([args, kwargs]))
        if name == "__index__" and not _MODES_SEE_INDEXING and _operation_of(caller) in _SUBSCRIPTS:
            return result  # most likely a tensor's slice, which is traced
        for tensor in _readings(name, args, kwargs or {}):
            self.guards.append(Guard(_is_unchanged(tensor).reshape(1).cpu(), _place_of(caller)))
            if name == "__index__":
                self._tried.append((args[0], self.guards[-1]))
                self._withdraw_if_printed(self._shapes.get(id(args[0]), ()), caller)
        if isinstance(result, torch.Size) and len(result) > 1:
            self._shapes[id(result[-1])] = result
        return result

    def _withdraw_if_printed(self, shape: Sequence[Any], caller: FrameType) -> None:
        tried = [id(tensor) for tensor, _ in self._tried[-len(shape) :]]
        if shape and tried == [id(size) for size in shape] and _makes_text(caller):
            self._withdraw(shape)

    def _withdraw(self, operands: Sequence[torch.Tensor]) -> None:
        withdrawn = {id(guard) for tensor, guard in self._tried if any(tensor is operand for operand in operands)}
        self.guards = [guard for guard in self.guards if id(guard) not in withdrawn]
        self._tried = [(tensor, guard) for tensor, guard in self._tried if id(guard) not in withdrawn]


def _operation_of(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _is_inside_print(frame: FrameType | None) -> bool:
    """Ray and others put a function of their own in its place, which may call another's."""
    while frame and not frame.f_globals.get("__name__", "").startswith("torch."):
        if frame.f_code is getattr(print, "__code__", None):
            return True
        frame = frame.f_back
    return False


def _makes_text(frame: FrameType) -> bool:
    """`shape.numel()` and `numpy.zeros(shape)` read a shape as printing does, so only the code tells them apart."""
    if _is_inside_print(frame):
        return True
    spans = [range(start, end) for start, end, line in frame.f_code.co_lines() if line == frame.f_lineno]
    line = [step for step in dis.get_instructions(frame.f_code) if any(step.offset in span for span in spans)]
    current = [step for step in line if step.offset <= frame.f_lasti][-1]
    if "CALL" not in current.opname:
        return current.opname.startswith(("FORMAT", "CONVERT_VALUE", "BINARY_MODULO")) or current.argrepr == "%"
    names = {step.argval for step in line if step.opcode in dis.hasname}
    return "numel" not in names and not names.isdisjoint(_PRINTERS)


def _place_of(frame: FrameType) -> str:
    user: FrameType | None = frame
    while user is not None and not is_users(user):
        if user.f_code.co_name == "forward":
            break
        user = user.f_back
    frame = user or frame
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
