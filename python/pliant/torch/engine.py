"""An engine file run on PyTorch's tensors, on whichever device they lie."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from pliant import Engine, InputError, Model, ShapeError
from pliant.torch.sharing import adopted, lent

GUARD_OUTPUT = "trace_holds"
"""The output with a flag for each guard."""
NOTES_KEY = "pliant.torch"
"""The metadata with each guard's place in the source, and the reasons why axes are fixed."""

_CPU = torch.device("cpu")


class GuardError(InputError):
    """A call for which the module's Python code would act otherwise than it did in the trace."""

    def __init__(self, place: str, shapes: str = "") -> None:
        super().__init__(place, shapes)
        self.place, self.shapes = place, shapes

    def __str__(self) -> str:
        return (
            f"this call ({self.shapes}) cannot use the converted module: {self.place} reads a size or a value in "
            "Python, and would get another answer than at conversion. Convert again with inputs like these, or write "
            "that line with tensor operations"
        )


class PortableEngine:
    """A model with its options. It is compiled for a device when tensors from there first arrive."""

    def __init__(self, model: Model, precision: str = "fp32", keep_fp32: Sequence[str] = ()) -> None:
        self.model = model
        self.precision = precision
        self.keep_fp32 = [keep_fp32] if isinstance(keep_fp32, str) else list(keep_fp32)
        self.input_names = [port.name for port in model.inputs()]
        self.output_names = [port.name for port in model.outputs() if port.name != GUARD_OUTPUT]
        notes = json.loads(model.metadata.get(NOTES_KEY, "{}"))
        self._guard_places: list[str] = notes.get("guards", [])
        self._reasons = {(name, axis): reason for name, axis, reason in notes.get("fixed", [])}
        self._engines: dict[torch.device, Engine] = {}

    def serialize(self) -> bytes:
        """The engine file, which every command of pliant's takes."""
        return self.model.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return PortableEngine, (self.model, self.precision, self.keep_fp32)

    def on(self, device: torch.device) -> Engine:
        if device not in self._engines:
            if device.type not in ("cpu", "cuda"):
                raise InputError(f"the tensors are on {device}, but pliant runs on the CPU and on CUDA")
            self._engines[device] = Engine(self.model, str(device), self.precision, keep_fp32=self.keep_fp32)
        return self._engines[device]

    def run(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The outputs, on the GPU if any input is there. Tensors that the graph does not read are passed over."""
        device = device_of(tensors)
        inputs = {name: tensors[name].detach().contiguous() for name in self.input_names}
        stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        try:
            results = self.on(device).run({name: lent(tensor) for name, tensor in inputs.items()}, stream=stream)
        except ShapeError as error:
            self._add_reasons(error)
            raise
        if self._guard_places:
            holds = np.asarray(results.pop(GUARD_OUTPUT)).tolist()
            if not all(holds):
                shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in inputs.items())
                raise GuardError(self._guard_places[holds.index(False)], shapes)
        return {name: adopted(result) for name, result in results.items()}

    def _add_reasons(self, error: ShapeError) -> None:
        axes = [(problem.input, problem.axis) for problem in error.problems]
        reasons = [
            f"\n  axis {axis[1]} of '{axis[0]}' is fixed: {self._reasons[axis]}"
            for axis in axes
            if axis in self._reasons
        ]
        error.args = (error.args[0] + "".join(reasons), *error.args[1:])


def device_of(tensors: Mapping[str, torch.Tensor]) -> torch.device:
    return next((tensor.device for tensor in tensors.values() if tensor.device != _CPU), _CPU)
