"""Tensors on their way in and out, without copies."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pliant import _native
from pliant._arguments import integer
from pliant._errors import InputError

NUMPY_TYPES = frozenset(map(np.dtype, "?BbHhIiLlQqefd"))

# DLPack's numbers for devices, and for CUDA's default stream.
_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13
_DEFAULT_STREAM = 1


class Tensor:
    """A result that NumPy cannot hold: one on a GPU, or of bfloat16. `torch.from_dlpack` takes it without a copy."""

    def __init__(
        self,
        array: _native.Array,
        engine: _native.Engine | None = None,
        stream: int = 0,
        finish: Callable[[], None] | None = None,
    ) -> None:
        """`finish`, if given, waits for the work on `stream` that fills it."""
        self._array, self._engine, self._stream, self._finish = array, engine, stream, finish

    @classmethod
    def from_address(cls, address: int, dtype: DTypeLike, shape: Sequence[int], device: str = "cpu") -> "Tensor":
        """Dense memory on "cpu" or "cuda:N", which the caller keeps alive. Nothing can check the address."""
        kind, _, index = str(device).partition(":")
        if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
            raise InputError(f"memory is on cpu or cuda:N, not on '{device}'")
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        sizes = [integer(size, "a size") for size in shape]
        gpu = int(index or 0) if kind == "cuda" else None
        return cls(_native.array_at(integer(address, "an address", most=2**64 - 1), name, sizes, gpu))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def dtype(self) -> str:
        return self._array.dtype

    @property
    def device(self) -> str:
        return "cpu" if self._array.gpu is None else f"cuda:{self._array.gpu}"

    @property
    def address(self) -> int:
        return self._array.address

    def numpy(self) -> NDArray[Any]:
        """The values on the host. bfloat16 is widened to float32, which holds it exactly."""
        array: Any = self._ready_for(None)
        if array.gpu is not None and self._engine is not None:
            array = self._engine.to_host(array)
        values = array.numpy() if isinstance(array, _native.Array) else array
        if self.dtype != "bfloat16":
            return values
        bits = values.astype(np.uint32)
        bits <<= np.uint32(16)
        return bits.view(np.float32)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and (self._array.gpu is not None or self.dtype == "bfloat16"):
            raise InputError(f"NumPy cannot hold {self!r} without a copy")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        unordered = stream == -1
        array = self._array if unordered else self._ready_for(0 if stream in (None, _DEFAULT_STREAM) else stream)
        return array.dlpack().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if self._array.gpu is None else (_CUDA, self._array.gpu)

    def __repr__(self) -> str:
        return f"<pliant.Tensor {self.dtype} {self.shape} on {self.device}>"

    def _ready_for(self, stream: int | None) -> _native.Array:
        """Work on its own stream is in order already. Any other, and the host (None), must wait."""
        if self._finish is not None and stream != self._stream:
            self._finish()
            self._finish = None
        return self._array


def gpu_of(value: Any) -> int | None:
    """The number of the GPU that a tensor is on."""
    if is_torchs(value):
        return value.get_device() if value.is_cuda else None
    if not hasattr(value, "__dlpack_device__") or isinstance(value, np.ndarray):
        return None
    try:
        kind, index = value.__dlpack_device__()
    except (BufferError, ValueError, TypeError, RuntimeError):
        return None  # `importable` names the cause
    return index if kind in (_CUDA, _CUDA_MANAGED) else None


def stream_handle(stream: Any) -> int:
    """From a number, or from PyTorch's, CuPy's or cuda.core's stream. The default stream is 0."""
    if type(stream) is int and 0 <= stream < 2**64:
        return 0 if stream == _DEFAULT_STREAM else stream
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = integer(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), "a stream", most=2**64 - 1)
    return 0 if handle == _DEFAULT_STREAM else handle


def current_stream(value: Any) -> Any:
    """The stream on which the library that made this GPU tensor is working."""
    if isinstance(value, Tensor):
        return value._stream
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        # The public function takes microseconds to wrap the handle. PyTorch never destroys a stream of its own.
        raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", torch.cuda.current_stream)
        return raw_stream(value.get_device())
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        with value.device:
            return cupy.cuda.get_current_stream()
    return 0


def is_torchs(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None)


def importable(
    name: str, value: Any, stream: int | None, *, on_torchs_stream: bool = False, writable: bool = False
) -> Any:
    """`value` as the native module takes it, with its contents ready for work on `stream`, or on the host for None."""
    has_short_cut = False
    if is_torchs(value):
        is_on_gpu = value.is_cuda
        if is_on_gpu and not writable and value.layout is sys.modules["torch"].strided:
            value = value.contiguous()
        # PyTorch's own __dlpack__ takes microseconds, to order streams that here need no ordering.
        has_short_cut = stream is None or on_torchs_stream or not is_on_gpu
    if not has_short_cut:
        if isinstance(value, np.ndarray | np.generic):
            return _from_numpy(name, np.asarray(value), writable)
        if isinstance(value, Tensor):
            return value._ready_for(stream)
        if not hasattr(value, "__dlpack__"):
            raise InputError(f"'{name}' must be a NumPy array or a DLPack tensor, not {type(value).__name__}")
    if getattr(value, "requires_grad", False):
        value = value.detach()
    try:
        if has_short_cut:
            return sys.modules["torch"].utils.dlpack.to_dlpack(value)
        if stream is None or gpu_of(value) is None:
            return value.__dlpack__()
        return value.__dlpack__(stream=stream or _DEFAULT_STREAM)
    except (BufferError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"'{name}' cannot be shared through DLPack: {error}") from error


def plain_torch_tensors(values: Mapping[str, Any]) -> dict[str, Any] | None:
    """What `importable` would give on PyTorch's own stream, only sooner. None unless all are its plain tensors."""
    torch = sys.modules["torch"]
    kind, share = torch.Tensor, torch.utils.dlpack.to_dlpack
    shared = {}
    try:
        for name, value in values.items():
            if type(value) is not kind or not value.is_contiguous():
                return None
            shared[name] = share(value)
    except (BufferError, ValueError, TypeError, RuntimeError):
        return None  # `importable` names the cause
    return shared


def from_numbers(name: str, numbers: Any, dtype: str) -> NDArray[Any]:
    """A Python number or nested list as an input's own type, unless that would drop a fraction or overflow."""
    try:
        exact = np.asarray(numbers)
        if exact.dtype.kind in "biuf":
            with np.errstate(invalid="ignore"):
                converted = exact.astype(dtype)
            if converted.dtype.kind == "f" or np.array_equal(converted, exact):
                return converted
    except (TypeError, ValueError):
        pass
    raise InputError(f"'{name}' must be {dtype}, which cannot hold the {type(numbers).__name__} given")


def _from_numpy(name: str, array: NDArray[Any], writable: bool) -> Any:
    if array.dtype.name == "bfloat16":  # ml_dtypes'
        return _native.bfloat16_array(array.view(np.uint16), writable, name)
    native_type = array.dtype.newbyteorder("=") if array.dtype.kind in "iuf" else array.dtype
    if native_type not in NUMPY_TYPES:
        raise InputError(f"'{name}' has the element type {array.dtype}, which pliant lacks")
    return array if writable else np.asarray(array, native_type, order="C")
