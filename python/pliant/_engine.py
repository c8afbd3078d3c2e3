"""Running a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pliant import _native
from pliant._arguments import Shapes, Values, by_name, engine_options, shapes_and_values
from pliant._contract import Contract
from pliant._model import Model, ModelSource, Port
from pliant._queues import Queues
from pliant._tensors import (
    NUMPY_TYPES,
    Tensor,
    current_stream,
    from_numbers,
    gpu_of,
    importable,
    is_torchs,
    plain_torch_tensors,
    stream_handle,
)


@dataclass(frozen=True)
class RunPlan:
    """What a run at some shapes costs, known before anything is allocated."""

    outputs: dict[str, tuple[int | None, ...]]
    """A size that only a run can tell is None. The other figures then cover the work up to the first such size."""
    arena_bytes: int
    weight_bytes: int
    kernels: int


class Engine:
    """One graph of a model, compiled for a device. It runs every shape that the model accepts, from any thread.

    `device` is "auto", "cpu", "cuda", "cuda:N" or "reference". `precision` is "fp32", "fp16", "bf16" or "auto", which
    is fp16 on CUDA and fp32 elsewhere. The other options are those of the `pliant` command.
    """

    def __init__(
        self,
        model: ModelSource,
        device: str = "auto",
        precision: str = "auto",
        *,
        threads: int = 0,
        graph: str | None = None,
        keep_fp32: Iterable[str] = (),
        allow_non_finite: bool = False,
    ) -> None:
        keep_fp32 = keep_fp32 if isinstance(keep_fp32, str) else list(keep_fp32)
        options = engine_options(device, precision, threads, keep_fp32, allow_non_finite, graph)
        self.model = Model.of(model)
        self._graph = graph
        self._native = _native.make_engine(self.model._native, options)
        self._is_on_gpu = self.device.startswith("cuda")
        self._input_types = {port.name: port.dtype for port in self.inputs}
        self._output_names = [port.name for port in self.outputs]
        self._gives_bfloat16 = any(port.dtype == "bfloat16" for port in self.outputs)
        self._rebuild = partial(
            Engine,
            device=str(device),
            precision=precision,
            threads=threads,
            graph=graph,
            keep_fp32=keep_fp32,
            allow_non_finite=allow_non_finite,
        )

    @property
    def device(self) -> str:
        """With "auto" resolved: "cpu", "cuda:0" or "reference"."""
        return self._native.device()

    @property
    def precision(self) -> str:
        return self._native.precision()

    @property
    def inputs(self) -> list[Port]:
        """As the model declares them."""
        return self.model.inputs(self._graph)

    @property
    def outputs(self) -> list[Port]:
        return self.model.outputs(self._graph)

    @cached_property
    def contract(self) -> Contract:
        return Contract(self.model, self._graph)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Mapping[str, Any] | None = None,
        stream: Any = None,
        wait: bool = True,
    ) -> dict[str, Any]:
        """Returns the outputs by name, in the graph's order. Raises ShapeError for shapes that the model refuses.

        Inputs are NumPy arrays or DLPack tensors of the declared types, and are not copied if they are contiguous.
        Outputs are NumPy arrays, or `Tensor`s if they are bfloat16. On a GPU they stay there, as `Tensor`s, if an input
        is there or if any of these is given:

        `outputs`: tensors on the engine's device to write into, for some outputs or all. They are handed back.
        `stream`: a CUDA stream or its handle. The default is PyTorch's or CuPy's current one, for their tensors.
        `wait=False`: returns once the run is queued. `synchronize` then raises its faults, such as an overflow.
        """
        if type(inputs) is not dict:
            by_name(inputs, "the inputs")
        if outputs is not None:
            first = _first_on_gpu([*inputs.values(), *by_name(outputs, "the outputs").values()])
            return self._run_on_queue(inputs, outputs, first, stream, wait)
        if self._is_on_gpu and (
            (first := _first_on_gpu(inputs.values())) is not None or stream is not None or not wait
        ):
            return self._run_on_queue(inputs, {}, first, stream, wait)
        results = self._native.run(self._importable(inputs, None))
        return {name: self._public(array) for name, array in results.items()} if self._gives_bfloat16 else results

    def synchronize(self) -> None:
        """Waits for the runs that were started with `wait=False`, and raises if one of them failed."""
        if "_queues" in vars(self):
            self._queues.finish()

    def prepare(self, shapes: Shapes, values: Values | None = None) -> RunPlan:
        """Does the work of a first call at these shapes ahead of time."""
        sizes, *costs = self._native.prepare(*shapes_and_values(shapes, values))
        outputs = {name: tuple(size if size >= 0 else None for size in sizes[name]) for name in self._output_names}
        return RunPlan(outputs, *costs)

    def tune(self, shapes: Shapes, values: Values | None = None) -> int:
        """Times a GPU's kernels at these shapes and keeps the best in the user's cache. Returns the steps timed."""
        return self._native.tune(*shapes_and_values(shapes, values))

    def to_device(self, tensor: Any) -> Any:
        """The tensor on the engine's device. It is not copied if it is there already."""
        return self._public(self._native.to_device(importable("the tensor", tensor, None)))

    def to_host(self, tensor: Any) -> Any:
        """The tensor on the host, once the runs so far have ended. Wait first for other work that writes to it."""
        self.synchronize()
        return self._public(self._native.to_host(importable("the tensor", tensor, None)))

    def __repr__(self) -> str:
        return f"<pliant.Engine of {self.model!r} on {self.device} in {self.precision}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._rebuild, (self.model,)

    @cached_property
    def _queues(self) -> Queues:
        return Queues(self._native, shapes_give_sizes=not self.contract.value_inputs)

    def _public(self, array: Any) -> Any:
        return Tensor(array, self._native) if isinstance(array, _native.Array) else array

    def _importable(
        self, inputs: Mapping[str, Any], stream: int | None, on_torchs_stream: bool = False
    ) -> dict[str, Any]:
        arrays = {}
        for name, value in inputs.items():
            if type(value) is np.ndarray and value.dtype in NUMPY_TYPES and value.flags.c_contiguous:
                arrays[name] = value
            elif type(value) in (list, tuple, bool, int, float):
                arrays[name] = from_numbers(name, value, self._input_types.get(name, "float64"))
            else:
                arrays[name] = importable(name, value, stream, on_torchs_stream=on_torchs_stream)
        return arrays

    def _run_on_queue(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], first_on_gpu: Any, stream: Any, wait: bool
    ) -> dict[str, Any]:
        on_torchs_stream = False
        if not self._is_on_gpu:
            stream, wait = 0, True
        elif stream is None:
            stream, on_torchs_stream = current_stream(first_on_gpu), is_torchs(first_on_gpu)
        handle = stream_handle(stream)
        arrays = plain_torch_tensors(inputs) if on_torchs_stream else None
        if arrays is None:
            arrays = self._importable(inputs, handle, on_torchs_stream)
        places = {
            name: importable(name, value, handle, on_torchs_stream=on_torchs_stream, writable=True)
            for name, value in outputs.items()
        }
        queue = self._queues.take(handle, stream)
        try:
            made = queue.run(arrays, places, wait)
        finally:
            queue.lock.release()
        finish = None if wait else queue.finish
        for name, array in made.items():
            if type(array) is _native.Array:
                made[name] = Tensor(array, self._native, handle, finish)
        return {name: made[name] if name in made else outputs[name] for name in self._output_names} if outputs else made


def _first_on_gpu(values: Iterable[Any]) -> Any:
    for value in values:
        if gpu_of(value) is not None:
            return value
    return None
