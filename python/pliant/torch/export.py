"""From a module to ONNX, by PyTorch's tracer."""

import contextlib
import inspect
import io
import json
import tempfile
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
import torch

from pliant import Model
from pliant.torch.engine import GUARD_OUTPUT, NOTES_KEY
from pliant.torch.example import Example
from pliant.torch.guards import GuardRecorder
from pliant.torch.respelling import Respelling
from pliant.torch.translations import mended_exporter

Axis = tuple[str, int]
"""An input's name, and one of its axes."""

LEAST_OPSET = 17  # the first with LayerNormalization, and the last that torch 2.1 writes
LATEST_OPSET = 20  # the last that the tracing exporter has translations for
MOST_BYTES_IN_MEMORY = 1_900_000_000  # a protobuf message holds under 2 GiB


class _Flat(torch.nn.Module):
    """The module as a function from tensors to tensors: its outputs, and then its guards."""

    def __init__(self, example: Example, guarded: bool) -> None:
        super().__init__()
        self.module = example.module
        self.example, self.guarded = example, guarded
        self.outputs = example.outputs
        self.guard_places: list[str] = []
        self.default_device = torch.empty(0).device

    def default_as(self, device: torch.device) -> contextlib.AbstractContextManager[object]:
        """The module keeps the user's default device. The exporter crashes unless its own is the host."""
        return contextlib.nullcontext() if self.default_device.type == "cpu" else device

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arguments = self.example.arguments_with(tensors)
        recorder = GuardRecorder()
        guarding = recorder if self.guarded else contextlib.nullcontext()
        with Respelling(), guarding, self.default_as(self.default_device):
            result = self.module(*arguments)
        self.outputs = self.example.outputs.with_numbers_of(result)
        self.guard_places = [guard.place for guard in recorder.guards]
        return (*self.outputs.flatten(result, "outputs"), *(guard.holds for guard in recorder.guards))


def _read_by(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _read_by(inner)


def _reached_from_inputs(graph: onnx.GraphProto, stops: Collection[str] = ()) -> set[str]:
    reached = {port.name for port in graph.input}
    for node in graph.node:
        if node.op_type not in stops and not reached.isdisjoint(_read_by(node)):
            reached.update(node.output)
    return reached


class Trace:
    """The module's graph with the axes in `free` left open. Raises what the exporter raises."""

    def __init__(self, example: Example, free: Collection[Axis], opset: int, guarded: bool) -> None:
        self._example = example
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        flat = _Flat(example, guarded).eval()
        self._proto = self._export(flat, free, opset)
        graph = self._proto.graph
        del graph.value_info[:]
        for node in graph.node:
            node.name = node.name.replace("/module/", "/", 1) if node.name.startswith("/module/") else node.name

        self.outputs = flat.outputs
        for index in range(example.outputs.size, flat.outputs.size):
            port, name = graph.output[index], f"number_{index}"
            graph.node.append(onnx.helper.make_node("Identity", [port.name], [name]))
            port.name = name
        self.output_names = [port.name for port in graph.output[: flat.outputs.size]]
        # The exporter leaves out the inputs that nothing reads.
        self.input_names = [port.name for port in graph.input]
        self.free = [axis for axis in free if axis[0] in self.input_names]
        self.guard_places: list[str] = []
        self.places_that_read_contents: list[str] = []
        self._join_guards(flat.guard_places)

    def _export(self, flat: _Flat, free: Collection[Axis], opset: int) -> onnx.ModelProto:
        example = self._example
        axes: dict[str, dict[int, str]] = {}
        for name, axis in free:
            axes.setdefault(name, {})[axis] = f"{name}.shape[{axis}]"
        options: dict[str, Any] = {"input_names": example.input_names, "output_names": example.output_names}
        options |= {"dynamic_axes": axes, "opset_version": max(opset, LEAST_OPSET)}
        if "dynamo" in inspect.signature(torch.onnx.export).parameters:
            options["dynamo"] = False
        # The tracer would take one tensor given twice for one input.
        tensors = tuple(tensor.clone() for tensor in example.tensors.values())

        weights = [*example.module.parameters(), *example.module.buffers()]
        # PyTorch's folding fails where a constant on a GPU meets one on the host. pliant folds them itself.
        options["do_constant_folding"] = not any(tensor.is_cuda for tensor in (*weights, *tensors))
        with flat.default_as(torch.device("cpu")), mended_exporter(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about what the guards watch, or about the exporter's age
            # The exporter's own way of tracing cannot enter TorchScript.
            scripted = any(isinstance(part, torch.jit.ScriptModule) for part in flat.modules())
            traced = torch.jit.trace(flat, tensors, check_trace=False) if scripted else flat
            if sum(weight.numel() * weight.element_size() for weight in weights) < MOST_BYTES_IN_MEMORY:
                file = io.BytesIO()
                torch.onnx.export(traced, tensors, file, **options)
                return onnx.load_model_from_string(file.getvalue())
            self._folder = tempfile.TemporaryDirectory(prefix="pliant-")
            path = str(Path(self._folder.name) / "traced.onnx")
            torch.onnx.export(traced, tensors, path, **options)
            return onnx.load(path, load_external_data=False)

    def _join_guards(self, places: list[str]) -> None:
        """Makes one output of the guards that depend on the inputs."""
        graph = self._proto.graph
        names = [port.name for port in graph.output[self.outputs.size :]]
        del graph.output[self.outputs.size :]
        varying, by_contents = _reached_from_inputs(graph), _reached_from_inputs(graph, ("Shape", "Size"))
        guards = [(name, place) for name, place in zip(names, places, strict=True) if name in varying]
        if not guards:
            return
        self.guard_places = [place for _, place in guards]
        self.places_that_read_contents = list(dict.fromkeys(place for name, place in guards if name in by_contents))
        joined = [name for name, _ in guards]
        graph.node.append(onnx.helper.make_node("Concat", joined, [GUARD_OUTPUT], f"/{GUARD_OUTPUT}", axis=0))
        graph.output.append(onnx.helper.make_tensor_value_info(GUARD_OUTPUT, onnx.TensorProto.BOOL, [len(guards)]))

    def model(self, dynamic: Collection[Axis], reasons: Mapping[Axis, str]) -> Model:
        """The graph with all other axes fixed at the example's sizes. `reasons` says why, for some of them."""
        for port in self._proto.graph.input:
            for axis, size in enumerate(self._example.tensors[port.name].shape):
                declared = port.type.tensor_type.shape.dim[axis]
                if (port.name, axis) in dynamic:
                    declared.dim_param = f"{port.name}.shape[{axis}]"
                else:
                    declared.dim_value = size
        notes = {"guards": self.guard_places, "fixed": [[*axis, reason] for axis, reason in reasons.items()]}
        onnx.helper.set_model_props(self._proto, {NOTES_KEY: json.dumps(notes)})
        if self._folder is None:
            return Model(self._proto.SerializeToString())
        # A new file each time, as an earlier model may still map the last.
        with tempfile.NamedTemporaryFile(dir=self._folder.name, suffix=".onnx") as file:
            file.write(self._proto.SerializeToString())
            file.flush()
            return Model(file.name)
