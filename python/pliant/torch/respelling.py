"""Operations that PyTorch's exporter gets wrong, lacks, or writes only for fixed sizes, in terms that it handles."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary


def _is_mask(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.dtype == torch.bool and index.dim() > 0


def _assign_through_mask(tensor: torch.Tensor, index: Sequence[Any], value: Any) -> None:
    """The exporter aligns a mask with the last axes, and neither broadcasts the value nor lets its length vary."""
    value = torch.as_tensor(value).to(tensor.device, tensor.dtype)
    mask, other_axes = index[0], tensor.dim() - getattr(index[0], "ndim", 0)
    if len(index) > 1:
        parts = [part.nonzero(as_tuple=True) if _is_mask(part) else (part,) for part in index]
        numbered = torch.arange(tensor.flatten().size(0), device=tensor.device).reshape(tensor.shape)
        chosen = numbered[tuple(itertools.chain(*parts))]
        flat = tensor.flatten().index_put((chosen.flatten(),), value.expand(chosen.shape).flatten())
        tensor.copy_(flat.reshape(tensor.shape))
    elif value.dim() > other_axes:
        places = mask.nonzero(as_tuple=True)
        tensor.index_put_(places, value.expand(tensor[places].shape))
    else:
        tensor.copy_(torch.where(mask[(..., *[None] * other_axes)], value, tensor))


def _averages(size: Any, cells: Any, like: torch.Tensor) -> torch.Tensor:
    """The [size, cells] matrix that takes the mean of each cell's window."""
    places = torch.arange(size, device=like.device)[:, None]
    cell = torch.arange(cells, device=like.device)
    inside = (((places + 1) * cells > cell * size) & (places * cells < (cell + 1) * size)).float()
    return (inside / inside.sum(0, keepdim=True)).to(like.dtype)


def _for_each_axis(value: Any, axes: int) -> Sequence[Any]:
    return value if isinstance(value, Sequence) else [value] * axes


def _adaptive_avg_pool(axes: int, input: torch.Tensor, output_size: Any) -> Any:
    counts = _for_each_axis(output_size, axes)
    if all(type(cells) is int and cells == 1 for cells in counts):
        return NotImplemented
    pooled, last = input, input.dim() - 1
    for axis, cells in zip(range(last, last - axes, -1), reversed(counts), strict=True):
        if cells is not None:
            pooled = (pooled.transpose(axis, last) @ _averages(input.size(axis), cells, input)).transpose(axis, last)
    return pooled


def _interpolate(
    input: torch.Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Any:
    """The mode "area" is adaptive pooling, called from where no mode can see it."""
    if mode != "area":
        return NotImplemented
    axes = input.dim() - 2
    if size is None:
        factors = enumerate(_for_each_axis(scale_factor, axes), 2)
        size = [(torch.as_tensor(input.size(axis)).double() * factor).floor().long() for axis, factor in factors]
    return _adaptive_avg_pool(axes, input, size)


def _rms_norm(
    input: torch.Tensor, normalized_shape: Sequence[int], weight: torch.Tensor | None = None, eps: float | None = None
) -> torch.Tensor:
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    mean_square = wide.pow(2).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    normal = (wide * (mean_square + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()).to(input.dtype)
    return normal if weight is None else normal * weight


def _roll(input: torch.Tensor, shifts: Any, dims: Any = ()) -> torch.Tensor:
    """The exporter's does not wrap a shift that is longer than the axis."""
    shifts, dims = (part if isinstance(part, Sequence) else (part,) for part in (shifts, dims))
    if not dims or dims[0] is None:
        return _roll(input.flatten(), shifts, 0).reshape(input.shape)
    for shift, axis in zip(shifts, dims, strict=True):
        size = input.size(axis % input.dim())
        input = input.index_select(axis, (torch.arange(size, device=input.device) + (size - shift % size)) % size)
    return input


def _cut_at(tensor: torch.Tensor, starts: Sequence[Any], axis: int) -> tuple[torch.Tensor, ...]:
    before = (slice(None),) * (axis % tensor.dim())
    return tuple(tensor[(*before, slice(start, end))] for start, end in itertools.pairwise([*starts, None]))


def _split(tensor: torch.Tensor, split_size_or_sections: Any, dim: int = 0) -> Any:
    """The exporter takes an open axis to be a multiple of the pieces' length."""
    length = split_size_or_sections
    if isinstance(length, Sequence):
        return NotImplemented
    return _cut_at(tensor, [length * piece for piece in range(len(tensor.split(int(length), dim)))], dim)


def _tensor_split(input: torch.Tensor, sections: Any = None, dim: int = 0, **others: Any) -> Any:
    """The exporter takes an open axis to be the square of the number of pieces."""
    if not isinstance(sections, int):
        return NotImplemented
    size = input.size(dim % input.dim())
    length, longer = size // sections, torch.as_tensor(size % sections)
    return _cut_at(input, [length * piece + longer.clamp(max=piece) for piece in range(sections)], dim)


def _beside_its_input(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """A traced size is a tensor on the host, where the module had a plain number that suits any device."""
    tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
    gpu = next((tensor.device for tensor in tensors if tensor.is_cuda), None)

    def moved(value: Any) -> Any:
        return value.to(gpu) if isinstance(value, torch.Tensor) and not value.is_cuda and value.dim() == 0 else value

    return (args, kwargs) if gpu is None else ([*map(moved, args)], {key: moved(kwargs[key]) for key in kwargs})


# Given a tensor in a number's place, these want it on their input's device.
_TAKE_NUMBER_OR_TENSOR = {"clamp", "clamp_max", "clamp_min", "clip", "lerp", "repeat_interleave"}

# Their parameters have PyTorch's names. NotImplemented leaves a call as it is.
_SPELLINGS: dict[str, Callable[..., Any]] = {
    **{f"adaptive_avg_pool{axes}d": functools.partial(_adaptive_avg_pool, axes) for axes in (1, 2, 3)},
    "interpolate": _interpolate,
    "rms_norm": _rms_norm,
    "roll": _roll,
    "split": _split,
    "tensor_split": _tensor_split,
}


class Respelling(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        # For each slice, the tensor and the index that gave it.
        self._origins = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__setitem__":
            tensor, index, value = args
            parts = index if isinstance(index, tuple) else (index,)
            if any(map(_is_mask, parts)):
                _assign_through_mask(tensor, parts, value)
                return self._write_back(tensor)
        if name == "__get__" and getattr(getattr(function, "__self__", None), "__name__", "") == "data":
            return args[0].detach() if args[0].requires_grad else args[0]  # the tracer takes `.data` for a constant
        if name.rstrip("_") in _TAKE_NUMBER_OR_TENSOR:
            args, kwargs = _beside_its_input(args, kwargs or {})
        result = _SPELLINGS[name](*args, **(kwargs or {})) if name in _SPELLINGS else NotImplemented
        if result is NotImplemented:
            result = function(*args, **(kwargs or {}))
        if name == "__getitem__" and result._is_view():
            self._origins[result] = args
        return result

    def _write_back(self, tensor: torch.Tensor) -> None:
        """The exporter does not see that a write to a slice changes the whole."""
        while tensor in self._origins:
            whole, index = self._origins[tensor]
            whole[index] = tensor.clone()
            tensor = whole
