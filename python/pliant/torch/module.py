"""TRTModule, and the form in which it is saved."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from pliant import InputError, Model
from pliant.torch.engine import PortableEngine
from pliant.torch.nesting import Flattener

STATE_FORMAT = 1
_KEYS = ("engine", "input_names", "output_names", "input_flattener", "output_flattener", "pliant")


class TRTModule(torch.nn.Module):
    """Runs an engine as a module, on the device of the tensors that it is given.

    `engine` is another TRTModule's, a `pliant.Model`, or the path or bytes of an engine or ONNX file. With no
    flatteners the module takes a tensor for each of `input_names`, and gives a tuple, or the only output.
    """

    def __init__(
        self,
        engine: PortableEngine | Model | str | os.PathLike[str] | bytes | bytearray | None = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        input_flattener: Flattener | None = None,
        output_flattener: Flattener | None = None,
    ) -> None:
        super().__init__()
        if engine is not None and not isinstance(engine, PortableEngine):
            engine = PortableEngine(engine if isinstance(engine, Model) else Model(engine))
        self._adopt(engine, input_names, output_names, input_flattener, output_flattener)

    def _adopt(
        self,
        engine: PortableEngine | None,
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        input_flattener: Flattener | None,
        output_flattener: Flattener | None,
    ) -> None:
        inputs = list(input_names or (engine.input_names if engine else ()))
        outputs = list(output_names or (engine.output_names if engine else ()))
        if engine and not set(engine.input_names) <= set(inputs):
            raise InputError(f"input_names is {inputs}, but the engine's inputs are {engine.input_names}")
        if engine and not set(outputs) <= set(engine.output_names):
            raise InputError(f"output_names is {outputs}, but the engine's outputs are {engine.output_names}")
        self.engine, self.input_names, self.output_names = engine, inputs, outputs
        self.input_flattener, self.output_flattener = input_flattener, output_flattener

    def forward(self, *inputs: Any) -> Any:
        if self.engine is None:
            raise InputError("this TRTModule has no engine yet: call load_state_dict first")
        if torch.jit.is_tracing():
            raise InputError(
                "a TRTModule cannot be traced: its outputs would become constants. Trace the original module"
            )
        if self.input_flattener is not None:
            tensors = self.input_flattener.flatten(inputs)
        elif len(inputs) == len(self.input_names) and all(isinstance(given, torch.Tensor) for given in inputs):
            tensors = list(inputs)
        else:
            kinds = [type(given).__name__ for given in inputs]
            raise InputError(f"this TRTModule takes a tensor for each of {self.input_names}, but was given {kinds}")
        results = self.engine.run(dict(zip(self.input_names, tensors, strict=True)))
        outputs = [results[name] for name in self.output_names]
        if self.output_flattener is not None:
            return self.output_flattener.unflatten(outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def extra_repr(self) -> str:
        return f"input_names={self.input_names}, output_names={self.output_names}"

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if self.engine is None:
            return
        state = {
            "engine": bytearray(self.engine.serialize()),
            "input_names": list(self.input_names),
            "output_names": list(self.output_names),
            "input_flattener": self.input_flattener and self.input_flattener.state_dict(),
            "output_flattener": self.output_flattener and self.output_flattener.state_dict(),
            "pliant": {"format": STATE_FORMAT, "precision": self.engine.precision, "keep_fp32": self.engine.keep_fp32},
        }
        destination.update({prefix + key: value for key, value in state.items()})

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        state = {key[len(prefix) :]: value for key, value in state_dict.items() if key.startswith(prefix)}
        if "engine" not in state:
            missing_keys.append(prefix + "engine")
            return
        if "pliant" not in state:
            raise InputError(
                "this state was saved by torch2trt itself, and holds a TensorRT engine, which pliant cannot run. "
                "Convert the module again with pliant.torch.torch2trt"
            )
        settings = state["pliant"]
        if settings["format"] > STATE_FORMAT:
            raise InputError(
                f"this TRTModule was saved in format {settings['format']}, but this release of pliant reads up to "
                f"format {STATE_FORMAT}: install a later one"
            )
        unexpected_keys.extend(prefix + key for key in state if key not in _KEYS)
        engine = PortableEngine(Model(state["engine"]), settings["precision"], settings["keep_fp32"])
        inputs, outputs = (state.get(f"{side}_flattener") for side in ("input", "output"))
        self._adopt(
            engine,
            state.get("input_names"),
            state.get("output_names"),
            Flattener(inputs["schema"], inputs["size"]) if inputs else None,
            Flattener(outputs["schema"], outputs["size"]) if outputs else None,
        )
