"""ONNX's back-end interface, as in `onnx.backend.test.BackendTest(pliant.onnx_backend)`. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from pliant import Contract, Engine, InputError, Tensor, backends


class PliantRep(base.BackendRep):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._input_names = [port.name for port in engine.inputs]
        self._output_names = [port.name for port in engine.outputs]
        self._outputs = base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **_options: Any) -> tuple[Any, ...]:
        """Takes a list in the graph's order, a dict or one array. The result is indexed by position or by name."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self._input_names):
                raise InputError(f"this model takes the inputs {self._input_names}, but {len(listed)} were given")
            inputs = dict(zip(self._input_names, listed, strict=True))
        results = self.engine.run(inputs)
        return self._outputs(*(_as_numpy(results[name]) for name in self._output_names))


class PliantBackend(base.Backend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **_options: Any) -> bool:
        """Whether pliant has all of the model's operators and types, and the device."""
        try:
            Contract(model)
        except InputError:
            return False
        return cls.supports_device(device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        backend = backends().get(device.partition(":")[0].lower())
        return backend is not None and backend.usable

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PliantRep:
        """`device` is "CPU" or "CUDA:N". The options are `Engine`'s, but the precision is fp32 unless it is given."""
        # ONNX's test runner hands its own settings on.
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        return PliantRep(
            Engine(model, "cpu" if device.upper() == "CPU:0" else device, **{"precision": "fp32", **options})
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the operator set `opset_version` or else the latest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise InputError(f"this node takes the inputs {names}, but {len(inputs)} were given")
        pairs = inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs, strict=True)
        arrays = {name: np.asarray(array) for name, array in pairs}
        ports = [_port(name, array.dtype, array.shape) for name, array in arrays.items()]
        output_names = [name for name in node.output if name]
        if outputs_info is None:
            outputs = [helper.make_empty_tensor_value_info(name) for name in output_names]
        else:
            outputs = [_port(name, *info) for name, info in zip(output_names, outputs_info, strict=True)]
        opset = helper.make_opsetid("", options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", ports, outputs), opset_imports=[opset])
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device, **options).run(arrays)


def _port(name: str, dtype: Any, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def _as_numpy(result: Any) -> Any:
    if not isinstance(result, Tensor):
        return result
    is_bfloat16 = result.dtype == "bfloat16"
    return np.asarray(result, helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16) if is_bfloat16 else None)


is_compatible = PliantBackend.is_compatible
prepare = PliantBackend.prepare
run_model = PliantBackend.run_model
run_node = PliantBackend.run_node
supports_device = PliantBackend.supports_device
