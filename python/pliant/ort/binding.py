"""OrtValue and IOBinding: tensors that stay where they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pliant import Engine, InputError, Tensor
from pliant.ort.element_types import numpy_name, onnx_name, onnx_number


def _at_address(address: int, element_type: Any, shape: Sequence[int], device_type: str, device_id: int) -> Any:
    tensor = Tensor.from_address(address, numpy_name(element_type), shape, f"{device_type}:{device_id}")
    return tensor.numpy() if device_type == "cpu" and tensor.dtype != "bfloat16" else tensor


def _expect_host(device_type: str) -> None:
    if device_type != "cpu":
        raise InputError(
            f"an OrtValue cannot be allocated on {device_type!r} here. Bind a NumPy array, which a run uploads, or "
            "the data_ptr() of a PyTorch or CuPy tensor"
        )


class OrtValue:
    """A NumPy array, or a `pliant.Tensor`."""

    def __init__(self, tensor: NDArray[Any] | Tensor) -> None:
        self.tensor = tensor

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """It shares the array's memory, if that is contiguous."""
        _expect_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _expect_host(device_type)
        return cls(np.zeros(shape, numpy_name(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self.tensor.numpy() if isinstance(self.tensor, Tensor) else self.tensor

    def shape(self) -> list[int]:
        return list(self.tensor.shape)

    def data_type(self) -> str:
        return onnx_name(str(self.tensor.dtype))

    def element_type(self) -> int:
        return onnx_number(str(self.tensor.dtype))

    def device_name(self) -> str:
        return self.tensor.device.partition(":")[0] if isinstance(self.tensor, Tensor) else "cpu"

    def data_ptr(self) -> int:
        return self.tensor.address if isinstance(self.tensor, Tensor) else self.tensor.ctypes.data

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, data: NDArray[Any]) -> None:
        if isinstance(self.tensor, Tensor) or (data.dtype, data.shape) != (self.tensor.dtype, self.tensor.shape):
            raise InputError(
                f"{data.dtype} {list(data.shape)} cannot be copied into {self.tensor.dtype} {self.shape()} on "
                f"{self.device_name()}"
            )
        self.tensor[...] = data

    def __dlpack__(self, **options: Any) -> Any:
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor.__dlpack_device__()


class IOBinding:
    """The inputs of a session's runs, and the places of their outputs."""

    def __init__(self, session: Any = None) -> None:
        self.inputs: dict[str, Any] = {}
        # For each output, the caller's tensor, or the kind of device on which each run is to allocate one.
        self.outputs: dict[str, OrtValue | str] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue.tensor

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        self.inputs[name] = _at_address(buffer_ptr, element_type, shape, device_type, device_id)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self.outputs[name] = device_type
        elif element_type is None or shape is None:
            raise InputError(f"the buffer for '{name}' needs its element_type and its shape")
        else:
            self.outputs[name] = OrtValue(_at_address(buffer_ptr, element_type, shape, device_type, device_id))

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order of their binding."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [result.numpy().copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: binding starts no copy."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run returns when it has ended."""

    def run_on(self, engine: Engine) -> None:
        on_gpu = engine.device.startswith("cuda")
        given = {name: place for name, place in self.outputs.items() if isinstance(place, OrtValue)}
        in_place = {name: place.tensor for name, place in given.items() if (place.device_name() == "cuda") == on_gpu}
        made = engine.run(self.inputs, outputs=in_place)
        results = []
        for name, place in self.outputs.items():
            result = OrtValue(made[name])
            if isinstance(place, str):
                results.append(OrtValue(result.numpy()) if on_gpu and place == "cpu" else result)
                continue
            if made[name] is not place.tensor:
                place.update_inplace(result.numpy())
            results.append(place)
        self._results = results
